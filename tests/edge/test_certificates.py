"""A device behind real TLS on loopback. OpenSSL reads the real clock, so it is the rest of the world that is moved."""

import ssl
import threading
from contextlib import contextmanager
from datetime import timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_sim import synthetic
from tests.harness import Plants

PEM = serialization.Encoding.PEM
ALWAYS = (-9000, 9000)


def day(number):
    """That many days from what the device's clock says."""
    return system_clock() + timedelta(days=number)


def certified(name, days, issuer=None, host=None):
    """A certificate and its key: a server's if it has a host, and otherwise an authority's."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    signer_name, signer = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    builder = x509.CertificateBuilder(signer_name, subject, key.public_key(), 1, *map(day, days))
    builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    if host:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))]), False)
    else:
        builder = builder.add_extension(x509.BasicConstraints(True, None), True)
        builder = builder.add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), True)
    return builder.sign(signer, hashes.SHA256()), key


class World:
    """A project whose gateway is behind a TLS proxy, and one device."""

    def __init__(self, plants, folder, monkeypatch):
        self.plants, self.folder, self.monkeypatch = plants, folder, monkeypatch
        self.root = certified("root", ALWAYS)
        (folder / "root.pem").write_bytes(self.root[0].public_bytes(PEM))
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "root.pem"))

    def begin(self, today, library=None):
        """Starts a project on that day, with a library that was released on another."""
        self.plants.stores.clock = lambda: day(today)
        self.project = Plants(self.plants.stores, self.plants.root, "herbs").create()
        self.key = self.project.token("enrol")
        self.public_key = self.project.as_("device").get("key").json()["public_key"]
        if library is not None:
            self.monkeypatch.setattr("ratoon_edge.certificates.LIBRARY_DATE", day(library))

    def sync(self, valid, date, authority=ALWAYS, host="127.0.0.1", is_trusted=True, **options):
        """Returns the errors. Where there are any, the peer has to have seen no token."""
        intermediate = certified("intermediate", authority, self.root if is_trusted else None)
        certificate, key = certified("server", valid, intermediate, host)
        secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self.folder / "tls.pem").write_bytes(
            certificate.public_bytes(PEM) + intermediate[0].public_bytes(PEM) + secret
        )
        with (
            self._proxy(day(date)) as (url, tokens),
            Device(self.folder / "device", url, enrolment_key=self.key, **options) as device,
        ):
            device.capture(synthetic.draw(0, len(self.project.observations())), captured_at=day(-5000))
            report = device.sync()
        assert bool(tokens) == bool(report.uploaded) != bool(report.errors), report
        return " ".join(report.errors)

    @contextmanager
    def _proxy(self, date):
        tokens, gateway = [], self.plants.root

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                tokens.extend(self.headers.get_all("Authorization", []))
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = httpx.request(
                    self.command, gateway + self.path, headers=dict(self.headers), content=body, verify=False
                )
                self.send_response_only(answer.status_code)
                for name, value in (dict(answer.headers) | {"date": format_datetime(date, usegmt=True)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.content)

            do_HEAD = do_POST = do_GET

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.folder / "tls.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield f"https://127.0.0.1:{server.server_port}/v1/projects/herbs", tokens
            finally:
                server.shutdown()


@pytest.fixture
def world(plants, tmp_path, monkeypatch):
    return World(plants, tmp_path, monkeypatch)


@pytest.mark.parametrize("expired", [2, 100, 1000])
def test_a_peers_date_does_not_make_an_expired_certificate_good(world, expired):
    world.begin(today=0)
    stale = {"valid": (-expired - 90, -expired), "date": -expired - 1}
    assert "certificate expired on" in world.sync(**stale)
    assert world.sync(valid=(-1, 89), date=0) == ""
    assert "certificate expired on" in world.sync(**stale)


def test_an_expired_intermediate_counts_too(world):
    world.begin(today=0)
    assert "certificate expired on" in world.sync(valid=(-90, 90), authority=(-900, -10), date=-20)


def test_a_device_that_has_been_away_goes_by_its_own_clock(world):
    world.begin(today=-200, library=-300)
    assert "renew the certificate, or set the clock" in world.sync((-210, -120), -200, public_key=world.public_key)


def test_a_clock_that_is_years_behind_enrols_and_then_goes_by_the_newest_manifest(world):
    world.begin(today=1000)
    assert world.sync(valid=(990, 1080), date=1000) == ""
    for valid in ((800, 890), (-10, 80)):
        assert f"it is {day(1000):%Y-%m-%d} or later" in world.sync(valid, date=valid[0] + 20)
    assert world.sync(valid=(990, 1080), date=1000) == ""


def test_a_clock_that_is_years_ahead_enrols_only_with_a_shipped_key(world):
    world.begin(today=-1000, library=-1500)
    assert "give the app the project's public key" in world.sync(valid=(-1010, -920), date=-1000)
    assert world.sync(valid=(-1010, -920), date=-1000, public_key=world.public_key) == ""
    assert f"it is {day(-1000):%Y-%m-%d} or later" in world.sync(valid=(-1200, -1110), date=-1150)


def test_a_server_whose_clock_was_once_years_ahead_does_not_shut_devices_out(world):
    world.begin(today=3000)
    assert [world.sync(valid=(-1, 89), date=3000) for _ in range(2)] == ["", ""]


@pytest.mark.parametrize("fault", [{"is_trusted": False}, {"host": "127.0.0.2"}, {"date": 0}])
def test_a_wrong_clock_excuses_nothing_but_dates(world, fault):
    world.begin(today=1000)
    assert "CERTIFICATE_VERIFY_FAILED" in world.sync(**{"valid": (990, 1080), "date": 1000} | fault)


@given(st.integers(1, 5000), st.integers(0, 365), st.booleans())
def test_a_device_with_the_right_time_and_a_manifest_of_the_last_year_takes_no_expired_certificate(
    expired, synced, has_pinned_key
):
    from ratoon_edge.certificates import Knowledge, objection

    now = day(10_000)
    known = Knowledge(now - timedelta(days=synced) + timedelta(seconds=1), has_pinned_key)
    assert objection(now - timedelta(days=expired), now, known)
    assert objection(now + timedelta(days=expired), now, known) is None
