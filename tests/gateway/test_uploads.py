import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from PIL import Image

from ratoon_edge.photo import MAX_BYTES
from ratoon_sim import synthetic
from tests.harness import encode, picture

PHOTO = synthetic.draw(0, 0)


def test_an_upload_is_stored_with_its_place_time_and_offset(either_database, plants):
    sent = {"captured_at": "2024-05-01T07:30:00+07:00", "latitude": 21.028511, "longitude": 105.804817}
    response = plants.upload(PHOTO, id="a", label="Cây  chưa biết", **sent)
    assert response.status_code == 201
    record = plants.as_("device").get(f"observations/{response.json()['id']}").json()
    assert record.items() >= {"state": "pending", "label": "Cây chưa biết", **sent}.items()
    assert plants.stores.photos("plants").get(record["sha256"]) == PHOTO


@pytest.mark.parametrize("repeat", [{"id": "a"}, {"id": "b"}, {}])
def test_a_repeat_returns_the_first_record(plants, repeat):
    first = plants.upload(PHOTO, id="a", label="neem")
    again = plants.upload(PHOTO, **repeat)
    assert (again.status_code, again.json()) == (200, first.json())
    assert len(plants.queue()) == len(plants.stored_objects()) == 1


def test_the_same_id_with_other_bytes_is_a_conflict_only_on_one_device(plants):
    plants.upload(PHOTO, id="a")
    assert plants.upload(synthetic.draw(0, 1), id="a").status_code == 409
    assert len(plants.stored_objects()) == 1
    assert plants.upload(synthetic.draw(0, 1), who=1, id="a").status_code == 201


def test_a_duplicate_reveals_nothing_of_another_contributor(plants):
    first = plants.upload(PHOTO, label="rare orchid", latitude=21.5, longitude=105.5, group="ridge").json()
    plants.review(first["id"])
    second = plants.upload(PHOTO, who=1, domain="garden")
    other = plants.as_("device", 1)
    assert second.status_code == 200
    for seen in (second.json(), other.get(f"observations/{second.json()['id']}").json()):
        assert {name for name, value in seen.items() if value} == {
            "id",
            "state",
            "sha256",
            "media",
            "domain",
            "fit_to_train",
        }
        assert seen["state"] == "pending"
        assert seen["id"] != first["id"]
    assert other.get(f"observations/{first['id']}").status_code == 404
    assert other.get(f"observations/{first['id']}/image").status_code == 404
    assert sum(plants.status().observations.values()) == 1


def test_simultaneous_repeats_store_one_observation(either_database, plants):
    plants.as_("device")
    with ThreadPoolExecutor(12) as threads:
        responses = list(threads.map(lambda n: plants.upload(PHOTO, id=f"key {n % 3}"), range(24)))
    assert sorted(response.status_code for response in responses) == [200] * 23 + [201]
    assert len({response.json()["id"] for response in responses}) == 1


@pytest.mark.parametrize(
    ("photo", "fields", "status", "cause"),
    [
        (b"", {}, 422, "empty"),
        (b"%PDF-1.7 a document", {}, 422, "not an image"),
        (PHOTO[:-900], {}, 422, "cut off"),
        (PHOTO.ljust(MAX_BYTES + 1), {}, 413, "25 MB"),
        (PHOTO.ljust(MAX_BYTES * 2), {}, 413, "25 MB"),
        (encode(Image.new("1", (11_000, 11_000)), "PNG"), {}, 413, "120 megapixels"),
        (PHOTO, {"latitude": 123.4, "longitude": 21}, 422, "latitude 123.4 is outside -90..90"),
        (PHOTO, {"latitude": 1, "longitude": -181}, 422, "longitude -181.0 is outside"),
        (PHOTO, {"latitude": "nan", "longitude": 1}, 422, "latitude"),
        (PHOTO, {"latitude": "21,5", "longitude": 1}, 422, "'21,5'"),
        (PHOTO, {"latitude": 1}, 422, "both or neither"),
        (PHOTO, {"captured_at": "2999-01-01T00:00:00Z"}, 422, "in the future"),
        (PHOTO, {"captured_at": "9999-12-31T23:59:59-12:00"}, 422, "in the future"),
        (PHOTO, {"captured_at": "03/04/2026"}, 422, "captured_at"),
        (PHOTO, {"captured_at": "20260304"}, 422, "captured_at"),
        (PHOTO, {"label": "a\0b"}, 422, "control character"),
        (PHOTO, {"label": "a" * 256}, 422, "255"),
        (PHOTO, {"count": 3}, 422, "takes no `count`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause_and_stores_nothing(plants, photo, fields, status, cause):
    response = plants.upload(photo, **fields)
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert cause in response.json()["detail"]
    assert plants.queue() == plants.stored_objects() == []


@pytest.mark.parametrize("body", [{"data": {"label": "x"}}, {"data": {"image": "x"}}, {"json": {"image": "x"}}, {}])
def test_an_upload_without_a_file_says_so(plants, body):
    response = plants.as_("device").post("observations", **body)
    assert response.status_code == 422
    assert "image" in response.json()["detail"]


def test_a_second_image_is_refused_and_not_dropped(plants):
    files = [("image", ("a.jpg", PHOTO)), ("image", ("b.jpg", synthetic.draw(0, 1)))]
    response = plants.as_("device").post("observations", files=files)
    assert (response.status_code, plants.queue()) == (422, [])


def test_a_body_of_undeclared_length_is_stopped_at_the_limit(plants):
    start = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    chunks = iter([start, *[bytes(2**20)] * 30])
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert plants.as_("device").post("observations", content=chunks, headers=headers).status_code == 413


@pytest.mark.parametrize(("known", "status"), [(True, b"413"), (False, b"401")])
def test_a_refusal_comes_before_the_body_is_sent(plants, known, status):
    url = urlsplit(plants.url)
    token = plants.token("device") if known else "unknown"
    with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
        connection.sendall(
            f"POST {url.path}/observations HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 900000000\r\n\r\n".encode()
        )
        assert connection.recv(100).split()[1] == status


@pytest.mark.parametrize("position", [{"latitude": 0, "longitude": 0}, {"latitude": "", "longitude": ""}])
def test_a_blanked_position_is_no_position(plants, position):
    record = plants.upload(PHOTO, captured_at="", **position).json()
    assert record["latitude"] is record["longitude"] is record["captured_at"] is None


def test_a_served_image_is_upright_and_holds_no_position(plants):
    exif = Image.Exif()
    exif[0x0112] = 6
    exif.get_ifd(0x8825)[2] = (21.0, 1.0, 2.0)
    id = plants.upload(encode(Image.new("RGB", (60, 40)), exif=exif)).json()["id"]
    served = picture(plants.as_("curator").get(f"observations/{id}/image").content)
    assert (served.size, dict(served.getexif())) == ((40, 60), {})


def test_an_object_store_that_cannot_be_written_is_a_503_and_no_row(plants):
    plants.stores.objects.check()
    (plants.stores.config.home / "objects/plants").touch()
    response = plants.upload(PHOTO)
    assert (response.status_code, response.headers["Retry-After"], plants.queue()) == (503, "10", [])
