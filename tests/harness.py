"""Drives a project as its users do: over HTTP, and through the command."""

import io
import json
import subprocess
import sys
import time
from dataclasses import replace

import httpx
import numpy as np
from PIL import ExifTags, Image
from sqlalchemy import select

from ratoon import projects, publishing, releases, status, tokens
from ratoon.importing import importer, sources
from ratoon.sweep import sweep
from ratoon.tables import Observation, Role
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now, work_until_idle


def ratoon(*arguments, check=True, **options):
    command = [sys.executable, "-m", "ratoon_cli", *(str(argument) for argument in arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def ratoon_json(*arguments):
    return json.loads(ratoon(*arguments, "--json").stdout)


def as_words(settings):
    return [f"{name}={value}" for name, value in settings.items()]


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return value


def encode(image, format="JPEG", **options):
    output = io.BytesIO()
    image.save(output, format, **options)
    return output.getvalue()


def picture(content):
    return Image.open(io.BytesIO(content))


def tagged(photo, taken="2026:03:04 09:30:00"):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (10.0, 30.0, 0.0), 3: "E", 4: (106.0, 15.0, 0.0)}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken, ExifTags.Base.OffsetTimeOriginal: "+07:00"}
    return encode(picture(photo), exif=exif)


def lay_out(folder, files):
    """A number stands for that synthetic photo."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(synthetic.draw(0, content) if isinstance(content, int) else content)
    return folder


class Miscalculating(Model):
    """A runtime that loads a model and gets its numbers wrong, as some phones' accelerators do."""

    def probabilities(self, pixels):
        return np.roll(super().probabilities(pixels), 1)


class Meddler(httpx.BaseTransport):
    """Real HTTP, except where `answer(request, response)` returns something else."""

    def __init__(self, answer=lambda request, response: None, forward=True):
        self.answer, self.forward, self.requests = answer, forward, []
        self._wire = httpx.HTTPTransport(verify=False)

    def handle_request(self, request):
        self.requests.append(request)
        response = self._wire.handle_request(request) if self.forward else None
        return self.answer(request, response) or response

    def downloads(self, kind="artifacts"):
        return [request for request in self.requests if f"/{kind}/" in request.url.path]


def send(project, rosette, **fields):
    parts = rosette.parts | fields
    return project.upload(parts.pop("image"), **parts)


def latest(plants):
    with plants.stores.database.read() as session:
        return releases.find(session, projects.find(session, plants.name))


class Plants:
    def __init__(self, stores, root="", name="plants"):
        self.stores, self.root, self.name = stores, root, name
        self.url = f"{root}/v1/projects/{name}"
        self._clients = {}

    def create(self, **settings):
        with self.stores.database.write() as session:
            project = projects.create(session, self.name, settings, self.stores.clock())
            publishing.sign(self.stores, session, project)
        return self

    def set(self, **settings):
        with self.stores.database.write() as session:
            projects.change(session, self.name, settings, self.stores.clock())

    def token(self, role):
        with self.stores.database.write() as session:
            return tokens.issue(session, projects.find(session, self.name), Role(role), self.stores.clock()).token

    def client(self, token):
        return httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=60, verify=False)

    def as_(self, role, who=0):
        if (role, who) not in self._clients:
            self._clients[role, who] = self.client(self.token(role))
        return self._clients[role, who]

    def upload(self, photo, who=0, **fields):
        files = {name: (name, fields.pop(name)) for name in list(fields) if isinstance(fields[name], bytes)}
        return self.as_("device", who).post("observations", files={"image": ("photo.jpg", photo), **files}, data=fields)

    def review(self, id, decision="accept", who=0, **fields):
        return self.as_("curator", who).post(f"observations/{id}/reviews", json={"decision": decision, **fields})

    def verify(self, species, numbers, label=None):
        """Uploads synthetic photos and accepts them, under their true label unless another is given."""
        ids = []
        for number in numbers:
            photo = synthetic.draw(species, number)
            ids.append(self.upload(photo, label=label or synthetic.label(species)).raise_for_status().json()["id"])
            self.review(ids[-1]).raise_for_status()
        return ids

    def queue(self):
        return self.as_("curator").get("review-queue", params={"limit": 1000}).json()["items"]

    def import_folder(self, path, reading=None, **options):
        with self.stores.database.read() as session:
            counts = projects.find(session, self.name).settings.counts
        with sources.opened(path, replace(reading or sources.Reading(), counts=counts)) as source:
            return importer.run(self.stores, self.name, source, importer.Options(**options))

    def taxa(self):
        return self.as_("curator").get("taxa").json()

    def observations(self):
        with self.stores.database.read() as session:
            own = Observation.project_id == projects.find(session, self.name).id
            return session.scalars(select(Observation).where(own).order_by(Observation.id)).all()

    def status(self):
        with self.stores.database.read() as session:
            return status.status(session, projects.find(session, self.name), self.stores.clock())

    def artifact(self):
        return self.stores.models(self.name).get(latest(self).sha256)

    def work(self):
        """Does here what a worker would do, and returns the result of each run."""
        return [result for result in work_until_idle(self.stores) if "released" in result]

    def release(self):
        """One more release, with its patches, from a few more photos."""
        first = 1000 + 10 * self.status().observations["verified"]
        self.verify(first // 10 % 4, range(first, first + 3))
        result = train_now(self.stores, self.name, {"gate_tolerance": 1})
        assert result["released"], result
        return result["version"]

    def manifest(self):
        return self.as_("curator").get("manifest").json()

    def sweep(self):
        sweep(self.stores, lambda lane: None)

    def stored_objects(self):
        """The files of the object store, but for the journal."""
        files = (path for path in (self.stores.config.home / "objects").rglob("*") if path.is_file())
        return [path for path in files if path.parent.name != "journal"]
