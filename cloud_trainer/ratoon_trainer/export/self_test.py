"""The self-test that ships in each artifact. Its picture is drawn, so that no user's photo reaches other devices."""

import io

import numpy as np
from PIL import Image

from ratoon_edge.model import rank
from ratoon_edge.photo import decode
from ratoon_edge.runtime import Graph

BLOCKS = 8
CHECKED = 5
# Honest int8 kernels differ in their last bit, and that adds up over the layers.
FACTOR, SLACK = 3.0, 0.02


def self_test(model: bytes) -> tuple[bytes, dict[str, object]]:
    """A PNG of the model's own input size, so that no resampling is involved, and what the model should say of it."""
    graph = Graph(model)
    colours = np.random.default_rng(0).integers(256, size=(BLOCKS, BLOCKS, 3), dtype=np.uint8)
    picture = io.BytesIO()
    Image.fromarray(colours).resize((graph.width, graph.height), Image.Resampling.NEAREST).save(picture, "PNG")
    scores = graph.run(decode(picture.getvalue(), graph.width, graph.height))
    best = rank(scores)[:CHECKED]
    expected = {"indices": best.tolist(), "scores": [round(float(score), 6) for score in scores[best]]}
    return picture.getvalue(), expected | {"factor": FACTOR, "slack": SLACK}
