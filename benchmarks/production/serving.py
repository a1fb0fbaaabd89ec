"""Uploads and polls a second, and uploads while a run trains. One gateway process, and each figure in turns."""

import io
import itertools
import os
import statistics
import uuid
from functools import partial

import numpy as np
from PIL import Image
from sqlalchemy import update

from benchmarks.production import label_studio, load
from benchmarks.production.stack import stack
from ratoon import jobs, projects, tokens
from ratoon.stores import Stores
from ratoon.tables import Role, Token
from ratoon_cli.terminal import print_table
from ratoon_sim import synthetic
from tests import servers
from tests.harness import Plants, eventually

# A camera's original, and what the device library sends of one: size, JPEG quality, grain, and distinct pictures.
PHOTOS = {
    "12 megapixels": ((4000, 3000), 92, 5, 12),
    "1600 pixels": ((1600, 1200), 88, 5, 60),
    "256 pixels": ((256, 256), 88, 5, 3000),
}
DEVICES, SPECIES, TURNS, SECONDS = 5000, 20, 3, 3


def draw(rng, size, quality, grain):
    """With detail at every scale, so that it has about the bytes of a photograph."""
    scene = Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype=np.uint8)).resize(size, Image.Resampling.BICUBIC)
    texture = Image.fromarray(rng.integers(60, size=(size[1] // 8, size[0] // 8), dtype=np.uint8)).resize(size)
    detail = np.asarray(texture, np.float32) + grain * rng.standard_normal(size[::-1], np.float32)
    pixels = (0.75 * np.asarray(scene, np.float32) + detail[..., None]).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def uploads(url, senders, photos):
    """Bytes after a JPEG's end make each a new file."""
    field = '--x\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'.format
    for number, photo in enumerate(itertools.cycle(photos)):
        fields = {"id": uuid.uuid4(), "label": synthetic.label(number % SPECIES), "latitude": 10.5, "longitude": 106.5}
        before = "".join(f"{field(name, '')}{value}\r\n" for name, value in fields.items()) + field(
            "image", '; filename="a.jpg"'
        )
        headers = {
            "Authorization": senders[number % len(senders)],
            "Content-Type": "multipart/form-data; boundary=x",
        }
        yield load.request("POST", url, headers, before.encode(), photo, os.urandom(8) + b"\r\n--x--\r\n")


def in_turns(*runs):
    """The median rate of each, after one turn to warm up."""
    turns = [[run(seconds=SECONDS if turn else 1)[0] for run in runs] for turn in range(1 + TURNS)]
    return map(statistics.median, zip(*turns[1:], strict=True))


def upload_rates(drawn, own, other, title):
    """`own` and `other` are each a URL, and the `Authorization` headers that it takes."""
    for name, photos in drawn.items():
        runs = (partial(load.run, url, uploads(url, senders, photos), 16, status=201) for url, senders in (own, other))
        yield f"uploads a second, {name}, {len(photos[0]) / 1e3:.0f} KB, against {title}", *in_turns(*runs)


def main(options):
    rng, rows = np.random.default_rng(options.seed), []
    with (
        stack(options.embedded) as folder,
        Stores() as stores,
        servers.gateway() as gateway,
        servers.gateway(["-m", "benchmarks.production.plain"]) as plain,
    ):
        plants = Plants(stores, gateway.url).create(
            triage=False, increment_size=10**6, deep_steps=10**5, deep_epochs=10**4
        )
        plants.import_folder(synthetic.write_folder(folder / "photos", SPECIES, 6))
        with stores.database.write() as session:
            project = projects.find(session, "plants")
            secrets = [tokens.issue(session, project, Role.DEVICE, stores.clock()).token for _ in range(DEVICES)]
            senders = [f"Bearer {one}" for one in secrets]
            session.execute(update(Token).values(running_version=1, seen_at=stores.clock()))

        etag = plants.client(secrets[0]).get("manifest.jws").headers["ETag"]
        headers = [{"Authorization": one, "If-None-Match": etag, "Ratoon-Model-Version": 1} for one in senders]
        polls, empties = (
            itertools.cycle([load.request("GET", url, one) for one in headers])
            for url in (f"{plants.url}/manifest.jws", f"{plain.url}/healthz")
        )
        ours, theirs = in_turns(
            partial(load.run, gateway.url, polls, 128, status=304),
            partial(load.run, plain.url, empties, 128, status=200),
        )
        rows.append((f"polls a second, from {DEVICES} devices", ours, theirs))

        drawn = {name: [draw(rng, *form) for _ in range(count)] for name, (*form, count) in PHOTOS.items()}
        own = (f"{plants.url}/observations", senders)
        rows += upload_rates(drawn, own, (f"{plain.url}/observations", senders), "the plain handler")
        if options.label_studio:
            with label_studio.serving(options.label_studio, folder) as (url, sender):
                rows += upload_rates(drawn, own, (url, [sender]), "Label Studio")

        def p99():
            sent = uploads(*own, drawn["1600 pixels"])
            return 1000 * np.percentile(load.run(gateway.url, sent, 2, 12, 201, pause=0.03)[1], 99)

        def stage():
            return (plants.status().runs[0].progress or {}).get("stage")

        idle = p99()
        with stores.database.write() as session:
            jobs.queue_run(session, projects.find(session, "plants"), stores.clock(), "manual", {"strategy": "deep"})
        with servers.worker():
            eventually(lambda: stage() == "training", 600)
            rows.append(("upload p99 in ms while a deep run trains on every core, against idle", p99(), idle))
            assert stage() == "training"
    print_table(
        ["", "Ratoon", "baseline", "ratio"], [(name, f"{a:.0f}", f"{b:.0f}", f"{a / b:.2f}") for name, a, b in rows]
    )
