"""Every route, console page, device call and command on a project, timed on two projects of different sizes."""

import itertools
import json
import re
from functools import partial
from string import Template

import httpx

from benchmarks.production import timing
from ratoon_edge.device import Device
from ratoon_sim import synthetic
from tests.harness import Plants, ratoon

PHOTO, NUMBERS = synthetic.draw(0, 0), itertools.count(100)
# `$n` is a number that was not used before. A few answer 404 or 409 here, after their first queries.
ROUTES = {
    **dict.fromkeys(["get manifest", "get manifest.jws", "post reports", "get key", "get artifacts/$artifact.tflite"]),
    **dict.fromkeys(["get patches/$patch.bsdiff", "get observations/id$n", "get observations/id$n/image"]),
    **dict.fromkeys(["get observations/id$n/case", "get observations/id$n/reviews", "get review-queue", "get flagged"]),
    **dict.fromkeys(["get observations/id$n/depth", "get observations/id$n/thermal", "delete observations/id$n"]),
    **dict.fromkeys(["get taxa", "get taxa/wanted", "get settings", "get status", "get tokens", "get rollout"]),
    **dict.fromkeys(["get releases/2/card", "get contributors", "get contributors/me", "get curators"]),
    **dict.fromkeys(["post contributors/me/devices", "delete contributors/me/observations", "post devices"]),
    **dict.fromkeys(["post contributors/$n/recheck", "delete contributors/$n/observations", "delete tokens/$n"]),
    **dict.fromkeys(["post runs", "delete runs/1", "post rollout/pause", "delete contributors/me/uploads/$n"]),
    "post releases/2/reinstate": None,
    **dict.fromkeys(["post curators/reset?curator=other", "delete curators?curator=nobody"]),
    **dict.fromkeys(["post observations", "post identify"], "photo"),
    "post observations/id$n/reviews": {"decision": "accept", "label": "species 1"},
    "post reviews": {"decision": "accept", "label": "species 1", "ids": ["id$n"]},
    "post review-queue/claims": {"count": 3},
    "post runs/1/override": {"reason": "timing"},
    "post tokens": {"role": "device"},
    "post curators": {"name": "curator $n"},
    "post taxa": {"name": "added $n"},
    "patch taxa": {"name": "species $n", "family": "Lamiaceae"},
    "post taxa/merge": {"name": "species $n", "into": "species 2"},
    "post taxa/toxic": {"names": ["species $n"]},
    "patch settings": {"k": 3},
    "patch contributors/me": {"licence": "CC0-1.0"},
}
PAGES = ["", "review", "cases/id7", "grid", "grid?label=species 7", "sign-in"]
COMMANDS = [
    *("status plants", "project show plants", "project set plants k=2", "project list", "project create other$n"),
    *("token create plants --role device", "token list plants", "token revoke plants $n", "migrate"),
    *(
        "curator invite plants person$n",
        "curator reset plants other",
        "curator list plants",
        "curator remove plants other",
    ),
    *("contributor list plants", "contributor recheck plants $n", "contributor withdraw plants $n"),
    *(
        "taxon list plants",
        "taxon set plants $n --genus Mentha",
        "taxon merge plants $n 3",
        "taxon toxic plants $folder/toxic",
    ),
    *("rollout show plants", "key show plants", "key rotate plants", "model export plants -o $folder/model"),
    *("model card plants", "model provenance plants", "identify $folder/model $folder/photo", "check --quick", "clean"),
    "rollout rollback plants",
]


class Subject(Plants):
    def __init__(self, stores, root, folder, environment):
        super().__init__(stores, root)
        self.folder, self.environment, manifest = folder, environment, self.manifest()
        self.known = {
            "artifact": manifest["artifact"]["sha256"],
            "patch": next((patch["sha256"] for patch in manifest["patches"]), "0" * 64),
            "folder": folder,
        }
        (folder / "photo").write_bytes(PHOTO)
        (folder / "toxic").write_text("species 9")
        self.device = Device(folder / "device", self.url, token=self.token("device"))
        self.browser = httpx.Client(base_url=f"{root}/console/plants/", timeout=60)
        link = [self.as_("admin").post("curators", json={"name": name}).json()["link"] for name in ("other", "one")][1]
        csrf = re.search(r'name="csrf" value="(\w+)"', self.browser.get(link := link[link.index("welcome") :]).text)[1]
        self.browser.post(link, data={"csrf": csrf, "password": "a long password"})

    def filled(self, text):
        return Template(text).substitute(self.known, n=next(NUMBERS))

    def route(self, name, body):
        method, path = self.filled(name).split()
        options = {"json": json.loads(self.filled(json.dumps(body)))}
        if body == "photo":
            options = {"files": {"image": synthetic.draw(0, next(NUMBERS))}}
        answer = self.as_("enrol" if path == "devices" else "admin").request(method, path, **options)
        assert answer.is_success or answer.status_code in (404, 409), (name, answer.text)


def compare(subjects, titles):
    described = httpx.get(f"{subjects[0].root}/openapi.json").json()["paths"]
    assert len(ROUTES) == sum(len(methods) for path, methods in described.items() if path.startswith("/v1"))
    calls = {
        "device: capture": lambda one: one.device.capture(synthetic.draw(0, next(NUMBERS))),
        "device: sync": lambda one: one.device.sync(),
        "device: identify": lambda one: one.device.identify(PHOTO),
        **{f"page /{page}": lambda one, page=page: one.browser.get(page).raise_for_status() for page in PAGES},
        **{name: partial(Subject.route, name=name, body=body) for name, body in ROUTES.items()},
    }
    timing.compare(calls, subjects, titles, rounds=3)
    commands = {
        line: lambda one, line=line: ratoon(*one.filled(line).split(), env=one.environment) for line in COMMANDS
    }
    timing.compare(commands, subjects, titles, rounds=1)
