"""An experiment's results as JSON, and as one HTML file that needs nothing else."""

import base64
import io
import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from ratoon_trainer.experiment import plots
from ratoon_trainer.experiment.summary import describe


def save(experiment: Mapping[str, Any], folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(experiment, indent=2))
    (folder / "report.html").write_text(_render(experiment), encoding="utf-8")


def _render(experiment: Mapping[str, Any]) -> str:
    groups = defaultdict(list)
    for one in experiment["results"]:
        groups[one["strategy"] + ("" if experiment["tasks"] else f", K={one['k']}")].append(one)
    # Names are users' text, and must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False}):
        figures = (
            {"Forgetting after each increment": plots.forgetting(groups)}
            if not experiment["tasks"]
            else _of_tasks(groups)
        )
        drawn = {title: _svg(one) for title, one in (figures | {"Accuracy against cost": plots.cost(groups)}).items()}
        confusions = {
            name: _svg(plots.confusion(name, group[0])) for name, group in groups.items() if experiment["tasks"]
        }
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return pages.get_template("report.html").render(plots=drawn, confusions=confusions, describe=describe, **experiment)


def _of_tasks(groups: plots.Groups) -> dict[str, Figure]:
    views: dict[str, Callable[[Sequence[float]], float]] = {
        "Mean accuracy over the tasks so far": statistics.fmean,
        "Accuracy on the first task": lambda row: row[0],
    }
    return {title: plots.over_tasks(groups, title, view) for title, view in views.items()}


def _svg(figure: Figure) -> str:
    text = io.BytesIO()
    figure.savefig(text, format="svg")
    return base64.b64encode(text.getvalue()).decode()
