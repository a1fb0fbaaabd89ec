import itertools
import socket
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon import addresses, retry_after
from ratoon.errors import Invalid
from ratoon.importing import downloads
from ratoon_sim import synthetic
from tests.harness import ratoon_json

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, time.monotonic()))
        # A proxy is sent the whole URL.
        kind, number = self.path.split("/")[-2:]
        if kind.startswith("drip"):
            return self.drip(kind, synthetic.draw(0, int(number)))
        is_first = sum(path == self.path for path, _ in self.server.asked) == 1
        later = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
        status, headers = {
            "busy": (429, {"Retry-After": "1"}) if is_first else (200, {}),
            "closed": (503, {"Retry-After": later}),
            "absurd": (503, {"Retry-After": f"Wed, 21 Oct {'9' * 30} 07:28:00 GMT"}) if is_first else (200, {}),
            "away": (302, {"Location": f"{self.server.elsewhere}/photo/{number}"}),
            "broken": (500, {}),
            "gone": (404, {}),
            "moved": (302, {"Location": f"/photo/{number}"}),
            "circle": (302, {"Location": self.path}),
            "cut": (200, {"Content-Length": "99999"} if is_first else {}),
        }.get(kind, (200, {}))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        try:
            self.wfile.write(synthetic.draw(0, int(number)))
            while kind in ("endless", "moved"):
                self.wfile.write(bytes(2**20))
        except OSError:
            pass

    def drip(self, kind, photo):
        """Answers in the end, after three seconds in which it is never silent for long."""
        first, each, last = {
            "drip-header": (b"HTTP/1.0 200 OK\r\nPadding: ", b"x", b"\r\n\r\n" + photo),
            "drip-continue": (b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\n" + photo),
            "drip-body": (b"HTTP/1.0 200 OK\r\n\r\n" + photo, b"\0", b""),
        }[kind]
        with suppress(OSError):
            for piece in (first, *[each] * 60, last):
                self.wfile.write(piece)
                time.sleep(0.05)

    def log_message(self, *_):
        pass


@contextmanager
def hosting(address):
    with ThreadingHTTPServer((address, 0), Host) as server:
        server.asked, server.url, server.elsewhere = [], f"http://{address}:{server.server_port}", ""
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setattr(downloads, "FIRST_PAUSE", 0.01)
    with hosting("127.0.0.1") as server:
        yield server


@pytest.fixture
def inner(host, monkeypatch):
    """A second server, which stays private while `host` stands for one on the internet."""
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    with hosting("127.0.0.2") as server:
        host.elsewhere = server.url
        yield server


def table(folder, *urls):
    (folder / "urls.csv").write_text("url,label\n" + "".join(f"{url},mint\n" for url in urls))
    return folder / "urls.csv"


@pytest.fixture
def fetch(plants, host, tmp_path):
    def run(*paths, rate=1000, **options):
        urls = table(tmp_path, *(f"{host.url}/{path}" for path in paths))
        return plants.import_folder(urls, rate=rate, allow_private_urls=True, **options)

    return run


def test_downloads_are_bounded_and_resume(fetch, host):
    paths = ["photo/1", "moved/2", "cut/3", "gone/4", "endless/5", "broken/6", "circle/7"]
    assert (fetch(*paths, dry_run=True).imported, host.asked) == (7, [])
    report = fetch(*paths)
    assert report.imported == 3
    for one, cause in zip(report.skipped, ["HTTP 404", "too large", "failed 3 times", "redirects"], strict=True):
        assert cause in one.reason
    host.asked.clear()
    again = fetch(*paths[:4], "photo/8")
    assert (again.imported, again.duplicates) == (1, 3)
    assert sorted(path for path, _ in host.asked) == ["/gone/4", "/photo/8"]


def test_a_host_is_asked_at_a_steady_pace_and_left_alone_when_it_says_so(fetch, host):
    started = time.monotonic()
    assert fetch("busy/0", *(f"photo/{number}" for number in range(1, 6)), rate=10).imported == 6
    times = [at for _, at in host.asked]
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.8
    assert times[-1] - started >= 1.2


@pytest.mark.parametrize(
    ("kind", "cause", "most"), [("closed", "asks for a pause", 2), ("broken", "keeps failing", 14)]
)
def test_a_host_that_is_down_is_given_up(fetch, host, kind, cause, most):
    report = fetch(*(f"{kind}/{number}" for number in range(50)))
    assert (len(report.skipped), len(host.asked) <= most) == (50, True)
    assert cause in report.skipped[-1].reason


def test_this_machine_is_asked_only_with_the_option(plants, host, tmp_path):
    spellings = ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]
    urls = [f"http://{name}:{host.server_port}/photo/{number}" for number, name in enumerate(spellings)]
    report = ratoon_json("import", "plants", table(tmp_path, *urls))
    assert (report["imported"], host.asked) == (0, [])
    assert ["--allow-private-urls" in skipped["reason"] for skipped in report["skipped"]] == [True] * len(urls)
    assert ratoon_json("import", "plants", table(tmp_path, *urls[:2]), "--allow-private-urls")["imported"] == 2


