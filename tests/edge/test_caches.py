"""Delivery that does not pass through the gateway."""

import re

import httpx

from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.upkeep import backups
from ratoon_edge.device import Device
from ratoon_gateway.server import serving
from tests import servers
from tests.harness import Meddler, Plants

NGINX = """
user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    proxy_cache_path cache keys_zone=cdn:1m;
    server { listen 127.0.0.1:%d; location / { proxy_pass %s; proxy_cache cdn; } }
}
"""


def served(plants, route):
    text = httpx.get(f"{plants.root}/metrics", verify=False).text
    return sum(float(one) for one in re.findall(rf'seconds_count{{route="{route}",.*}} (\S+)', text))


def test_behind_a_cdn_the_gateway_sends_each_file_once_and_still_hears_from_every_device(released, tmp_path):
    (port,) = servers.free_ports(1)
    (tmp_path / "nginx.conf").write_text(NGINX % (port, released.root))
    url, key = f"http://127.0.0.1:{port}/v1/projects/plants", released.token("enrol")
    command = [servers.binary("nginx"), "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]
    with servers.Server(command, (tmp_path / "nginx.pid").exists):
        # By default it may keep nothing.
        Device(tmp_path / "first", url, enrolment_key=key).sync()
        assert httpx.get(f"{url}/manifest.jws", verify=False).status_code == 401
        released.set(shared_caching=True)
        before = [served(released, route) for route in ("signed_manifest", "artifact", "report")]
        for number in range(3):
            device = Device(tmp_path / str(number), url, enrolment_key=key)
            assert [device.sync().updated for _ in range(3)] == [True, False, False]
        after = [served(released, route) for route in ("signed_manifest", "artifact", "report")]
    assert [late - early for early, late in zip(before, after, strict=True)] == [1, 1, 6]
    assert released.status().fleet == {1: 4}


def test_a_download_goes_to_a_presigned_url_that_never_sees_the_token(released_home, s3_url, tmp_path):
    public = f"http://127.0.0.1:{httpx.URL(s3_url).port}"
    with Stores(Config(s3_url=s3_url, s3_public_url=public)) as stores, serving(stores) as url:
        backups.restore(stores, released_home, lambda *_: None)
        plants, wire = Plants(stores, url), Meddler()
        assert Device(tmp_path / "device", plants.url, token=plants.token("device"), transport=wire).sync().updated
    (direct,) = [request for request in wire.requests if str(request.url).startswith(public)]
    assert "Authorization" not in direct.headers
    assert httpx.get(direct.url.copy_with(query=None), verify=False).status_code == 403
