"""A released artifact: one .tflite file with its labels in an appended zip."""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratoon_edge.errors import ModelError
from ratoon_edge.photo import Pixels, decode
from ratoon_edge.runtime import Graph

LABELS_FILE = "labels.txt"
DESCRIPTION_FILE = "ratoon.json"
SELF_TEST_FILE = "self_test.png"
FORMAT = 1
TOP = 10


@dataclass(frozen=True)
class Candidate:
    label: str
    score: float


@dataclass(frozen=True)
class Answer:
    candidates: list[Candidate]
    # Toxic species that the plant could be. An empty list never means that it is safe.
    toxic_warnings: list[str]


class Model(Graph):
    def __init__(self, artifact: bytes, threads: int = 1) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(artifact)) as files:
                self.labels = files.read(LABELS_FILE).decode().splitlines()
                self.self_test_picture = files.read(SELF_TEST_FILE)
                self.description: dict[str, Any] = json.loads(files.read(DESCRIPTION_FILE))
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ModelError(f"the file is not a whole Ratoon model: {error}") from error
        if (found := self.description.get("format")) != FORMAT:
            raise ModelError(f"the model has format {found}, and this library reads {FORMAT}; upgrade it")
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

    def identify(self, photo: bytes, *more: bytes, top: int = TOP) -> Answer:
        """The likeliest labels, best first. Several photos of one plant are averaged."""
        each = [self.probabilities(decode(one, self.width, self.height)) for one in (photo, *more)]
        scores = np.mean(each, axis=0)
        candidates = [Candidate(self.labels[index], float(scores[index])) for index in rank(scores)[:top]]
        return Answer(candidates, self.toxic_warnings(scores))

    def toxic_warnings(self, scores: NDArray[np.float32]) -> list[str]:
        plausible = np.flatnonzero(scores >= self.description["thresholds"]["toxic_warning"])
        return [self.labels[index] for index in plausible if self.description["taxa"][index]["toxicity"] == "toxic"]


def rank(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """Class indices, best first. Ties go to the lower index, on a device and in the gate alike."""
    return np.argsort(-scores, kind="stable")
