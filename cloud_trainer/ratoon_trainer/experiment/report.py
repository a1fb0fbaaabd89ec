"""An experiment's results as one HTML file that needs nothing else."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ratoon_trainer.experiment.summary import describe


def render(experiment: Mapping[str, Any]) -> str:
    groups = defaultdict(list)
    for one in experiment["results"]:
        groups[f"{one['strategy']}, K={one['k']}"].append(one)
    # Names are users' text, and must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False}):
        plots = [_svg(_forgetting(groups)), _svg(_cost(groups))]
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return pages.get_template("report.html").render(plots=plots, describe=describe, **experiment)


def _forgetting(groups: Mapping[str, list[dict[str, Any]]]) -> Figure:
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.add_subplot(title="Forgetting", xlabel="Increment", ylabel="Base top-1 less current top-1 (points)")
    axes.axhline(0, color="0.8")
    for name, group in groups.items():
        length = min(len(one["curve"]) for one in group)
        losses = 100 * np.array([[one["base"] - value for value in one["curve"][:length]] for one in group])
        (line,) = axes.step(range(length), losses.mean(axis=0), where="post", label=name)
        axes.fill_between(range(length), losses.min(0), losses.max(0), step="post", color=line.get_color(), alpha=0.15)
    figure.legend(loc="outside lower center", fontsize="small", frameon=False, ncols=2)
    return figure


def _cost(groups: Mapping[str, list[dict[str, Any]]]) -> Figure:
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.add_subplot(
        title="Accuracy against cost", xlabel="CPU seconds, base and updates", ylabel="Final top-1 (%)"
    )
    for name, group in groups.items():
        seconds = [one["base_cpu_s"] + one["update_cpu_s"] for one in group]
        axes.scatter(seconds, [100 * one["final"] for one in group], label=name)
    axes.set_xlim(left=0)
    figure.legend(loc="outside lower center", fontsize="small", frameon=False, ncols=2)
    return figure


def _svg(figure: Figure) -> str:
    text = io.BytesIO()
    figure.savefig(text, format="svg")
    return base64.b64encode(text.getvalue()).decode()
