"""One strategy on one seed. Each step is saved as it ends, so an interrupted arm goes on from its last."""

import itertools
import json
import math
import resource
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from ratoon.artifacts.patch import diff
from ratoon.objects import Folder, Shelf, sha256
from ratoon.settings import Settings
from ratoon.taxa import Class
from ratoon_edge.durable import write_durably
from ratoon_trainer import meter
from ratoon_trainer.candidate import Candidate, Spec
from ratoon_trainer.classifying.distillation import confirms
from ratoon_trainer.experiment.protocol import Division, Photo
from ratoon_trainer.experiment.step import Cost, Step
from ratoon_trainer.network import Encoder, restore
from ratoon_trainer.pool import Photos, Pool, Progress, Sample
from ratoon_trainer.strategies import strategy_for
from ratoon_trainer.strategies.deep import Deep
from ratoon_trainer.strategies.naive import Naive
from ratoon_trainer.tasks import TASKS

# Settings that only updates read.
UPDATE_ONLY = {"strategy", "k", "data_policy", "replay_per_class", "lwf_alpha", "lwf_temperature", "ewc_weight"}
UPDATE_ONLY |= {"update_epochs", "update_learning_rate", "update_batch_size", "expand_auxiliary", "buffer_size"}
# Their first run is plain training.
SHARE_A_BASE = ("naive", "replay", "lwf", "ewc", "mclc", "derpp", "gem", "agem", "cumulative", "joint")


@dataclass(frozen=True)
class Arm:
    name: str
    settings: Settings
    division: Division
    folder: Path
    # Joint training: one base run on every training photo.
    sees_all: bool = False

    def base_settings(self) -> Settings:
        if self.settings.strategy not in SHARE_A_BASE:
            return self.settings
        return Settings().changed(self.settings.model_dump(exclude=UPDATE_ONLY) | {"strategy": "naive"})

    def key(self, settings: Settings) -> str:
        """Changes with anything that changes the result, so that nothing stale is resumed."""
        photos = [(photo.sha256, photo.target, photo.increment) for photo in self.division.train]
        scored = [photo.sha256 for photo in self.division.evaluation]
        return sha256(json.dumps([_source(), settings.model_dump(), self.sees_all, photos, scored]).encode())[:16]

    def schedule(self) -> list[int]:
        """The increments after which it updates."""
        return [] if self.sees_all else list(range(self.settings.k, self.division.increments + 1, self.settings.k))


def run_base(arm: Arm, threads: int, progress: Progress) -> Step:
    last = max(photo.increment for photo in arm.division.train) if arm.sees_all else 0
    return _step(arm, arm.base_settings(), last, None, threads, progress)


def run_updates(arm: Arm, threads: int, progress: Progress) -> list[Step]:
    steps = [run_base(arm, threads, progress)]
    for increment in arm.schedule():
        steps.append(_step(arm, arm.settings, increment, steps[-1], threads, progress))
    return steps


