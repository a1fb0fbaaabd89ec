"""The self-test that ships in each artifact. Its picture is drawn, so that no user's photo reaches other devices."""

import io

import numpy as np
from PIL import Image

from ratoon_edge.answers import rank
from ratoon_edge.model import drawn_frame
from ratoon_edge.runtime import Graph

PICTURES, CHECKED = 16, 5
# Honest int8 kernels differ in their last bit, and that adds up over the layers. Slack is a share of the best score.
FACTOR, SLACK = 2.0, 0.15
COUNT_FACTOR = 1.05


def of_counter(model: bytes) -> tuple[bytes, dict[str, object]]:
    picture = _blocks(PICTURES - 1, graph := Graph(model))
    (estimate,) = graph.run(drawn_frame(np.asarray(picture), graph)).astype(float).round(6).tolist()
    # The slack keeps both sides positive, so that the factor allows a fifth of a leaf or more.
    return _png(picture), {"indices": [0], "scores": [estimate], "factor": COUNT_FACTOR, "slack": abs(estimate) + 4}


def of_classifier(model: bytes) -> tuple[bytes, dict[str, object]]:
    """A PNG of the model's own input size, so that no resampling is involved, and what the model should say of it."""
    graph = Graph(model)
    # The one with the most decided answer, since a broken runtime could match a flat one.
    picture = max((_blocks(seed, graph) for seed in range(PICTURES)), key=lambda one: graph.run(np.asarray(one)).max())
    scores = graph.run(np.asarray(picture)).astype(float).round(6)
    best = rank(scores)[:CHECKED]
    expected = {"indices": best.tolist(), "scores": scores[best].tolist()}
    return _png(picture), expected | {"factor": FACTOR, "slack": round(SLACK * scores.max(), 6)}


def _png(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _blocks(seed: int, graph: Graph) -> Image.Image:
    side = 2 ** (seed % 4 + 1)
    colours = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((graph.width, graph.height), Image.Resampling.NEAREST)
