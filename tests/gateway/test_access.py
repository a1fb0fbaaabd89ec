import re

import httpx

from ratoon_sim import synthetic
from tests.harness import Plants

CURATORS = {"curator", "admin"}
MEMBERS = {"device", *CURATORS}
ALLOWED = {
    "post /observations": MEMBERS,
    "get /observations/{id}": MEMBERS,
    **{f"get /observations/{{id}}/{role}": MEMBERS for role in ("image", "depth", "thermal")},
    "get /manifest": MEMBERS,
    "get /artifacts/{digest}.tflite": MEMBERS,
    "get /manifest.jws": MEMBERS,
    "post /reports": MEMBERS,
    "get /key": MEMBERS,
    "get /patches/{digest}.bsdiff": MEMBERS,
    "post /identify": MEMBERS,
    "delete /observations/{id}": MEMBERS,
    "delete /contributors/me/uploads/{id}": MEMBERS,
    **dict.fromkeys(["get /contributors/me", "patch /contributors/me"], MEMBERS),
    **dict.fromkeys(["post /contributors/me/devices", "delete /contributors/me/observations"], MEMBERS),
    **dict.fromkeys(["get /review-queue", "post /review-queue/claims", "get /flagged", "post /reviews"], CURATORS),
    **dict.fromkeys(["get /observations/{id}/reviews", "post /observations/{id}/reviews"], CURATORS),
    **dict.fromkeys(["get /observations/{id}/case", "get /taxa", "post /taxa", "get /taxa/wanted"], CURATORS),
    "post /devices": {"enrol"},
}


def test_every_route_admits_exactly_its_roles(plants):
    foreign = plants.client(Plants(plants.stores, name="other").create().token("admin"))
    paths = httpx.get(f"{plants.root}/openapi.json").json()["paths"]
    prefix = "/v1/projects/{name}"
    assert {path for path in paths if not path.startswith(prefix)} == {"/healthz", "/readyz", "/metrics"}
    routes = [
        (method, path.removeprefix(prefix)) for path in paths if path.startswith(prefix) for method in paths[path]
    ]
    assert {f"{method} {path}" for method, path in routes} > ALLOWED.keys()
    for method, path in routes:
        url = plants.url + re.sub(r"\{\w+\}", "999", path)
        assert httpx.request(method, url, verify=False).status_code == 401
        assert foreign.request(method, url).status_code == 403
        admitted = {role for role in [*MEMBERS, "enrol"] if plants.as_(role).request(method, url).status_code != 403}
        assert admitted == ALLOWED.get(f"{method} {path}", {"admin"}), path


def test_an_observation_is_not_found_through_another_project(plants):
    id = plants.upload(synthetic.draw(0, 0), label="neem").json()["id"]
    other = Plants(plants.stores, plants.root, "other").create()
    assert other.as_("admin").get(f"observations/{id}").status_code == 404
    assert other.review(id).status_code == 404


def test_a_token_is_stored_only_as_a_hash(plants):
    token = plants.token("admin")
    assert not any(token[7:].encode() in file.read_bytes() for file in plants.stores.config.home.glob("ratoon.sqlite*"))


def test_a_revoked_token_stops_at_once(plants):
    admin = plants.as_("admin")
    issued = admin.post("tokens", json={"role": "curator", "note": "herbarium"}).json()
    curator = plants.client(issued["token"])
    assert curator.get("review-queue").status_code == 200
    admin.delete(f"tokens/{issued['id']}").raise_for_status()
    refusal = curator.get("review-queue")
    assert (refusal.status_code, refusal.json()["detail"]) == (401, "the token was revoked")


def test_an_admin_cannot_revoke_another_projects_token(plants):
    other = Plants(plants.stores, plants.root, "other").create()
    issued = other.as_("admin").post("tokens", json={"role": "device"}).json()
    assert plants.as_("admin").delete(f"tokens/{issued['id']}").status_code == 404


def test_revoking_an_enrolment_key_spares_its_devices_unless_asked(plants):
    admin = plants.as_("admin")
    key = admin.post("tokens", json={"role": "enrol"}).json()
    device = plants.client(plants.client(key["token"]).post("devices").json()["token"])
    admin.delete(f"tokens/{key['id']}")
    assert plants.client(key["token"]).post("devices").status_code == 401
    assert device.get("manifest").status_code == 200
    admin.delete(f"tokens/{key['id']}", params={"enrolled": True})
    assert device.get("manifest").status_code == 401


def test_settings_change_by_route_all_or_none(plants):
    admin = plants.as_("admin")
    assert admin.patch("settings", json={"k": 5, "gate_rule": "meets_incumbent"}).json()["k"] == 5
    assert "k: " in admin.patch("settings", json={"precision": "fp16", "k": 0}).json()["detail"]
    assert "did you mean increment_size" in admin.patch("settings", json={"incrementsize": 1}).json()["detail"]
    assert admin.get("settings").json().items() >= {"k": 5, "precision": "auto"}.items()


def test_probes_and_metrics_name_no_project(plants):
    plants.as_("device").get("manifest")
    assert [httpx.get(f"{plants.root}/{path}").status_code for path in ("healthz", "readyz", "docs")] == [200] * 3
    metrics = httpx.get(f"{plants.root}/metrics").text
    assert 'route="manifest"' in metrics
    assert "plants" not in metrics
