import json
import re
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import Engine, event

from ratoon.batching import Batcher
from ratoon.errors import Invalid, TooMany
from ratoon.importing import trees
from ratoon.rates import Rates
from ratoon.tables import Observation
from ratoon_gateway import limits
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from tests import servers
from tests.harness import Plants, eventually


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), 30)


def upload_head(plants, length):
    lines = [f"POST {urlsplit(plants.url).path}/observations HTTP/1.1", "Host: a", f"Content-Length: {length}"]
    lines += [f"Authorization: Bearer {plants.token('device')}", "Content-Type: multipart/form-data; boundary=x"]
    return "\r\n".join([*lines, "", ""]).encode()


@pytest.fixture
def two_gateways(either_database, stores, monkeypatch):
    """In the middle of one minute."""
    monkeypatch.setattr(Rates.__init__, "__defaults__", (lambda: 30.0,))
    stores.config.token_rate, stores.config.enrolment_rate, stores.config.sign_in_rate = 18, 6, 4
    with serving(stores) as first, serving(stores) as second:
        yield Plants(stores, first).create(), Plants(stores, second)


def test_rates_are_counted_across_gateways(two_gateways):
    def answers(role, method, path, times):
        token = two_gateways[0].token(role)
        clients = [one.client(token) for one in two_gateways]
        return [clients[n % 2].request(method, path) for n in range(times)]

    # A gateway learns the total when it reports, so the other lets one more through.
    for found, limit in ((answers("device", "GET", "key", 30), 18), (answers("enrol", "POST", "devices", 12), 6)):
        assert [one.is_success for one in found].index(False) == limit + 1
        assert (found[-1].status_code, found[-1].headers["Retry-After"]) == (429, "30")
    assert answers("device", "POST", "contributors/me/devices", 12)[-1].status_code == 429
    assert all(one.is_success for one in answers("device", "GET", "manifest", 40))
    tries = [httpx.post(f"{two_gateways[n % 2].root}/console/plants/sign-in", verify=False) for n in range(7)]
    assert [one.status_code for one in tries] == [403] * 5 + [429] * 2


def test_a_limit_ends_with_its_minute_and_light_use_writes_nothing(stores):
    now = [0.0]
    rates = Rates(stores.database, lambda: now[0])
    assert [rates.count("light", 1000) for _ in range(49)] == [None] * 49
    rates.count("heavy", 1)()
    with pytest.raises(TooMany):
        rates.count("heavy", 1)
    now[0] = 60
    assert rates.count("heavy", 1)


def test_an_unchanged_poll_writes_nothing(either_database, plants):
    def poll(version):
        statements.clear()
        assert plants.as_("device").get("manifest.jws", headers={"Ratoon-Model-Version": version}).is_success
        return {statement.split()[0] for statement in statements} - {"SELECT", "BEGIN"}

    statements = []
    plants.as_("device")
    event.listen(Engine, "before_cursor_execute", record := lambda *arguments: statements.append(arguments[2]))
    try:
        assert [poll(version) for version in "0011"] == [{"UPDATE"}, set(), {"UPDATE"}, set()]
    finally:
        event.remove(Engine, "before_cursor_execute", record)
    assert plants.as_("device").get("manifest", headers={"Ratoon-Model-Version": "-1"}).status_code == 422


def test_endless_headers_and_a_silent_body_are_cut_off(plants, monkeypatch):
    with connect(plants.url) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nLong: ")
        for _ in range(100):
            connection.sendall(b"a" * 2**20)
    monkeypatch.setattr(limits, "SILENT_SECONDS", 0.2)
    with connect(plants.url) as connection:
        connection.sendall(upload_head(plants, 1000))
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_a_zip_past_a_limit_is_refused_before_it_is_read(plants, tmp_path, monkeypatch):
    for number, (cause, limit, method) in enumerate(
        [("two million files", "MAX_DIRECTORY_BYTES", 8), ("times its size", "FREE_BYTES", 8), ("bzip2", None, 12)]
    ):
        with zipfile.ZipFile(path := tmp_path / f"{number}.zip", "w", method) as archive:
            for name in range(5):
                archive.writestr(f"class/{name}.jpg", bytes(2**20))
        with monkeypatch.context() as patch, pytest.raises(Invalid, match=cause):
            if limit:
                patch.setattr(trees, limit, 100)
            plants.import_folder(path)


