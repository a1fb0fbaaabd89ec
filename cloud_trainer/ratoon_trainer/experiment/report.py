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

from ratoon_edge import measurements, media, photo
from ratoon_trainer.experiment import plots
from ratoon_trainer.experiment.summary import count_table, describe

THUMBNAIL = 160


def save(experiment: Mapping[str, Any], folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(experiment, indent=2))
    (folder / "report.html").write_text(_render(experiment), encoding="utf-8")


def _render(experiment: Mapping[str, Any]) -> str:
    groups = defaultdict(list)
    for one in experiment["results"]:
        groups[one["strategy"] + ("" if experiment["tasks"] else f", K={one['k']}")].append(one)
    # Names are users' text, and must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False}):
        if counts := bool(experiment["domain_mean"]):
            figures = {
                "AMSE after each task": plots.errors_over_tasks(groups),
                "Error against cost": plots.error_cost(groups),
            }
        else:
            figures = (
                _of_tasks(groups)
                if experiment["tasks"]
                else {"Forgetting after each increment": plots.forgetting(groups)}
            )
            figures["Accuracy against cost"] = plots.cost(groups)
        drawn = {title: _svg(one) for title, one in figures.items()}
        confusions = {
            name: _svg(plots.confusion(name, one)) for name, (one, *_) in groups.items() if "confusion" in one
        }
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    if counts:
        return pages.get_template("counts.html").render(
            plots=drawn, table=count_table(experiment), thumbnail=_thumbnail, **experiment
        )
    return pages.get_template("classes.html").render(
        plots=drawn, confusions=confusions, describe=describe, **experiment
    )


def _thumbnail(role: str, file: str) -> str:
    content = Path(file).read_bytes()
    picture = (
        photo.preview(content, THUMBNAIL) if role == media.IMAGE else measurements.preview(content, role, THUMBNAIL)
    )
    return base64.b64encode(picture).decode()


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
