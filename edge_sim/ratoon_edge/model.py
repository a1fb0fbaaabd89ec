"""A released artifact: one .tflite file with its labels in an appended zip."""

import io
import json
import zipfile
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ratoon_edge import media
from ratoon_edge.answers import MAX_PHOTOS, Answer, Count, Rules, Taxon, Thresholds, rounded
from ratoon_edge.errors import ModelError, PhotoError
from ratoon_edge.media import Frame
from ratoon_edge.photo import Pixels, decode
from ratoon_edge.runtime import FLOAT_CENTRE, Graph

LABELS_FILE = "labels.txt"
DESCRIPTION_FILE = "ratoon.json"
SELF_TEST_FILE = "self_test.png"
FORMAT = 1

T = TypeVar("T")


class Model(Graph):
    def __init__(self, artifact: bytes, threads: int = 1) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(artifact)) as files:
                self.labels = files.read(LABELS_FILE).decode().splitlines()
                self.self_test_picture = files.read(SELF_TEST_FILE)
                self.description: dict[str, Any] = json.loads(files.read(DESCRIPTION_FILE))
                if (found := self.description.get("format")) != FORMAT:
                    raise ModelError(f"the model has format {found}, and this library reads {FORMAT}; upgrade it")
                self.counts = self.description["task"] == "count"
                self.rules = Rules([], [], Thresholds()) if self.counts else _rules(self.description, files)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ModelError(f"the file is not a whole Ratoon model: {error}") from error
        super().__init__(artifact, threads)
        if self.outputs != len(self.labels):
            raise ModelError(f"the model has {self.outputs} outputs but {len(self.labels)} labels")

    def probabilities(self, frame: Frame) -> NDArray[np.float32]:
        """Or the one estimate, from a model that counts."""
        return self.dequantise(self.run(frame))

    def self_test(self) -> None:
        """Raises unless this hardware gets about the scores from the artifact's own picture that the server did."""
        test = self.description["self_test"]
        pixels = decode(self.self_test_picture, self.width, self.height)
        found = self.probabilities(drawn_frame(pixels, self))[test["indices"]]
        ours, theirs = found + test["slack"], np.array(test["scores"]) + test["slack"]
        if not np.all((ours <= test["factor"] * theirs) & (theirs <= test["factor"] * ours)):
            raise ModelError("the self-test gave other scores than on the server")

    def identify(self, photo: bytes, *more: bytes, locale: str | None = None, top: int | None = None) -> Answer:
        """From one to five photos of one plant. With `top`, that many candidates are given instead of the shortlist."""
        if self.counts:
            raise ModelError("this model counts leaves; call count()")
        return self.rules.answer(self._outputs([photo, *more]), locale, top)

    def count(self, photo: bytes, *more: bytes) -> Count:
        """From one to five views of one plant, each a photo or what `media.pack` makes of one and its measurements."""
        if not self.counts:
            raise ModelError("this model names plants; call identify()")
        estimate = float(np.mean(self._outputs([photo, *more])))
        given = {role for view in (photo, *more) for role in media.unpack(view)}
        return Count(rounded(estimate), estimate, [role for role in self.modalities if role in given])

    def _outputs(self, photos: list[bytes]) -> list[NDArray[np.float32]]:
        if len(photos) > MAX_PHOTOS:
            raise PhotoError(f"{len(photos)} photos were given; give at most {MAX_PHOTOS} of one plant")
        return [self.probabilities(self.frame(photo)) for photo in photos]


def drawn_frame(pixels: Pixels, graph: Graph) -> Frame:
    """The self-test's input, in which the picture's red and green also stand for the modalities."""
    planes = pixels[..., : len(graph.modalities)].astype(np.float32) / FLOAT_CENTRE - 1
    return np.dstack([pixels, planes]) if graph.modalities else pixels


def description_of(artifact: bytes) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(artifact)) as files:
        return dict(json.loads(files.read(DESCRIPTION_FILE)))


def taxa_of(artifact: bytes) -> Sequence[Taxon]:
    """The taxa that a file describes, read without loading its graph. A model that counts has none."""
    description = description_of(artifact)
    with zipfile.ZipFile(io.BytesIO(artifact)) as files:
        return _rules(description, files).taxa if "taxa" in description else []


def names_file(locale: str) -> str:
    return f"labels_{locale}.txt"


def _rules(description: dict[str, Any], files: zipfile.ZipFile) -> Rules:
    names = {locale: files.read(names_file(locale)).decode().splitlines() for locale in description["locales"]}
    taxa = [
        _known(Taxon, taxon | {"names": {locale: lines[index] for locale, lines in names.items()}})
        for index, taxon in enumerate(description["taxa"])
    ]
    taxa += [_known(Taxon, taxon) for taxon in description["other_toxic_taxa"]]
    return Rules(taxa, description["leads"], _known(Thresholds, description["thresholds"]))


def _known(kind: type[T], values: dict[str, Any]) -> T:
    """Without the fields that a later server may add, which must not stop an installed app from updating."""
    return kind(**{name: value for name, value in values.items() if name in kind.__annotations__})
