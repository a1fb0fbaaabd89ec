"""Synthetic features: 1,500 classes whose means span few directions, as those of real species do."""

import itertools
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.special
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils

from ratoon.artifacts.flatbuffer import Editor, Op, Type
from ratoon.artifacts.patch import diff
from ratoon_trainer.candidate import Head
from ratoon_trainer.classifying import lda, shipping
from ratoon_trainer.classifying.scaling import calibrate, finish
from ratoon_trainer.export.head import write_head
from tests.harness import latest
from tests.servers import binary

CLASSES, WIDTH = 1500, 512
RNG = np.random.default_rng(0)
MEANS = 3 + RNG.normal(size=(CLASSES, 48)) @ RNG.normal(size=(48, WIDTH)) / 30


def photos(rng, count):
    targets = rng.permutation(count) % CLASSES if count >= CLASSES else rng.integers(CLASSES, size=count)
    return (MEANS[targets] + rng.normal(size=(count, WIDTH))).astype(np.float32), targets


def accuracy_on(features, targets):
    return shipping.Check(lambda head: (head.outputs(features).argmax(axis=1) == targets).mean(), len(targets))


@pytest.fixture(scope="module")
def history():
    """The first head, and each of 50 later ones with the exact solution that it stands for."""
    rng, statistics = np.random.default_rng(1), lda.Statistics.empty(WIDTH).with_classes(CLASSES)
    calibration, heads = photos(rng, 1500), []
    for count in [20 * CLASSES] + [1000] * 50:
        statistics.add(*photos(rng, count))
        exact = lda.solve(statistics)
        heads.append(
            shipping.ship(exact, calibration[0][:256], heads[-1] if heads else None, accuracy_on(*calibration))
        )
    return heads, exact


def test_after_fifty_releases_the_head_is_within_half_a_point_of_the_exact_one(history):
    heads, exact = history
    accuracy = accuracy_on(*photos(np.random.default_rng(2), 15_000)).accuracy
    full = accuracy(Head(exact.weight, np.zeros(CLASSES)))
    assert 0.3 < full < 0.95
    assert accuracy(heads[-1]) > full - 0.005
    assert heads[-1].weight.shape == (CLASSES, 256)


def test_a_refit_moves_few_weights(history):
    heads, _ = history
    assert np.median([(old.weight != new.weight).mean() for old, new in itertools.pairwise(heads)]) < 0.25


def test_a_new_class_is_appended_and_leaves_the_others_as_they_were(history):
    heads, exact = history
    fewer = replace(heads[-1], weight=heads[-1].weight[:-5], bias=heads[-1].bias[:-5])
    grown = shipping.ship(exact, MEANS[:256], fewer, shipping.Check(lambda head: 1.0, 1000))
    np.testing.assert_array_equal(grown.weight[:-5], fewer.weight)
    assert np.abs(grown.weight[-5:] - heads[-1].weight[-5:]).max() <= 1.01 * grown.step


def test_a_projection_that_has_fallen_behind_is_replaced(history):
    heads, exact = history
    stale = replace(heads[-1], projection=np.random.default_rng(0).normal(size=(256, WIDTH)) / 20)
    accuracy = accuracy_on(*photos(np.random.default_rng(3), 1500))
    assert not np.array_equal(shipping.ship(exact, MEANS[:256], stale, accuracy).projection, stale.projection)


@pytest.mark.parametrize(("loss", "width"), [(0.007, 640), (0.02, 1024)])
def test_the_widest_projection_is_given_up_only_for_a_clear_loss(loss, width):
    rng, statistics = np.random.default_rng(5), lda.Statistics.empty(1024).with_classes(4000)
    features = rng.normal(size=(6000, 1024))
    statistics.add(features, np.arange(6000) % 3990)
    check = shipping.Check(lambda head: 0.8 - loss * bool(len(head.projection)), 5000)
    head = shipping.ship(lda.solve(statistics), features[:256], None, check)
    assert head.weight.shape == (4000, width)
    assert not head.weight[3990:].any()


def test_the_file_computes_what_a_projected_head_says(history):
    features, targets = photos(np.random.default_rng(4), 300)
    head = finish(calibrate(history[0][-1], features, targets), features, np.ones(CLASSES, bool))
    graph = schema.SubGraphT(tensors=[], operators=[], inputs=[0], outputs=[1])
    empty = schema.ModelT(version=3, subgraphs=[graph], operatorCodes=[], buffers=[schema.BufferT()])
    editor = Editor(bytes(flatbuffer_utils.convert_object_to_bytearray(empty)))
    floats = editor.tensor("floats", Type.FLOAT32, (1, WIDTH))
    editor.operator(Op.QUANTIZE, [floats], editor.tensor("features", Type.INT8, (1, WIDTH), scale=10 / 127))
    interpreter = Interpreter(model_content=write_head(editor.content(), head))
    interpreter.allocate_tensors()
    scores = []
    for row in features:
        interpreter.set_tensor(floats, row[None])
        interpreter.invoke()
        scores.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])
    assert np.abs(scores - scipy.special.softmax(head.outputs(features), axis=1)).max(axis=1).mean() < 0.04


@pytest.mark.parametrize("new_class", [False, True])
def test_the_classic_bspatch_applies_our_patches(released, tmp_path, new_class):
    old = released.artifact()
    released.verify(4 if new_class else 0, range(100, 108))
    released.release()
    new, patch = released.artifact(), diff(old, released.artifact())
    assert (len(latest(released).classes), patch[:8], len(patch) < len(new) / 20) == (4 + new_class, b"BSDIFF40", True)
    for name, content in (("old", old), ("patch", patch)):
        (tmp_path / name).write_bytes(content)
    subprocess.run([binary("bspatch"), "old", "new", "patch"], cwd=tmp_path, check=True)
    assert (tmp_path / "new").read_bytes() == new
