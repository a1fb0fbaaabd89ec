"""Paper 2's protocol: tasks in order, each split 7:3, and the figures that tell what was forgotten."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ratoon.errors import Invalid
from ratoon.survey import LabelledFile, Survey
from ratoon.text import fold
from ratoon_trainer.experiment.protocol import Division, Photo
from ratoon_trainer.experiment.step import Step

SCORED_SHARE = 0.3
MIN_PHOTOS = 4


@dataclass(frozen=True)
class Tasks:
    names: Sequence[str]
    # Whether the tasks are cut from one folder's classes; otherwise each is a folder.
    are_cut: bool = False

    def divide(self, survey: Survey, seed: int) -> Division:
        return divide(survey, self, seed)


def divide(survey: Survey, tasks: Tasks, seed: int) -> Division:
    """A photo's `increment` is its task. As in a project, folders of one name in two tasks are one class."""
    groups: dict[tuple[int, str], list[LabelledFile]] = defaultdict(list)
    for file in survey.hashes:
        groups[file.root, file.label].append(file)
    left_out = {label: len(groups.pop((n, label))) for n, label in sorted(groups) if len(groups[n, label]) < MIN_PHOTOS}
    if tasks.are_cut:
        order = random.Random(seed).sample(sorted(groups), len(groups))
        parts = np.array_split(np.arange(len(order)), len(tasks.names))
        groups = {(task, order[n][1]): groups[order[n]] for task, part in enumerate(parts) for n in part}
    for task, name in enumerate(tasks.names):
        if sum(one == task for one, _ in groups) < (least := 1 if task else 2):
            raise Invalid(
                f"{name} needs {least} or more classes of {MIN_PHOTOS} photos; use fewer tasks, or more photos"
            )

    for (_, label), files in groups.items():
        random.Random(f"{seed}/{label}").shuffle(files)
    scored = {file for files in groups.values() for file in files[: round(SCORED_SHARE * len(files))]}
    labels: dict[str, tuple[int, str]] = {}
    train, evaluation = list[Photo](), list[Photo]()
    for task, label in sorted(groups):
        target, _ = labels.setdefault(fold(label), (len(labels), label))
        for file in groups[task, label]:
            # Training on a near-duplicate of an evaluation photo would be training on that photo.
            if file in scored or not scored & survey.twins.get(file, set()):
                (evaluation if file in scored else train).append(
                    Photo(survey.hashes[file], str(file.path), target, task)
                )
    return Division(
        [label for _, label in labels.values()], train, evaluation, len(tasks.names) - 1, left_out, tasks.names
    )


def figures(division: Division, steps: Sequence[Step]) -> dict[str, Any]:
    """Row i of the matrix has the accuracy on each task so far, after task i. Joint training has only the last."""
    matrix = []
    for step in steps:
        of_task = np.array([photo.increment for photo in division.scored(step.increment)])
        matrix.append([float(np.array(step.right)[of_task == task].mean()) for task in range(step.increment + 1)])
    confusion = np.zeros((len(division.labels),) * 2, int)
    np.add.at(confusion, ([photo.target for photo in division.evaluation], steps[-1].answered), 1)
    mean_forgetting = [forgetting(matrix[: end + 1]) for end in range(1, len(matrix))] or [0.0]
    return {
        "matrix": matrix,
        "task_accuracy": matrix[-1],
        "mean_accuracy": float(np.mean(matrix[-1])),
        "mean_forgetting": float(np.mean(mean_forgetting)),
        "final_forgetting": mean_forgetting[-1],
        "curve": [step.top1 for step in steps],
        "labels": division.labels,
        "confusion": confusion.tolist(),
    }


def forgetting(matrix: Sequence[Sequence[float]]) -> float:
    """The mean, over all tasks but the last, of a task's best earlier accuracy less its last."""
    *earlier, last = matrix
    return float(np.mean([max(row[task] for row in earlier[task:]) - last[task] for task in range(len(earlier))]))
