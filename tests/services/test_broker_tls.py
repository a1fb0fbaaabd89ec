"""`rediss://` against a real Valkey whose certificate, for `localhost`, comes from a private authority."""

import subprocess
from contextlib import suppress

import pytest
import redis

from ratoon import broker
from ratoon.config import load_config
from ratoon.errors import Invalid
from ratoon.tables import Lane
from tests import servers


@pytest.fixture(scope="module")
def valkey(tmp_path_factory):
    folder, (port,) = tmp_path_factory.mktemp("tls"), servers.free_ports(1)

    def certify(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = [servers.binary("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem"]
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    for authority in ("authority", "stranger"):
        certify(authority, "-addext", "keyUsage=keyCertSign")
    certify("server", "-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "subjectAltName=DNS:localhost")
    client = redis.Redis("localhost", port, ssl=True, ssl_ca_certs=str(folder / "authority.pem"), retry=None)

    def ready():
        with suppress(redis.ConnectionError):
            return client.ping()

    command = [servers.binary("valkey-server", "redis-server"), "--bind", servers.LOOPBACK, "--port", "0", "--save", ""]
    command += ["--tls-port", str(port), "--tls-auth-clients", "no"]
    command += ["--tls-cert-file", "server.pem", "--tls-key-file", "server.key"]
    with servers.Server(command, ready, cwd=folder), client:
        yield folder, port, client


@pytest.mark.parametrize(
    ("host", "authority", "query", "refusal"),
    [
        ("localhost", "authority", "", None),
        ("localhost", "authority", "?ssl_cert_reqs=required", None),
        ("localhost", None, "?ssl_ca_certs={folder}/authority.pem", None),
        ("localhost", None, "", "certificate verify failed"),
        ("localhost", "stranger", "", "certificate verify failed"),
        ("127.0.0.1", "authority", "", "mismatch"),
    ],
)
def test_only_a_certificate_with_the_right_chain_and_name_is_sent_anything(
    valkey, monkeypatch, caplog, host, authority, query, refusal
):
    folder, port, client = valkey
    client.flushall()
    monkeypatch.setenv("RATOON_BROKER_URL", f"rediss://{host}:{port}/0{query.format(folder=folder)}")
    if authority:
        monkeypatch.setenv("RATOON_BROKER_CA_FILE", str(folder / f"{authority}.pem"))
    broker.wake(broker.celery_app(load_config()))
    assert client.llen(broker.queue_of(Lane.RELEASE)) == (0 if refusal else 1)
    assert (refusal or "") in caplog.text


def test_a_missing_authority_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("RATOON_BROKER_CA_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(Invalid, match="RATOON_BROKER_CA_FILE"):
        load_config()
