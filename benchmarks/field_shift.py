"""A large import, then a small, shifted, long-tailed stream of field photos, through the live service with `auto`.

    python benchmarks/field_shift.py PHOTOS

The shift is simulated: a dim, warm, soft photo from closer by. Scored photos are never imported or uploaded.
"""

import io
import random
import sys
from pathlib import Path

import httpx
import numpy as np
from PIL import Image, ImageFilter

from ratoon import projects, releases, survey, tokens
from ratoon.importing import importer
from ratoon.stores import Stores
from ratoon.survey import LabelledFile
from ratoon.tables import Role
from ratoon_cli.scratch import scratch_home
from ratoon_cli.terminal import print_table, progress
from ratoon_edge.model import Model
from ratoon_gateway.server import serving
from ratoon_trainer.execution import train_now, work_until_idle
from ratoon_trainer.experiment import protocol
from ratoon_trainer.metrics import t_interval

IMPORTED, FIELD, SEED = 30, 400, 7


def from_the_field(path):
    rng, image = random.Random(Path(path).name), Image.open(path).convert("RGB")
    side = rng.uniform(0.55, 0.75)
    left, top = (rng.uniform(0, 1 - side) * length for length in image.size)
    image = image.crop((left, top, left + side * image.width, top + side * image.height))
    dimmed = np.asarray(image.filter(ImageFilter.GaussianBlur(1.2))) * np.array([0.8, 0.62, 0.42])
    output = io.BytesIO()
    Image.fromarray(dimmed.astype(np.uint8)).save(output, "JPEG", quality=40)
    return output.getvalue()


def long_tail(spare):
    """Zipf's law over the classes that have photos left, the fullest first."""
    rng, stream = random.Random(SEED), []
    classes = sorted({photo.target for photo in spare}, key=lambda one: -sum(p.target == one for p in spare))
    left = {target: [photo for photo in spare if photo.target == target] for target in classes}
    while len(stream) < min(FIELD, len(spare)):
        (target,) = rng.choices(classes, [1 / rank for rank in range(1, len(classes) + 1)])
        if left[target]:
            stream.append(left[target].pop())
    return stream


def main(photos):
    with scratch_home(), Stores() as stores, serving(stores) as url, progress() as show:
        found = survey.survey(photos, show)
        division = protocol.divide(found, protocol.Protocol(base_photos=IMPORTED, evaluation_photos=10), SEED)
        labels, stream = division.labels, long_tail([photo for photo in division.train if photo.increment])
        scored = {
            "field photos": [(from_the_field(one.path), one.target) for one in division.evaluation],
            "the rest": [(Path(one.path).read_bytes(), one.target) for one in division.evaluation],
        }

        def score():
            with stores.database.read() as session:
                model = Model(
                    stores.models("shift").get(releases.find(session, projects.find(session, "shift")).sha256)
                )
            return {
                name: np.array([model.identify(photo, top=1).candidates[0].label == labels[n] for photo, n in pairs])
                for name, pairs in scored.items()
            }

        with stores.database.write() as session:
            project = projects.create(session, "shift", {}, stores.clock())
            token = tokens.issue(session, project, Role.CURATOR, stores.clock()).token
        base = [LabelledFile(Path(one.path), labels[one.target]) for one in division.train if not one.increment]
        importer.run(stores, "shift", survey.as_source(base))
        results = [train_now(stores, "shift", {}, show), *work_until_idle(stores)]
        before = score()
        with httpx.Client(base_url=f"{url}/v1/projects/shift", headers={"Authorization": f"Bearer {token}"}) as http:
            for done, photo in enumerate(stream):
                show("field photos", done, len(stream))
                form = {"files": {"image": from_the_field(photo.path)}, "data": {"label": labels[photo.target]}}
                sent = http.post("observations", **form).raise_for_status().json()
                http.post(f"observations/{sent['id']}/reviews", json={"decision": "accept"}).raise_for_status()
                results += work_until_idle(stores)
        after = score()

    rows = [
        (one["run"], one["strategy"], one["released"], "; ".join(one["reasons"])) for one in results if "gate" in one
    ]
    print_table(["run", "strategy", "released", "reasons"], rows)
    truth, streamed = (np.array([one.target for one in part]) for part in (division.evaluation, stream))
    groups = [(name, name, slice(None)) for name in scored]
    groups.append(
        (
            "field photos of classes with 5 or more streamed",
            "field photos",
            np.bincount(streamed, minlength=len(labels))[truth] >= 5,
        )
    )
    rows = []
    for title, name, among in groups:
        old, new = before[name][among], after[name][among]
        low, high = t_interval(100.0 * new - 100.0 * old)
        rows.append((title, len(old), f"{old.mean():.1%}", f"{new.mean():.1%}", f"[{low:+.1f}, {high:+.1f}]"))
    print_table([f"{len(base)} imported, {len(stream)} streamed", "photos", "before", "after", "95% paired"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
