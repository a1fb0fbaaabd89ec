"""A released artifact: one .tflite file with its labels in an appended zip."""

import io
import json
import zipfile
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ratoon_edge.answers import MAX_PHOTOS, Answer, Rules, Taxon, Thresholds
from ratoon_edge.errors import ModelError, PhotoError
from ratoon_edge.photo import Pixels, decode
from ratoon_edge.runtime import Graph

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
                self.rules = _rules(self.description, files)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ModelError(f"the file is not a whole Ratoon model: {error}") from error
        super().__init__(artifact, threads)
        if self.outputs != len(self.labels):
            raise ModelError(f"the model has {self.outputs} outputs but {len(self.labels)} labels")

    def probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        return self.dequantise(self.run(pixels))

    def self_test(self) -> None:
        """Raises unless this hardware gets about the scores from the artifact's own picture that the server did."""
        test = self.description["self_test"]
        found = self.probabilities(decode(self.self_test_picture, self.width, self.height))[test["indices"]]
        ours, theirs = found + test["slack"], np.array(test["scores"]) + test["slack"]
        if not np.all((ours <= test["factor"] * theirs) & (theirs <= test["factor"] * ours)):
            raise ModelError("the self-test gave other scores than on the server")

    def identify(self, photo: bytes, *more: bytes, locale: str | None = None, top: int | None = None) -> Answer:
        """From one to five photos of one plant. With `top`, that many candidates are given instead of the shortlist."""
        if len(more) >= MAX_PHOTOS:
            raise PhotoError(f"{1 + len(more)} photos were given; give at most {MAX_PHOTOS} of one plant")
        each = [self.probabilities(decode(one, self.width, self.height)) for one in (photo, *more)]
        return self.rules.answer(each, locale, top)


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
