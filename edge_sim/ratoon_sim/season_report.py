"""Plots of simulated seasons."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def plot(seasons: Sequence[Mapping[str, Any]], title: str, path: Path) -> None:
    figure = Figure((4.5 * max(len(seasons), 3), 7.5), layout="constrained")
    figure.suptitle(title)
    top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
    for axes, season in zip(top.subplots(1, len(seasons), squeeze=False)[0], seasons, strict=True):
        versions = sorted({version for day in season["adoption"] for version in day}, key=int)
        counts = [[day.get(version, 0) for day in season["adoption"]] for version in versions]
        labels = [f"version {version}" if version != "0" else "no model" for version in versions]
        axes.stackplot(range(1, len(season["adoption"]) + 1), counts, labels=labels)
        axes.set(title=f"Adoption, K = {season['k']}", xlabel="Day", ylabel="Devices")
        axes.margins(0)
        axes.legend(fontsize="x-small", loc="lower right")

    spread, bandwidth, staleness = bottom.subplots(1, 3)
    names = [f"K = {season['k']}" for season in seasons]
    for name, season in zip(names, seasons, strict=True):
        spread.ecdf(np.sum(list(season["bytes"].values()), axis=0) / 1e6, label=name)
    spread.set(title="Bytes for each device", xlabel="MB received, the first model included", ylabel="Share of devices")
    spread.legend()
    bars = {"whole_file_bytes": "every release whole", "mean_bytes": "received", "mean_cellular_bytes": "over cellular"}
    for offset, (figure_name, label) in enumerate(bars.items(), -1):
        bandwidth.bar(
            np.arange(len(names)) + offset / 4, [one[figure_name] / 1e6 for one in seasons], 0.25, label=label
        )
    bandwidth.set(title="Bandwidth", ylabel="Mean MB for a device", xticks=range(len(names)), xticklabels=names)
    bandwidth.legend()
    staleness.bar(names, [season["mean_model_age_days"] for season in seasons])
    staleness.set(title="Staleness", ylabel="Mean age of a device's model, days")
    figure.savefig(path, dpi=110)
