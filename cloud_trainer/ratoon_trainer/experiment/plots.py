"""An experiment's figures. Each takes the results, grouped by strategy with one entry for each seed."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import color_sequences
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

Result = Mapping[str, Any]
Groups = Mapping[str, Sequence[Result]]

# With more classes than this, their names and counts would not be legible.
MOST_NAMED = 24
COLOURS = color_sequences["tab20"][::2] + color_sequences["tab20"][1::2]


def forgetting(groups: Groups) -> Figure:
    figure, axes = _figure(title="Forgetting", xlabel="Increment", ylabel="Base top-1 less current top-1 (points)")
    axes.axhline(0, color="0.8")
    for name, group in groups.items():
        length = min(len(one["curve"]) for one in group)
        losses = 100 * np.array([[one["base"] - value for value in one["curve"][:length]] for one in group])
        (line,) = axes.step(range(length), losses.mean(axis=0), where="post", label=name)
        axes.fill_between(range(length), losses.min(0), losses.max(0), step="post", color=line.get_color(), alpha=0.15)
    return _with_legend(figure)


def cost(groups: Groups) -> Figure:
    figure, axes = _figure(
        title="Accuracy against cost", xlabel="CPU seconds, base and updates", ylabel="Final top-1 (%)"
    )
    for name, group in groups.items():
        seconds = [one["base_cpu_s"] + one["update_cpu_s"] for one in group]
        axes.scatter(seconds, [100 * one["final"] for one in group], label=name)
    axes.set_xlim(left=0)
    return _with_legend(figure)


def errors_over_tasks(groups: Groups) -> Figure:
    figure, axes = _figure(title="AMSE of the tasks so far", xlabel="Tasks learnt", ylabel="AMSE", yscale="log")
    for name, group in groups.items():
        learnt = [step["increment"] + 1 for step in group[0]["steps"]]
        axes.plot(learnt, np.mean([one["curve"] for one in group], axis=0), marker="o", label=name)
    axes.locator_params(axis="x", integer=True)
    return _with_legend(figure)


def error_cost(groups: Groups) -> Figure:
    figure, axes = _figure(
        title="Error against cost", xlabel="CPU seconds, base and updates", ylabel="AMSE", yscale="log"
    )
    for name, group in groups.items():
        axes.scatter([one["cpu_s"] for one in group], [one["amse"] for one in group], label=name)
    axes.set_xlim(left=0)
    return _with_legend(figure)


def over_tasks(groups: Groups, title: str, of_row: Callable[[Sequence[float]], float]) -> Figure:
    figure, axes = _figure(title=title, xlabel="Tasks learnt", ylabel="Top-1 (%)")
    for name, group in groups.items():
        values = 100 * np.array([[of_row(row) for row in one["matrix"]] for one in group])
        axes.plot([len(row) for row in group[0]["matrix"]], values.mean(axis=0), marker="o", label=name)
    axes.locator_params(axis="x", integer=True)
    return _with_legend(figure)


def confusion(name: str, result: Result) -> Figure:
    figure, axes = _figure(title=textwrap.fill(f"{name}, seed {result['seed']}", 48), xlabel="Answer", ylabel="Truth")
    figure.set_figheight(5.6)
    counts, labels = np.array(result["confusion"]), result["labels"]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= MOST_NAMED:
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", fontsize="x-small")
        axes.set_yticks(range(len(labels)), labels, fontsize="x-small")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", fontsize="xx-small", color=colour)
    return figure


def _figure(**labels: str) -> tuple[Figure, Any]:
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.add_subplot(**labels)
    # The default cycle has ten colours, and logarithmic axes would write their ticks as mathematics.
    axes.set_prop_cycle(color=COLOURS)
    axes.yaxis.set_minor_formatter(NullFormatter())
    if axes.get_yscale() == "log":
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    # One column, since a name with its own settings can be as wide as the figure.
    legend = figure.legend(loc="outside lower center", fontsize="x-small", frameon=False)
    figure.set_figheight(4 + 0.15 * len(legend.texts))
    return figure
