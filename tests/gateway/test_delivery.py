import hashlib

import pytest
from sqlalchemy import select

from ratoon.tables import Release
from ratoon_edge.model import Model
from ratoon_sim import synthetic


def test_the_manifest_names_the_artifact_by_a_relative_url(released):
    response = released.as_("device").get("manifest")
    named = response.json()["artifact"]
    content = released.as_("device").get(response.url.join(named["url"])).content
    assert (response.json()["version"], response.json()["patches"]) == (1, [])
    assert (named["sha256"], named["size"]) == (hashlib.sha256(content).hexdigest(), len(content))


@pytest.mark.parametrize(("form", "status"), [("{}", 304), ("W/{}", 304), ('"old", {}', 304), ('"old"', 200)])
def test_if_none_match(released, form, status):
    device = released.as_("device")
    tag = device.get("manifest").headers["ETag"]
    response = device.get("manifest", headers={"If-None-Match": form.format(tag)})
    assert (response.status_code, response.headers["ETag"]) == (status, tag)


@pytest.mark.parametrize(("sent", "kept"), [("x" * 300, "x" * 255), ("hết\tbộ nhớ\x9b", "hết bộ nhớ")])
def test_no_wording_of_a_failure_keeps_a_device_from_the_manifest(released, sent, kept):
    report = {"Ratoon-Model-Version": "0", "Ratoon-Failed-Version": "1", "Ratoon-Failure": sent.encode()}
    assert [released.as_("device").get("manifest", headers=report).status_code for _ in range(2)] == [200, 200]
    assert released.as_("admin").get("rollout").json()["failures"] == {kept: 1}


def test_ranges(released, artifact):
    device = released.as_("device")
    url = device.get("manifest").json()["artifact"]["url"]
    for wanted, part in (("10-19", artifact[10:20]), ("100-", artifact[100:]), ("-5", artifact[-5:])):
        response = device.get(url, headers={"Range": f"bytes={wanted}"})
        assert (response.status_code, response.content) == (206, part)
    assert device.get(url, headers={"Range": f"bytes={len(artifact)}-"}).status_code == 416
    assert device.head(url).headers["Content-Length"] == str(len(artifact))


def test_only_released_artifacts_can_be_fetched(released):
    with released.stores.database.read() as session:
        weights = session.scalars(select(Release)).one().parts["weights"]
    assert released.as_("device").get(f"artifacts/{weights}.tflite").status_code == 404


def test_the_server_identifies_as_a_device_does(released, artifact):
    photos = [synthetic.draw(3, number) for number in range(900, 906)]
    files = [("image", ("photo.jpg", photo)) for photo in photos]
    answer = released.as_("device").post("identify", files=files[:2]).json()
    assert answer["candidates"] == [vars(one) for one in Model(artifact).identify(*photos[:2]).candidates]
    assert released.as_("device").post("identify", files=files).status_code == 422
