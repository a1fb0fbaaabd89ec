import os
import re
import subprocess

import pytest

from tests.deploy import compose
from tests.servers import ROOT, binary

HTTPS = ("--profile", "https")
ONE_OFF = {"secrets", "migrate", "fleet"}
PINNED = re.compile(r"[\w/]+:\d+\.\d+[\w.-]*")


@pytest.fixture(scope="module")
def services():
    return compose.services(*HTTPS)


def test_https_is_a_profile(services):
    assert set(compose.services()) == {"postgres", "valkey", "s3", "gateway", "worker", "sweep", *ONE_OFF}
    assert set(services) - set(compose.services()) == {"caddy"}


def test_only_https_is_published_beyond_loopback(services):
    published = {
        (name, port.get("host_ip"), port["published"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {("gateway", "127.0.0.1", "8000"), ("caddy", None, "80"), ("caddy", None, "443")}


def test_images_are_pinned_and_nothing_runs_as_root(services):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    parents = {stage: parent for parent, stage in re.findall(r"^FROM (\S+) AS (\S+)$", dockerfile, re.MULTILINE)}
    bodies = dict(zip(parents, re.split(r"^FROM .*$", dockerfile, flags=re.MULTILINE)[1:], strict=True))
    for name, service in services.items():
        image, user = service.get("image") or service["build"]["target"], service.get("user")
        while image in parents:
            user = user or next(reversed(re.findall(r"^USER (\S+)", bodies[image], re.MULTILINE)), None)
            image = parents[image]
        assert PINNED.fullmatch(image), name
        assert (user or "root").partition(":")[0] not in ("root", "0"), name
        assert service["cap_drop"] == ["ALL"], name


def test_lasting_services_are_checked_and_restarted(services):
    for name, service in services.items():
        expected = ("no", False) if name in ONE_OFF else ("unless-stopped", True)
        assert (service["restart"], "healthcheck" in service) == expected, name


def test_state_is_in_named_volumes_and_only_one_service_writes_keys(services):
    writable = {
        (name, mount["type"], mount["source"])
        for name, service in services.items()
        for mount in service.get("volumes", [])
        if not mount.get("read_only")
    }
    kept = {"secrets": "keys", "postgres": "database", "s3": "objects", "worker": "weights", "caddy": "certificates"}
    signers = [("worker", "signing"), ("sweep", "signing")]
    assert [name for name, one in services.items() if "signing" in str(one.get("volumes"))] == ["sweep", "worker"]
    assert writable == {(name, "volume", volume) for name, volume in [*kept.items(), *signers, ("secrets", "objects")]}
    assert services["s3"]["volumes"][-1]["volume"] == {"nocopy": True}


def test_no_secret_has_a_default(services):
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            assert not (name.endswith(("PASSWORD", "_KEY")) and value), name
            assert not re.search(r"://[^/@]*:[^/@]*@", value), name


def test_settings_reach_the_services():
    moved = compose.services(RATOON_PORT="9000", RATOON_DEMO="off")
    assert moved["gateway"]["ports"][0]["published"] == "9000"
    assert moved["fleet"]["environment"]["RATOON_PUBLIC_URL"] == "http://127.0.0.1:9000"
    assert moved["fleet"]["environment"]["RATOON_DEMO"] == "off"
    public = compose.services(*HTTPS, RATOON_PUBLIC_URL="https://plants.example.org")
    for name in ("gateway", "caddy"):
        assert public[name]["environment"]["RATOON_PUBLIC_URL"] == "https://plants.example.org"


def test_gpu_file_gives_only_the_worker_a_gpu():
    with_gpu = compose.services("-f", "deploy/gpu.yml")
    assert [name for name, service in with_gpu.items() if "deploy" in service] == ["worker"]
    assert with_gpu["worker"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


def caddy(services, action, public_url, folder):
    """The service's own script, with another action in place of `run`."""
    *shell, script = compose.command(services["caddy"])
    script = script.replace("caddy run", f"{binary('caddy')} {action}").replace("/etc/caddy", "deploy")
    environment = {"PATH": os.defpath, "HOME": str(folder), "RATOON_PUBLIC_URL": public_url}
    return subprocess.run([*shell, script], cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("public_url", ["https://plants.example.org", "https://plants.example.org/"])
def test_caddy_serves_the_public_url_on_the_published_port(services, public_url, tmp_path):
    validated = caddy(services, "validate", public_url, tmp_path)
    assert validated.returncode == 0, validated.stderr
    adapted = caddy(services, "adapt", public_url, tmp_path).stdout
    (port,) = (port["target"] for port in services["caddy"]["ports"] if port["published"] == "443")
    assert f'"listen":[":{port}"]' in adapted
    assert '"match":[{"host":["plants.example.org"]}]' in adapted
    assert '"dial":"gateway:8000"' in adapted


@pytest.mark.parametrize("public_url", ["", "http://plants.example.org"])
def test_caddy_names_the_setting_that_it_lacks(services, public_url, tmp_path):
    refused = caddy(services, "validate", public_url, tmp_path)
    assert refused.returncode == 1
    assert "set RATOON_PUBLIC_URL" in refused.stderr
