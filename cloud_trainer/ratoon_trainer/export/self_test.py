"""The self-test that ships in each artifact. Its picture is drawn, so that no user's photo reaches other devices."""

import io

import numpy as np
from PIL import Image

from ratoon_edge.answers import rank
from ratoon_edge.runtime import Graph

PICTURES, CHECKED = 16, 5
# Honest int8 kernels differ in their last bit, and that adds up over the layers. Slack is a share of the best score.
FACTOR, SLACK = 2.0, 0.15


def self_test(model: bytes) -> tuple[bytes, dict[str, object]]:
    """A PNG of the model's own input size, so that no resampling is involved, and what the model should say of it."""
    graph = Graph(model)
    # The one with the most decided answer, since a broken runtime could match a flat one.
    picture = max((_blocks(seed, graph) for seed in range(PICTURES)), key=lambda one: graph.run(np.asarray(one)).max())
    scores = graph.run(np.asarray(picture)).astype(float).round(6)
    best = rank(scores)[:CHECKED]
    file = io.BytesIO()
    picture.save(file, "PNG")
    expected = {"indices": best.tolist(), "scores": scores[best].tolist()}
    return file.getvalue(), expected | {"factor": FACTOR, "slack": round(SLACK * scores.max(), 6)}


def _blocks(seed: int, graph: Graph) -> Image.Image:
    side = 2 ** (seed % 4 + 1)
    colours = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((graph.width, graph.height), Image.Resampling.NEAREST)