@given(st.lists(st.integers(0, 20), max_size=60))
def test_a_batch_answers_each_item_alone(numbers):
    batcher = Batcher(lambda items: [KeyError(one) if one == 1 else 60 // one for one in items], most=7)
    futures = [batcher.submit(number) for number in numbers]
    expected = [{0: ZeroDivisionError, 1: KeyError}.get(one) or 60 // one for one in numbers]
    assert [type(future.exception()) if future.exception() else future.result() for future in futures] == expected


def test_uploads_at_once_to_two_gateways_are_each_stored_once(two_gateways):
    two_gateways[0].stores.config.token_rate = 10**6
    token = two_gateways[0].token("device")
    clients = [one.client(token) for one in two_gateways]

    def send(number):
        # Every id comes four times with its photo, and once with another.
        photo = synthetic.draw(0, number // 5 + 100 * (number % 5 == 4))
        return clients[number % 2].post("observations", files={"image": photo}, data={"id": number // 5}).status_code

    with ThreadPoolExecutor(20) as threads:
        statuses = list(threads.map(send, range(100)))
    assert (statuses.count(201), set(statuses), len(two_gateways[0].observations())) == (20, {200, 201, 409}, 20)


def test_a_stopping_gateway_finishes_its_uploads_and_logs_no_secret(stores):
    fields = b'--x\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    body = fields % (b"latitude", b"", b"10.7625") + fields % (b"longitude", b"", b"106.6602")
    body += fields % (b"image", b'; filename="a"', synthetic.draw(0, 0)) + b"--x--\r\n"
    with servers.gateway() as server, connect(server.url) as connection:
        plants = Plants(stores, server.url).create()
        link = plants.as_("admin").post("curators", json={"name": "one"}).json()["link"]
        httpx.post(server.url + urlsplit(link).path, verify=False)
        plants.upload(b"", latitude=106.6602, longitude=10.7625)
        connection.sendall(upload_head(plants, len(body)) + body[:-50])
        plants.as_("admin").get("key")
        server.process.terminate()

        def is_closed():
            with suppress(ConnectionError), connect(server.url):
                return False
            return True

        eventually(is_closed)
        connection.sendall(body[-50:])
        assert connection.recv(100).startswith(b"HTTP/1.1 201")
        assert server.process.wait(30) == 0
        log = server.output()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert [(one["route"], one["status"]) for one in lines] == [
        ("invite", 201),
        ("welcome", 403),
        ("upload", 422),
        ("upload", 201),
    ]
    assert not re.search(rf"ratoon_[\w-]{{43}}|10\.7625|106\.6602|{link[-20:]}", log)


def test_prometheus_takes_the_alerts_and_fires_the_one_that_applies(released, tmp_path):
    rules, (port,) = servers.ROOT / "deploy/alerts.yml", servers.free_ports(1)
    served = (
        httpx.get(f"{released.root}/metrics", verify=False).text
        + httpx.get(f"{released.root}/metrics", verify=False).text
    )
    assert [name for name in re.findall(r"\bratoon_\w+", rules.read_text()) if f"\n{name}" not in served] == []
    assert "plants" not in served
    with released.stores.database.write() as session:
        session.get_one(Observation, 1).damaged = True
    scrape = {"job_name": "ratoon", "static_configs": [{"targets": [urlsplit(released.root).netloc]}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (tmp_path / "prometheus.yml").write_text(
        json.dumps({"global": pace, "rule_files": [str(rules)], "scrape_configs": [scrape]})
    )

    def firing():
        with suppress(httpx.TransportError, ValueError):
            alerts = httpx.get(f"http://127.0.0.1:{port}/api/v1/alerts", verify=False).json()["data"]["alerts"]
            return [one["labels"]["alertname"] for one in alerts if one["state"] == "firing"]

    with servers.Server([servers.binary("prometheus"), f"--web.listen-address=127.0.0.1:{port}"], firing, cwd=tmp_path):
        assert firing() == ["RatoonPhotosDamaged"]
