"""TFLite metadata, as MediaPipe reads it: a flatbuffer inside the model, and an uncompressed zip after it."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import flatbuffers
import numpy as np

from ratoon.artifacts import self_test
from ratoon.artifacts.description import Description, describe
from ratoon.artifacts.flatbuffer import Editor, Type
from ratoon.taxa import Class
from ratoon_edge.answers import Thresholds
from ratoon_edge.model import DESCRIPTION_FILE, FORMAT, LABELS_FILE, SELF_TEST_FILE, description_of, names_file
from ratoon_edge.runtime import FLOAT_CENTRE

ENTRY = b"TFLITE_METADATA"
# A table maps field numbers, from TFLite's metadata_schema.fbs, to values. Every int is a one-byte enum.
Table = dict[int, Any]
# Each output's name, by locale; None has the labels themselves.
Labels = dict[str | None, list[str]]
FEATURE_PROPERTIES, IMAGE_PROPERTIES = 1, 2
NORMALIZATION_OPTIONS = 1
RGB = 1
DESCRIPTIONS, TENSOR_AXIS_LABELS = 1, 2


def add_metadata(
    content: bytes, taxa: Sequence[Class], others: Mapping[int, Class], leads: Sequence[float], thresholds: Thresholds
) -> bytes:
    """Makes a classifier's graph a whole model file. `taxa` are the classes, and `others` has the project's taxa."""
    return _classifier(content, describe(taxa, others), leads, asdict(thresholds), self_test.of_classifier(content))


def with_description(artifact: bytes, described: Description) -> bytes:
    """The same classifier, with other names and warnings. Its weights, thresholds and self-test stay as they are."""
    stored = description_of(artifact)
    with zipfile.ZipFile(io.BytesIO(artifact)) as files:
        test = files.read(SELF_TEST_FILE), stored["self_test"]
    return _classifier(artifact, described, stored["leads"], stored["thresholds"], test)


def add_count_metadata(content: bytes) -> bytes:
    return _packaged(content, "count", {"task": "count"}, {None: ["count"]}, self_test.of_counter(content))


def _classifier(
    content: bytes,
    described: Description,
    leads: Sequence[float],
    thresholds: Mapping[str, float],
    test: tuple[bytes, Mapping[str, object]],
) -> bytes:
    fields = {
        "task": "classify",
        "taxa": described.taxa,
        "other_toxic_taxa": described.other_toxic_taxa,
        "locales": list(described.names),
        "leads": list(leads),
        "thresholds": thresholds,
    }
    labels: Labels = {None: described.labels}
    labels |= described.names.items()
    return _packaged(content, "probabilities", fields, labels, test)


def _packaged(
    content: bytes,
    output: str,
    described: Mapping[str, object],
    labels: Labels,
    test: tuple[bytes, Mapping[str, object]],
) -> bytes:
    editor = Editor(content)
    image, *planes = (editor.graph.tensors[index] for index in editor.graph.inputs)
    mean, std = (FLOAT_CENTRE, FLOAT_CENTRE) if image.type == Type.FLOAT32 else (0.0, 1.0)
    roles = [plane.name.decode() for plane in planes]
    table = _model_metadata(mean, std, roles, output, [locale for locale in labels if locale])
    editor.set_metadata(ENTRY, _pack(table))
    shape, dtype = [int(side) for side in image.shape], "float32" if image.type == Type.FLOAT32 else "uint8"
    inputs = [{"name": "image", "shape": shape, "dtype": dtype, "mean": mean, "std": std, "resize": "stretch"}]
    inputs += [{"name": role, "shape": [*shape[:3], 1], "dtype": "float32", "resize": "stretch"} for role in roles]
    description = {"format": FORMAT, "inputs": inputs, **described, "self_test": test[1]}
    contents: dict[str, str | bytes] = {
        names_file(locale) if locale else LABELS_FILE: "".join(f"{name}\n" for name in names)
        for locale, names in labels.items()
    }
    contents[SELF_TEST_FILE] = test[0]
    contents[DESCRIPTION_FILE] = json.dumps(description, ensure_ascii=False, separators=(",", ":"))
    file = io.BytesIO(editor.content())
    with zipfile.ZipFile(file, "a") as files:
        for name, data in contents.items():
            # ZipInfo's fixed date keeps the bytes repeatable.
            files.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def _model_metadata(mean: float, std: float, modalities: list[str], output: str, locales: list[str]) -> Table:
    def associated_file(name: str, kind: int) -> Table:
        return {0: name, 2: kind}

    def tensor(name: str, kind: int, properties: Table, units: list[Table], files: list[Table]) -> Table:
        return {0: name, 3: {0: kind, 1: properties}, 4: units, 6: files}

    normalise = {0: NORMALIZATION_OPTIONS, 1: {0: np.array([mean], np.float32), 1: np.array([std], np.float32)}}
    image = tensor("image", IMAGE_PROPERTIES, {0: RGB}, [normalise], [])
    labels = [associated_file(LABELS_FILE, TENSOR_AXIS_LABELS)]
    labels += [associated_file(names_file(locale), TENSOR_AXIS_LABELS) | {3: locale} for locale in locales]
    planes = [tensor(role, FEATURE_PROPERTIES, {}, [], []) for role in modalities]
    subgraph = {2: [image, *planes], 3: [tensor(output, FEATURE_PROPERTIES, {}, [], labels)]}
    return {0: "Ratoon model", 3: [subgraph], 6: [associated_file(DESCRIPTION_FILE, DESCRIPTIONS)], 7: "1.0.0"}


def _pack(root: Table) -> bytes:
    builder = flatbuffers.Builder()

    def write(value: Any) -> Any:
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [write(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        offsets = {number: write(field) for number, field in value.items() if not isinstance(field, int)}
        builder.StartObject(max(value, default=-1) + 1)
        for number, field in value.items():
            if number in offsets:
                builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
            else:
                builder.PrependUint8Slot(number, field, 0)
        return builder.EndObject()

    builder.Finish(write(root), file_identifier=b"M001")
    return bytes(builder.Output())
