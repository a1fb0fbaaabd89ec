"""From steps to the figures that an experiment reports."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ratoon_trainer import metrics
from ratoon_trainer.experiment.step import Step

AVERAGED = ("base", "final", "mean_accuracy", "mean_forgetting", "final_forgetting", "base_cpu_s", "update_cpu_s")
AVERAGED_COUNTS = ("amse", "bwt", "fwt", "mae", "exact", "cpu_s")


def costs(steps: Sequence[Step]) -> dict[str, Any]:
    base, *updates = steps
    private = {"artifact", "parts", "last_deep", "answered", "right", "estimates"}
    return {
        "retraining_operations": len(updates),
        "cpu_s": sum(step.total("cpu_s") for step in steps),
        "base_cpu_s": base.total("cpu_s"),
        "update_cpu_s": sum(step.total("cpu_s") for step in updates),
        "update_deep_cpu_s": sum(step.deep.cpu_s for step in updates),
        "scoring_cpu_s": sum(step.scoring_cpu_s for step in steps),
        "wall_s": sum(step.total("wall_s") for step in steps),
        "flops": sum(step.total("flops") for step in steps),
        "peak_memory_bytes": max(step.peak_memory_bytes for step in steps),
        "update_bytes": sum(step.download_bytes for step in updates),
        "steps": [step.model_dump(exclude=private) for step in steps],
    }


def accuracies(increments: int, steps: Sequence[Step]) -> dict[str, Any]:
    base, *updates = steps
    # Between updates the model, and so its accuracy, stays as it is.
    curve = [
        max((base, *(step for step in updates if step.increment <= r)), key=lambda step: step.increment).top1
        for r in range(1, increments + 1)
    ]
    mean_forgetting, final_forgetting = metrics.forgetting(base.top1, curve)
    return {
        "metric": "top1",
        "base": base.top1,
        "final": steps[-1].top1,
        "best": max(step.top1 for step in steps),
        "curve": [base.top1, *curve],
        "mean_forgetting": mean_forgetting,
        "final_forgetting": final_forgetting,
        "right": "".join("01"[one] for one in steps[-1].right),
    }


def over_seeds(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each strategy and K: the mean of each figure, and its 95% t interval."""
    groups = defaultdict(list)
    for one in results:
        groups[one["strategy"], one["k"]].append(one)
    return [
        {"strategy": name, "k": k, "seeds": len(group)}
        | {
            figure: _estimate([one[figure] for one in group])
            for figure in (*AVERAGED, *AVERAGED_COUNTS)
            if group[0].get(figure) is not None
        }
        for (name, k), group in groups.items()
    ]


def paired(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each strategy's final top-1 less the first's, with a 95% interval over the evaluation photos that they share."""
    firsts = {one["seed"]: one for one in reversed(results)}
    return [
        {"strategy": one["strategy"], "k": one["k"], "seed": one["seed"], "against": first["strategy"]}
        | _estimate([int(ours) - int(theirs) for ours, theirs in zip(one["right"], first["right"], strict=True)])
        for one in results
        if "right" in one and (first := firsts[one["seed"]]) is not one
    ]


def _estimate(values: Sequence[float]) -> dict[str, Any]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "deviation": deviation, "interval": metrics.t_interval(values)}


def count_table(experiment: Mapping[str, Any]) -> list[list[str]]:
    """A row for each strategy, and one for the domain mean: its name, and then `AVERAGED_COUNTS`."""

    def cell(row: Mapping[str, Any], figure: str) -> str:
        unit, form = {"exact": (100, ".0f"), "cpu_s": (1, ".0f")}.get(figure, (1, ".2f"))
        found = [row[figure][part] for part in ("mean", "deviation")] if figure in row else []
        return " ± ".join(format(unit * value, form) for value in found if value is not None)

    rows = [*experiment["summary"], *over_seeds(experiment["domain_mean"])]
    return [[row["strategy"], *(cell(row, figure) for figure in AVERAGED_COUNTS)] for row in rows]


def describe(estimate: dict[str, Any]) -> str:
    """In points, with the interval where there is one."""
    interval = " [{:.1f}, {:.1f}]".format(*(100 * end for end in estimate["interval"])) if estimate["interval"] else ""
    return f"{100 * estimate['mean']:.1f}{interval}"
