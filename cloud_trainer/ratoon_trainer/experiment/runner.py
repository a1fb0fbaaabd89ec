"""Runs an experiment's arms, each in a fresh process, so that caches start cold and memory is its own."""

import contextlib
import multiprocessing
import queue
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import threadpoolctl

from ratoon import survey
from ratoon.settings import Settings
from ratoon_trainer.experiment import domains, summary, tasks
from ratoon_trainer.experiment.arm import SHARE_A_BASE, Arm, run_base, run_updates
from ratoon_trainer.experiment.domains import Domains
from ratoon_trainer.experiment.protocol import Protocol
from ratoon_trainer.experiment.step import Step
from ratoon_trainer.experiment.tasks import Tasks
from ratoon_trainer.pool import Progress

R = TypeVar("R")

Schedule = Protocol | Tasks | Domains

JOINT = "joint"
# Where paper 1 differs from the live service's defaults.
PAPER = {"data_policy": "kth_increment", "precision": "fp16"}


def settings_for(name: str, shared: Mapping[str, object]) -> Settings:
    """`name` is a strategy, followed by any number of `:setting=value` for this arm alone."""
    first, *words = name.split(":")
    own = {"strategy": first} | {key: value for key, _, value in (word.partition("=") for word in words)}
    settings = Settings(time_budget_minutes=None).changed(PAPER if own["strategy"] in SHARE_A_BASE else {})
    return settings.changed(shared).changed(own)


def run(
    paths: Sequence[Path],
    strategies: Sequence[str],
    *,
    ks: Sequence[int],
    seeds: Sequence[int],
    schedule: Schedule,
    shared: Mapping[str, object],
    folder: Path,
    processes: int,
    threads: int,
    progress: Progress,
) -> dict[str, Any]:
    """`folder` keeps finished steps, and a later call with the same photos and settings goes on from them."""
    counts = isinstance(schedule, Domains)
    settings = {name: settings_for(name, {**shared, "task": "count" if counts else "classify"}) for name in strategies}
    found = survey.survey(paths, progress, counts)
    divisions = {seed: schedule.divide(found, seed) for seed in seeds}
    ks = ks if isinstance(schedule, Protocol) else [1]
    arms = [
        Arm(name, one.changed({"k": k, "seed": seed}), divisions[seed], folder, name.split(":")[0] == JOINT)
        for seed in seeds
        for name, one in settings.items()
        for k in (ks[:1] if name.split(":")[0] == JOINT else ks)
    ]
    bases = list({arm.key(arm.base_settings()): arm for arm in arms}.values())
    _in_processes(run_base, bases, processes, threads, progress)
    results = list(map(_result, arms, _in_processes(run_updates, arms, processes, threads, progress)))
    division = arms[0].division
    return {
        "data": ", ".join(path.resolve().name for path in paths),
        "protocol": schedule.model_dump() if isinstance(schedule, Protocol) else None,
        "tasks": list(division.tasks),
        "classes": len(division.labels),
        "evaluation_photos": len(division.evaluation),
        "left_out": division.left_out,
        "skipped": [vars(one) for one in found.skipped],
        "threads": threads,
        "results": results,
        "summary": summary.over_seeds(results),
        "paired": summary.paired(results),
        "domain_mean": [
            {"strategy": "domain mean", "seed": seed, "k": 1, **domains.domain_mean(divisions[seed])}
            for seed in seeds
            if counts
        ],
    }


def _result(arm: Arm, steps: Sequence[Step]) -> dict[str, Any]:
    settings, division = arm.settings, arm.division
    result = {"strategy": arm.name, "seed": settings.seed, "k": settings.k, "settings": settings.model_dump()}
    if settings.counts:
        return result | domains.figures(division, steps) | summary.costs(steps)
    of_tasks = tasks.figures(division, steps) if division.tasks else {}
    return result | summary.accuracies(division.increments, steps) | of_tasks | summary.costs(steps)


def _in_processes(
    work: Callable[[Arm, int, Progress], R], arms: Sequence[Arm], processes: int, threads: int, progress: Progress
) -> list[R]:
    context = multiprocessing.get_context("spawn")
    reports = context.Queue()
    with ProcessPoolExecutor(processes, context, _start, (reports, threads), max_tasks_per_child=1) as pool:
        futures = [pool.submit(_work, work, arm, threads) for arm in arms]
        try:
            while unfinished := [future for future in futures if not future.done() or future.exception()]:
                if unfinished[0].done():
                    break
                with contextlib.suppress(queue.Empty):
                    stage, done, total = reports.get(timeout=0.2)
                    progress(f"{stage} {done / max(total, 1):.0%}; strategies", len(arms) - len(unfinished), len(arms))
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for child in multiprocessing.active_children():
                child.terminate()


_reports: Any = None


def _start(reports: Any, threads: int) -> None:
    global _reports
    _reports = reports
    reports.cancel_join_thread()
    sys.stdout = sys.stderr
    # Idle BLAS threads spin, and that would be billed as CPU time.
    threadpoolctl.threadpool_limits(threads)


def _work(work: Callable[[Arm, int, Progress], R], arm: Arm, threads: int) -> R:
    def report(stage: str, done: int, total: int) -> None:
        if not (parent := multiprocessing.parent_process()) or not parent.is_alive():
            sys.exit(1)
        _reports.put((f"{arm.name}, seed {arm.settings.seed}: {stage}", done, total))

    return work(arm, threads, report)