def _step(arm: Arm, settings: Settings, increment: int, before: Step | None, threads: int, progress: Progress) -> Step:
    saved = arm.folder / f"{arm.key(settings)}-{increment}.json"
    if saved.exists():
        return Step.model_validate_json(saved.read_bytes())

    def report(stage: str, done: int, total: int) -> None:
        progress(f"{f'increment {increment}' if before else 'base'}, {stage}", done, total)

    # Arms that do not share a base share no cache either, so each pays for all its own work.
    shelf = Shelf(Folder(arm.folder), arm.key(arm.base_settings()))
    if not isinstance(strategy_for(settings), Naive):
        _forget_unfinished(arm.folder / shelf.prefix, saved.with_suffix(".begun"))
    train = [photo for photo in arm.division.train if photo.increment <= increment]
    since = before.increment if before else -1
    # Those of every task, since a network that gained an input midway would start anew, on all the photos.
    modalities = tuple(
        {role for photo in arm.division.train for role, _ in photo.modalities} & set(settings.modalities)
    )
    samples = [
        Sample(
            photo.sha256,
            photo.target,
            fresh=photo.increment > since,
            latest=photo.increment == increment,
            domain=photo.domain,
            modalities=modalities,
        )
        for photo in train
    ]
    deadline = time.monotonic() + 60 * (settings.time_budget_minutes or math.inf)
    pool = Pool(
        samples, [], len(arm.division.classes(increment)) or 1, _photos(train, threads, report), shelf, deadline
    )
    previous, last_deep = (Candidate(shelf, before.parts), before.last_deep) if before else (None, None)
    strategy, task = strategy_for(settings), TASKS[settings.task]

    with measured() as update:
        candidate = strategy.update(previous, pool, task)
        proposal = strategy.propose(previous, pool, task, last_deep)
        artifacts = [_artifact(candidate, arm, pool)]
    deep, reason = Cost(), None
    if proposal:
        with measured() as deep:
            goes_ahead, reason = confirms(proposal, pool, settings)
            if goes_ahead:
                candidate = Deep(settings).update(candidate, pool, task)
                artifacts.append(_artifact(candidate, arm, pool))
    artifact, sent = artifacts[-1], len(artifacts[-1])
    if before and not isinstance(strategy, Naive):
        sent = sum(len(diff(*pair)) for pair in itertools.pairwise([shelf.get(before.artifact), *artifacts]))

    with measured() as scoring:
        scored = arm.division.score(artifact, _photos(arm.division.evaluation, threads, report), increment)
    step = Step(
        increment=increment,
        photos=len(train),
        **scored,
        update=update,
        deep=deep,
        deep_reason=reason,
        scoring_cpu_s=scoring.cpu_s,
        artifact=shelf.put(artifact),
        artifact_bytes=len(artifact),
        parameters=_parameters(candidate),
        download_bytes=sent,
        peak_memory_bytes=_peak_memory(),
        parts=dict(candidate.parts),
        last_deep=proposal or last_deep,
    )
    write_durably(saved, step.model_dump_json().encode())
    return step


def _forget_unfinished(shelf: Path, marker: Path) -> None:
    """Embeddings from an interrupted try at a step would make the next try look cheaper than it is."""
    shards = {str(path.relative_to(shelf)) for path in shelf.glob("embeddings/*/*.photos")}
    if not marker.exists():
        write_durably(marker, json.dumps(sorted(shards)).encode())
    for shard in shards - set(json.loads(marker.read_bytes())):
        (shelf / shard).unlink()


def _photos(photos: list[Photo], threads: int, progress: Progress) -> Photos:
    """Only these can be read, so a strategy cannot reach an evaluation photo even by its hash."""
    by_hash = {photo.sha256: photo for photo in photos}
    return Photos(lambda name: by_hash[name].read(), threads, progress)


def _artifact(candidate: Candidate, arm: Arm, pool: Pool) -> bytes:
    classes = [Class(index, label) for index, label in enumerate(arm.division.labels[: pool.classes])]
    return TASKS[arm.settings.task].artifact(candidate, classes, pool, {})


def _parameters(candidate: Candidate) -> int:
    head, encoder = candidate.head, restore(candidate.spec, candidate.read("weights"))
    return sum(one.numel() for one in encoder.parameters()) + head.weight.size + head.bias.size + head.projection.size


@contextmanager
def measured() -> Iterator[Cost]:
    cost = Cost()
    passes, exporting = Counter(meter.passes), meter.cpu_seconds["export"]
    cpu, wall = time.process_time(), time.monotonic()
    yield cost
    cost.cpu_s, cost.wall_s = time.process_time() - cpu, time.monotonic() - wall
    cost.export_cpu_s = meter.cpu_seconds["export"] - exporting
    cost.flops = sum(count * _flops(*network) for network, count in (meter.passes - passes).items())


@cache
def _source() -> str:
    return sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


@cache
def _flops(backbone: str, side: int) -> int:
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        Encoder(Spec(backbone, side)).eval().backbone(torch.empty(1, 3, side, side))
    return int(counter.get_total_flops())


def _peak_memory() -> int:
    """Of this process, which runs one arm only, and of its GPU."""
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + on_gpu
