import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from ratoon import label_file
from ratoon.artifacts.metadata import add_metadata
from ratoon.errors import Invalid
from ratoon_edge.answers import Thresholds
from ratoon_edge.model import Model
from ratoon_edge.photo import decode
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now
from ratoon_trainer.export import foreign
from ratoon_trainer.runs import adopt
from tests.harness import ratoon, ratoon_json

LABELS = [synthetic.label(species) for species in range(8)]
# One small classifier of eight synthetic species, in four of the forms that Keras users export.
KERAS = """
import sys, numpy as np, tensorflow as tf
folder = sys.argv[1]
pixels, species = (np.load(f"{folder}/{name}.npy") for name in ("pixels", "species"))
layers, images = tf.keras.layers, pixels.astype("float32") / 255
tf.keras.utils.set_random_seed(0)
stack = [layers.Input((32, 32, 3)), layers.Conv2D(32, 3, 2, activation="relu"), layers.Conv2D(32, 1, activation="relu")]
model = tf.keras.Sequential([*stack, layers.GlobalAveragePooling2D(), layers.Dense(8)])
model.compile(tf.keras.optimizers.Adam(0.02), tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(images, species, epochs=25, verbose=0)
soft = tf.keras.Sequential([layers.Input((32, 32, 3)), model, layers.Softmax()])
planes = tf.keras.Sequential([layers.Input((3, 32, 32)), layers.Permute((2, 3, 1)), model])
forms = {"logits": (model, None), "planes": (planes, None), "uint8": (soft, tf.uint8), "int8": (soft, tf.int8)}
for name, (network, kind) in forms.items():
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if kind:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images[:64])
        converter.inference_input_type = converter.inference_output_type = kind
    open(f"{folder}/{name}.tflite", "wb").write(converter.convert())
"""


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    np.save(folder / "species.npy", np.arange(320) % 8)
    np.save(folder / "pixels.npy", [decode(synthetic.draw(n % 8, 5000 + n), 32, 32) for n in range(320)])
    subprocess.run([sys.executable, "-c", KERAS, folder], check=True, capture_output=True)
    (folder / "labels.txt").write_text("\n".join(LABELS))
    return folder


@pytest.mark.parametrize("name", ["logits", "planes", "uint8", "int8"])
def test_a_keras_model_is_adopted_and_runs_on_devices(plants, photo_folder, theirs, name):
    plants.import_folder(photo_folder)
    options = ["--labels", theirs / "labels.txt", *([] if "int8" in name else ["--normalisation", "0..1"])]
    result = ratoon_json("model", "import", "plants", theirs / f"{name}.tflite", *options)
    assert (result["version"], result["top1"] >= 0.8, result["new_labels"]) == (1, True, LABELS[4:])
    candidates = Model(plants.artifact()).identify(synthetic.draw(1, 900)).candidates
    assert candidates[0].label == LABELS[1]
    assert sum(one.score for one in candidates) == pytest.approx(1, abs=0.02)


def test_a_float_model_of_unknown_scaling_is_not_guessed_at(plants, theirs):
    command = ["model", "import", "plants", theirs / "logits.tflite", "--labels", theirs / "labels.txt"]
    assert "--normalisation" in ratoon(*command, check=False).stderr
    assert ratoon_json("taxon", "list", "plants") == []
    ratoon(*command, "--normalisation", "0..1")
    assert Model(plants.artifact()).identify(synthetic.draw(1, 900)).candidates[0].label == LABELS[1]
    assert "has a release already" in ratoon(*command, check=False).stderr


def test_real_photos_settle_the_scaling_only_where_one_is_clearly_best():
    assert adopt.clearly_best({"-1..1": 0.4, "0..1": 0.9, "0..255": 0.3}) == "0..1"
    assert adopt.clearly_best({"-1..1": 0.85, "0..1": 0.9, "0..255": 0.3}) is None


def test_the_scaling_is_read_from_metadata(theirs):
    tagged = add_metadata((theirs / "logits.tflite").read_bytes(), [], {}, [], Thresholds())
    assert foreign.declared_normalisation(tagged) == [[127.5], [127.5]]


def test_phones_keep_the_adopted_model_until_a_candidate_knows_all_its_classes(plants, tiny, photo_folder, theirs):
    plants.set(**tiny, strategy="refit", k=100, gate_tolerance=0.1)
    plants.import_folder(photo_folder)
    ratoon("model", "import", "plants", theirs / "uint8.tflite", "--labels", theirs / "labels.txt")
    for _ in range(2):
        refused = train_now(plants.stores, "plants", {})
    assert ("lacks 4 classes" in refused["reasons"][-1], plants.queue()) == (True, [])
    assert "was refused" in plants.status().warnings[0]
    for species in range(4, 8):
        plants.verify(species, range(15))
    assert train_now(plants.stores, "plants", {})["version"] == 2
    assert Model(plants.artifact()).labels == LABELS


def test_our_own_file_is_adopted_with_the_labels_inside_it(plants, artifact, tmp_path):
    (tmp_path / "model.tflite").write_bytes(artifact)
    ratoon("model", "import", "plants", tmp_path / "model.tflite")
    photo = synthetic.draw(2, 900)
    assert Model(plants.artifact()).identify(photo) == Model(artifact).identify(photo)


@pytest.mark.parametrize(
    ("kept", "labels", "cause"), [(1, 3, "4 outputs, but there are 3"), (0.5, 4, "cut off"), (0, 4, "not a")]
)
def test_a_bad_model_is_refused(plants, artifact, tmp_path, kept, labels, cause):
    (tmp_path / "model.tflite").write_bytes(artifact[: int(kept * len(artifact))])
    (tmp_path / "labels.txt").write_text("\n".join(LABELS[:labels]))
    failure = ratoon(
        "model", "import", "plants", tmp_path / "model.tflite", "--labels", tmp_path / "labels.txt", check=False
    )
    assert cause in failure.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "text", ["Sả\nmint", "\ufeffSả\r\nmint\r\n\r\n", "0 Sả\n1 mint\n", "2: mint\n1: Sa\u0309\n", " Sả \n\nmint"]
)
def test_label_files_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert label_file.read(b"", tmp_path / "labels.txt") == ["Sả", "mint"]


@pytest.mark.parametrize(("content", "cause"), [(b"mint\nMint", "on 2 lines"), ("mint".encode("utf-16"), "UTF-8")])
def test_label_files_that_cannot_be_trusted(tmp_path, content, cause):
    (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(Invalid, match=cause):
        label_file.read(b"", tmp_path / "labels.txt")


def test_a_toxic_flag_reaches_an_adopted_model_that_no_candidate_could_replace(plants, theirs):
    ratoon("model", "import", "plants", theirs / "uint8.tflite", "--labels", theirs / "labels.txt")
    plants.as_("admin").patch("taxa", json={"name": LABELS[1], "toxicity": "toxic"}).raise_for_status()
    plants.stores.clock = lambda: datetime.now(UTC) + timedelta(minutes=5)
    plants.sweep()
    assert plants.manifest()["version"] == 2
    assert Model(plants.artifact()).identify(synthetic.draw(1, 900)).toxic_warnings[0].label == LABELS[1]
