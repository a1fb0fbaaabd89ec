import io
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import scipy.special
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from ratoon.errors import Invalid
from ratoon.objects import Folder, Shelf
from ratoon.settings import Settings
from ratoon.taxa import Class
from ratoon_edge.errors import ModelError
from ratoon_edge.model import Model
from ratoon_edge.photo import decode
from ratoon_edge.runtime import Graph
from ratoon_sim import synthetic
from ratoon_trainer import export, network
from ratoon_trainer.candidate import Spec
from ratoon_trainer.classifying.task import Classify
from ratoon_trainer.export import convert, int8_check
from ratoon_trainer.export.equalise import equalise
from ratoon_trainer.export.head import write_head
from ratoon_trainer.pool import Photos, Pool, Sample
from ratoon_trainer.strategies import strategy_for
from tests.harness import Miscalculating
from tests.servers import binary, unavailable

TAXA = [Class(7, "Sả", names={"en": "lemongrass"}), Class(3, "neem", "toxic"), Class(9, "mint")]
PIXELS = np.stack([decode(synthetic.draw(number % 3, 900 + number), 32, 32) for number in range(30)])


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    shelf = Shelf(Folder(tmp_path_factory.mktemp("objects")), "test")
    samples = [Sample(shelf.put(synthetic.draw(number % 3, number)), number % 3) for number in range(60)]
    return Pool(samples, [], 3, Photos(shelf.get), shelf)


@pytest.fixture(scope="module", params=["int8", "fp16"])
def candidate(request, tiny, pool):
    return strategy_for(Settings(**tiny, strategy="refit", precision=request.param)).update(None, pool, Classify())


@pytest.fixture
def file(candidate, pool):
    return export.classifier(candidate, TAXA, pool)


def test_the_file_keeps_the_contract(candidate, file):
    interpreter = Interpreter(model_content=file)
    (given,), (returned,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert given["shape"].tolist() == [1, 32, 32, 3]
    assert given["dtype"] == {"int8": np.uint8, "fp16": np.float32}[candidate.spec.precision]
    assert (returned["shape"].tolist(), returned["dtype"]) == ([1, 3], np.float32)
    with zipfile.ZipFile(io.BytesIO(file)) as files:
        assert {one.compress_type for one in files.infolist()} == {zipfile.ZIP_STORED}
        assert files.read("labels.txt").decode() == "Sả\nneem\nmint\n"
        assert json.loads(files.read("ratoon.json"))["taxa"][0] == {"id": 7, "name": "Sả", "toxicity": "unknown"}


def test_only_an_int8_models_last_two_tensors_are_float(candidate, file):
    tensors = Interpreter(model_content=file).get_tensor_details()
    floats = [tensor["name"] for tensor in tensors if tensor["dtype"] == np.float32]
    if candidate.spec.precision == "int8":
        assert floats == ["ratoon_head/logits", "ratoon_head/probabilities"]
    else:
        assert sum(tensor["dtype"] == np.float16 for tensor in tensors) > 5


def test_the_exported_encoder_agrees_with_torch(candidate):
    with torch.no_grad():
        expected = network.restore(candidate.spec, candidate.read("weights")).eval()(torch.tensor(PIXELS)).numpy()
    graph = Graph(candidate.read("encoder"))
    features = np.stack([graph.dequantise(graph.run(one)) for one in PIXELS])
    error = np.linalg.norm(features - expected) / np.linalg.norm(expected)
    assert error < {"int8": 0.1, "fp16": 0.005}[candidate.spec.precision]


def test_the_written_head_gives_the_solved_probabilities(candidate, file):
    graph, model, head = Graph(candidate.read("encoder")), Model(file), candidate.head
    logits = head.outputs(np.stack([graph.dequantise(graph.run(one)) for one in PIXELS]))
    scores = np.stack([model.probabilities(one) for one in PIXELS])
    np.testing.assert_allclose(scores, scipy.special.softmax(logits, axis=1), atol=0.04)
    assert 0 < scores.min() < 1 / 256


def test_a_toxic_species_is_warned_of_while_it_is_plausible(file):
    assert [one.label for one in Model(file).identify(synthetic.draw(1, 900)).toxic_warnings] == ["neem"]


def test_the_file_warns_of_a_toxic_look_alike_that_it_was_never_taught(candidate, pool):
    others = {4: Class(4, "Gelsemium elegans", "toxic", {"vi": "Lá ngón"}), 5: Class(5, "Conium maculatum", "toxic")}
    model = Model(export.classifier(candidate, [replace(TAXA[0], look_alikes=[4]), *TAXA[1:]], pool, others))
    warning = model.identify(synthetic.draw(0, 900), locale="vi").toxic_warnings[-1]
    assert (warning.label, warning.name, warning.look_alike) == ("Gelsemium elegans", "Lá ngón", "Sả")
    assert [one["id"] for one in model.description["other_toxic_taxa"]] == [4]


def test_a_genus_is_read_from_names_whose_epithet_is_not_latin(candidate, pool):
    classes = [Class(1, "Datura innoxia"), Class(2, "Wild petunia"), Class(3, "Datura Wrightii (Sacred)")]
    described = Model(export.classifier(candidate, classes, pool, {4: Class(4, "Datura metel", "toxic")})).description
    assert [one.get("genus") for one in described["taxa"] + described["other_toxic_taxa"]] == [
        "Datura",
        None,
        "Datura",
        "Datura",
    ]


def test_write_head_replaces_and_grows_a_head(candidate):
    encoder, head = candidate.read("encoder"), candidate.head
    smaller = replace(head, weight=head.weight[:2], bias=head.bias[:2])
    assert Graph(write_head(encoder, smaller)).outputs == 2
    assert write_head(write_head(encoder, smaller), head) == write_head(encoder, head)


def test_equalising_changes_no_output_but_evens_out_the_channels(tiny):
    encoder = network.pretrained(Spec(tiny["backbone"], 32), tiny["backbone_weights"]).eval()
    with torch.no_grad():
        for part in (encoder.backbone.conv1[1].weight, encoder.backbone.conv1[1].bias):
            part[0] *= 200
        encoder.backbone.conv1[3].weight[:, 0] /= 200
        expected = encoder(torch.tensor(PIXELS)).numpy()
    plain = convert._convert(encoder, 32)
    even = equalise(plain, list(PIXELS))
    run = Interpreter(model_content=even).get_signature_runner()
    (found,) = run(image=PIXELS[:1].astype(np.float32)).values()
    np.testing.assert_allclose(found, expected[:1], atol=1e-3)

    def int8_error(content):
        graph = Graph(convert._int8(content, list(PIXELS), 1))
        return np.linalg.norm(np.stack([graph.dequantise(graph.run(one)) for one in PIXELS]) - expected)

    assert int8_error(even) < int8_error(plain) / 2


@pytest.mark.parametrize(("outlier", "input_type"), [(1, np.uint8), (1e4, np.float32)])
def test_only_an_encoder_that_int8_ruins_goes_out_in_fp16(tiny, pool, outlier, input_type):
    spec = Spec(tiny["backbone"], 32)
    encoder = network.pretrained(spec, tiny["backbone_weights"])
    # One large constant feature leaves the others no steps of the output's grid.
    encoder.backbone.layer4[-1].bn2.bias.data[0] = outlier
    content = convert.export_encoder(encoder, spec, pool).read("encoder")
    assert Interpreter(model_content=content).get_input_details()[0]["dtype"] == input_type


@pytest.mark.parametrize(("noise", "ruined"), [(0.2, False), (1.1, True)])
def test_ruined_features_show_even_on_a_few_photos(noise, ruined):
    exact, error = np.random.default_rng(0).normal(size=(2, 6, 64))
    assert int8_check.is_ruined(exact + noise * error, exact, np.arange(6) % 2) == ruined


def test_a_convolution_too_large_for_the_quantizer_goes_out_in_fp16(tiny, pool):
    encoder = network.pretrained(spec := Spec(tiny["backbone"], 32), tiny["backbone_weights"])
    encoder.backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 2800, 32), torch.nn.Flatten())
    content = convert.export_encoder(encoder, spec, pool).read("encoder")
    assert Interpreter(model_content=content).get_input_details()[0]["dtype"] == np.float32
    with pytest.raises(Invalid, match="precision=auto"):
        convert.export_encoder(encoder, replace(spec, precision="int8"), pool)