def test_a_redirect_to_a_private_address_is_not_followed(plants, host, inner, tmp_path):
    report = plants.import_folder(table(tmp_path, f"{host.url}/moved/1", f"{host.url}/away/2"), rate=1000)
    assert (report.imported, inner.asked) == (1, [])
    assert "private or loopback address 127.0.0.2" in report.skipped[0].reason


def test_the_address_that_was_checked_is_the_one_connected_to(plants, host, inner, tmp_path, monkeypatch):
    look_up = socket.getaddrinfo
    answers = {"changing.test": [["127.0.0.1"], ["127.0.0.2"]], "both.test": [["127.0.0.1", "127.0.0.2"]]}

    def dns(name, *arguments, **options):
        found = answers[name].pop(0) if name.endswith(".test") else [name]
        return [answer for address in found for answer in look_up(address, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", dns)
    urls = [f"http://{name}:{host.server_port}/photo/{number}" for number, name in enumerate(answers)]
    report = plants.import_folder(table(tmp_path, *urls), rate=1000)
    assert ([path for path, _ in host.asked], report.imported) == (["/photo/0"], 1)
    assert "both.test is at the private" in report.skipped[0].reason


def test_a_private_proxy_is_used_but_not_for_private_addresses(plants, host, inner, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", inner.url)
    monkeypatch.setenv("no_proxy", "unrelated.test")
    report = plants.import_folder(table(tmp_path, f"{host.url}/photo/1", f"{inner.url}/photo/2"), rate=1000)
    assert (report.imported, [path for path, _ in inner.asked], host.asked) == (1, [f"{host.url}/photo/1"], [])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert plants.import_folder(table(tmp_path, f"{host.url}/photo/3")).imported == len(host.asked) == 1


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.8.8.8", "169.254.1.1", "172.31.0.1", "192.0.0.192"),
        *("192.168.0.1", "198.18.0.1", "168.63.129.16", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1%eth0", "fec0::1", "fd00::1", "ff0e::1", "::10.0.0.1", "64:ff9b:1::1", "2001::1"),
    ],
)
def test_addresses_that_are_not_public(address):
    assert not addresses.is_public(address)


def test_addresses_that_are_public():
    assert all(map(addresses.is_public, ["11.0.0.1", "172.32.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]))


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_alike_in_each_ipv6_form(address):
    digits = address.packed.hex(":", 2)
    forms = [f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{digits}::1"]
    assert {addresses.is_public(form) for form in forms} == {addresses.is_public(str(address))}


@pytest.mark.parametrize("kind", ["drip-header", "drip-continue", "drip-body"])
def test_a_dripped_answer_meets_the_time_limit(fetch, host, monkeypatch, kind):
    monkeypatch.setattr(downloads, "PHOTO_SECONDS", 0.3)
    report = fetch(f"{kind}/1")
    assert (report.imported, len(host.asked)) == (0, 1)
    assert "took over" in report.skipped[0].reason


def test_an_absurd_retry_after_date_is_passed_over(fetch):
    assert fetch("absurd/1", "photo/2").imported == 2


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (" 7 ", 7),
        ("Wed, 04 Mar 2026 12:01:00 GMT", 60),
        ("Wed, 04 Mar 2026 19:01:00 +0700", 60),
        ("Wed Mar  4 12:01:00 2026", 60),
        ("Wed, 04 Mar 2026 11:00:00 GMT", 0),
        (f"Wed, 04 Mar 2026 12:01:00 +{'9' * 30}", 0),
        ("-5", 0),
        ("", 0),
    ],
)
def test_retry_after_is_read_as_seconds(header, seconds):
    assert retry_after.seconds(header, NOW) == seconds


def test_an_inaturalist_export(plants, host, tmp_path):
    header = "id,observed_on,time_observed_at,user_login,quality_grade,license,url,image_url,latitude,longitude"
    page, place = f"{host.url}/observations", "21.03,105.85"
    (tmp_path / "export.csv").write_text(
        f"{header},coordinates_obscured,scientific_name,common_name,taxon_id\n"
        f"7,2026-05-02,2026-05-01 23:00:00 UTC,a,research,CC-BY-NC,{page}/7,{host.url}/photo/1,{place},false,"
        "Centella asiatica,Gotu Cola,2\n"
        f"8,2026-05-03,,b,research,,{page}/8,{host.url}/photo/2,{place},true,Centella asiatica crispa,,1\n"
        f"9,2026-05-03,,b,needs_id,CC0,{page}/9,{host.url}/photo/3,{place},false,Mentha spicata,,3\n"
        f"10,2026-05-03,,b,research,CC0,{page}/10,{host.url}/photo/4,{place},false,Apiaceae,Carrots,4\n"
    )
    plants.import_folder(tmp_path / "export.csv", rate=1000, allow_private_urls=True)
    assert [(one["name"], one["names"]) for one in plants.taxa()] == [("Centella asiatica", {"en": "Gotu Cola"})]
    found = plants.observations()
    assert [(one.state, one.licence, one.latitude) for one in found[:3]] == [
        ("verified", "CC-BY-NC", 21.03),
        ("verified", "all-rights-reserved", None),
        ("pending", "CC0-1.0", 21.03),
    ]
    assert (found[0].captured_at, found[0].source, found[0].creator) == ("2026-05-01T23:00:00+00:00", f"{page}/7", "a")
    assert [one["label"] for one in plants.queue()] == ["Mentha spicata", "Apiaceae"]


def archive(path, core, media, location="occurrence.txt"):
    def table(tag, key, kind, file, rows):
        terms = list(enumerate(rows[0].split("|")))[1:]
        fields = "".join(f'<field index="{index}" term="http://purl.org/dc/terms/{term}"/>' for index, term in terms)
        form = 'encoding="UTF-8" fieldsTerminatedBy="\\t" fieldsEnclosedBy="" ignoreHeaderLines="1"'
        files = f"<files><location>{file}</location></files>"
        return f'<{tag} {form} rowType="http://rs.tdwg.org/dwc/terms/{kind}">{files}<{key} index="0"/>{fields}</{tag}>'

    tables = table("core", "id", "Occurrence", location, core) + table(
        "extension", "coreid", "Multimedia", "m.txt", media
    )
    with zipfile.ZipFile(path, "w") as packed:
        packed.writestr("meta.xml", f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{tables}</archive>')
        for name, rows in (("occurrence.txt", core), ("m.txt", media)):
            packed.writestr(name, "\n".join(rows).replace("|", "\t") + "\n")
    return path


def test_a_gbif_download(plants, host, tmp_path):
    core = [
        "id|class|scientificName|species|speciesKey|taxonRank|family|license|recordedBy|eventDate",
        "1|Liliopsida|Curcuma domestica Valeton|Curcuma longa|2757624|SPECIES|Zingiberaceae|CC0_1_0|a|2020-06-24T20:58",
        "2|a row that was cut off",
        "3|Liliopsida|Curcuma L.|||GENUS|Zingiberaceae|CC0_1_0|b|2020",
        "4|Liliopsida|Curcuma longa L.|Curcuma longa|2757624|SPECIES|Zingiberaceae|CC0_1_0|c|",
    ]
    media = [
        "id|type|identifier|creator|license",
        f"1|StillImage|{host.url}/photo/1|photographer|http://creativecommons.org/licenses/by-nc-sa/4.0/",
        f"3|StillImage|{host.url}/photo/3||",
        f"1 |StillImage|{host.url}/photo/2||",
        f"1|Sound|{host.url}/photo/4||",
        f"5|StillImage|{host.url}/photo/5||",
        "1|StillImage|../../photo.jpg||",
    ]
    report = plants.import_folder(archive(tmp_path / "gbif.zip", core, media), rate=1000, allow_private_urls=True)
    assert (report.imported, report.unverified) == (3, 1)
    assert [one.where for one in report.skipped] == [
        *("m.txt, row 5", "m.txt, row 7", "occurrence.txt, row 3", "occurrence.txt, row 5", "m.txt, row 6")
    ]
    first, second, _ = plants.observations()
    assert (first.group_id, first.captured_at) == (second.group_id, "2020-06-24T20:58:00")
    assert [(one.creator, one.licence) for one in (first, second)] == [("photographer", "CC-BY-NC-SA-4.0"), ("a", None)]
    (taxon,) = plants.taxa()
    assert (taxon["name"], taxon["gbif_key"], taxon["family"]) == ("Curcuma longa", 2757624, "Zingiberaceae")
    assert taxon["synonyms"] == ["Curcuma domestica Valeton"]


def test_an_archive_cannot_name_a_table_outside_itself(plants, tmp_path):
    (tmp_path / "other.txt").write_text("id\tspecies\n")
    for location in ("../other.txt", tmp_path / "other.txt"):
        with pytest.raises(Invalid, match="outside"):
            plants.import_folder(archive(tmp_path / "gbif.zip", ["id|species"], ["id|identifier"], location))
