"""Runs exported files over many photos, with the device's own decoding and runtime."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from ratoon_edge.media import decode
from ratoon_edge.runtime import Graph
from ratoon_trainer.pool import Photos

# Fewer are done before another worker has started.
MIN_FANNED_OUT = 1500


def outputs(stage: str, files: Sequence[bytes], photos: Photos, names: Sequence[str]) -> Iterator[list[NDArray[Any]]]:
    """For each photo, the raw output of each file. A photo is read once, and decoded once for each size."""
    if photos.fan_out and len(names) >= MIN_FANNED_OUT:
        return photos.fan_out(stage, files, names, photos.progress)
    local = threading.local()

    def run(name: str) -> list[NDArray[Any]]:
        if not hasattr(local, "graphs"):
            local.graphs = [Graph(file) for file in files]
        photo = photos.read(name)
        forms = [(graph.width, graph.height, graph.modalities) for graph in local.graphs]
        frames = {form: decode(photo, *form) for form in set(forms)}
        return [graph.run(frames[form]) for graph, form in zip(local.graphs, forms, strict=True)]

    return photos.map(stage, run, names)