def test_the_self_test_passes_on_other_kernels_and_fails_on_wrong_numbers(file):
    model = Model(file)
    model._interpreter = Interpreter(model_content=file, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    model._interpreter.allocate_tensors()
    model.self_test()
    with pytest.raises(ModelError, match="self-test"):
        Miscalculating(file).self_test()


MEDIAPIPE = """
import json, sys, numpy as np, mediapipe as mp
from mediapipe.tasks.python import BaseOptions, vision
options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=sys.argv[1]), display_names_locale="en")
with vision.ImageClassifier.create_from_options(options) as classifier:
    found = [classifier.classify(mp.Image(mp.ImageFormat.SRGB, one)).classifications[0] for one in np.load(sys.argv[2])]
print(json.dumps([{one.category_name: [one.score, one.display_name] for one in each.categories} for each in found]))
"""


def test_mediapipe_loads_the_artifact_and_agrees_with_the_device_library(file, tmp_path):
    (tmp_path / "model.tflite").write_bytes(file)
    np.save(tmp_path / "pixels.npy", PIXELS)
    # MediaPipe reports its use to its maker, so it runs with no network.
    offline = [binary("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*offline, "true"]).returncode:
        unavailable("this system lets no process leave the network")
    command = [*offline, sys.executable, "-c", MEDIAPIPE, tmp_path / "model.tflite", tmp_path / "pixels.npy"]
    theirs, model = json.loads(subprocess.run(command, capture_output=True, check=True).stdout), Model(file)
    scores = [[each[label][0] for label in model.labels] for each in theirs]
    np.testing.assert_allclose(scores, [model.probabilities(one) for one in PIXELS], atol=0.02)
    assert [theirs[0][label][1] for label in model.labels] == ["lemongrass", "neem", "mint"]


TENSORFLOW = """
import json, sys, numpy as np, tensorflow as tf
interpreter = tf.lite.Interpreter(sys.argv[1])
run = interpreter.get_signature_runner()
pixels = np.load(sys.argv[2])
if run.get_input_details()["image"]["dtype"] == np.float32:
    pixels = (pixels.astype(np.float32) - 127.5) / 127.5
print(json.dumps([run(image=one[None])["probabilities"][0].tolist() for one in pixels]))
"""


def test_tensorflows_own_interpreter_runs_the_artifact(file, tmp_path):
    (tmp_path / "model.tflite").write_bytes(file)
    np.save(tmp_path / "pixels.npy", PIXELS)
    # In a process of its own: TensorFlow and torchvision crash when they share one.
    command = [sys.executable, "-c", TENSORFLOW, tmp_path / "model.tflite", tmp_path / "pixels.npy"]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    model = Model(file)
    np.testing.assert_allclose(theirs, [model.probabilities(one) for one in PIXELS], atol=0.02)
