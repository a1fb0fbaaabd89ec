"""Who the gateway takes a caller to be, behind real proxies and under the settings of docker-compose.yml."""

import os

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon.errors import Invalid
from ratoon.rates import Rates
from ratoon_gateway.forwarding import Proxies, subscriber
from ratoon_gateway.server import serving
from tests import servers
from tests.deploy import compose
from tests.harness import Plants

NGINX = """
user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location / { proxy_pass %s; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }
    }
}
"""


def nginx(port, gateway, folder):
    (folder / "nginx.conf").write_text(NGINX % (port, gateway))
    return [servers.binary("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]


def caddy(port, gateway, folder):
    site = (servers.ROOT / "deploy/Caddyfile").read_text().replace("gateway:8000", gateway)
    site = site.replace("{$RATOON_PUBLIC_URL}", f"http://127.0.0.1:{port}")
    (folder / "Caddyfile").write_text(site.replace("{", "{\n\tadmin off\n\tdefault_bind 127.0.0.1", 1))
    return [servers.binary("caddy"), "run", "--config", "Caddyfile"]


@pytest.mark.parametrize("proxy", [nginx, caddy])
def test_a_caller_cannot_choose_the_address_that_its_sign_ins_count_against(stores, monkeypatch, tmp_path, proxy):
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", compose.services()["gateway"]["environment"]["FORWARDED_ALLOW_IPS"])
    monkeypatch.setattr(Rates.__init__, "__defaults__", (lambda: 30.0,))
    stores.config.sign_in_rate = 3
    Plants(stores).create()
    (port,) = servers.free_ports(1)
    url, environment = f"http://127.0.0.1:{port}", {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    def is_limited(source, claimed):
        with httpx.Client(transport=httpx.HTTPTransport(local_address=source)) as client:
            answer = client.post(f"{url}/console/plants/sign-in", headers={"X-Forwarded-For": claimed})
        return answer.status_code == 429

    with serving(stores) as gateway:
        command = proxy(port, gateway, tmp_path)
        with servers.Server(command, lambda: servers.answers(f"{url}/healthz"), cwd=tmp_path, env=environment):
            for source in ("127.0.0.1", "127.0.0.2"):
                assert [is_limited(source, f"192.0.2.{number}") for number in range(5)] == [False] * 3 + [True] * 2


def test_compose_passes_on_the_proxies_in_front_of_the_nearest():
    listed = compose.services(RATOON_OUTER_PROXIES="198.51.100.0/24")["gateway"]["environment"]["FORWARDED_ALLOW_IPS"]
    assert Proxies.parse(listed).caller("172.18.0.1", "192.0.2.1, 203.0.113.9, 198.51.100.7") == "203.0.113.9"


@pytest.mark.parametrize(
    ("listed", "peer", "header", "caller"),
    [
        ("127.0.0.1", "192.0.2.1", "192.0.2.2", "192.0.2.1"),
        ("127.0.0.1", "::ffff:127.0.0.1", "192.0.2.2:4711", "192.0.2.2"),
        ("*", "172.18.0.1", "192.0.2.1, [2001:db8::1]:4711", "2001:db8::1"),
        ("*", "172.18.0.1", "192.0.2.1, unknown", "172.18.0.1"),
    ],
)
def test_the_caller_is_the_nearest_hop_that_is_no_named_proxy(listed, peer, header, caller):
    assert Proxies.parse(listed).caller(peer, header) == caller


@given(st.text() | st.ip_addresses().map(str), st.ip_addresses(v=4).map(str))
def test_nothing_that_a_caller_writes_changes_who_it_is(claimed, seen):
    assert Proxies.parse("*").caller("172.18.0.1", f"{claimed}, {seen}") == seen


def test_an_ipv6_network_counts_as_one_caller():
    assert subscriber("2001:db8::1") == subscriber("2001:db8::ffff:2") != subscriber("2001:db8:0:1::1")


def test_a_proxy_that_is_no_address_is_named():
    with pytest.raises(Invalid, match=r"FORWARDED_ALLOW_IPS.*caddy"):
        Proxies.parse("10.0.0.0/8, caddy")
