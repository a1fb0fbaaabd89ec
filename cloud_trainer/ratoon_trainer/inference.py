"""Runs exported files over many photos, with the device's own decoding and runtime."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from ratoon_edge.photo import decode
from ratoon_edge.runtime import Graph
from ratoon_trainer.pool import Photos


def outputs(stage: str, files: Sequence[bytes], photos: Photos, names: Sequence[str]) -> Iterator[list[NDArray[Any]]]:
    """For each photo, the raw output of each file. A photo is read once, and decoded once for each size."""
    local = threading.local()

    def run(name: str) -> list[NDArray[Any]]:
        if not hasattr(local, "graphs"):
            local.graphs = [Graph(file) for file in files]
        photo = photos.read(name)
        pixels = {size: decode(photo, *size) for size in {(graph.width, graph.height) for graph in local.graphs}}
        return [graph.run(pixels[graph.width, graph.height]) for graph in local.graphs]

    return photos.map(stage, run, names)
