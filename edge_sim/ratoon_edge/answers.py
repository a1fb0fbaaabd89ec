"""From a model's probabilities to what a person is told: section 9 of the device specification.

An answer warns of what is toxic, and never says that anything is safe.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]
Kind = Literal["species", "genus", "family", "unsure", "unknown"]

MAX_PHOTOS = 5
RIVALS = 3
# Stands in for a probability that float32 has rounded to zero.
TINY = 1e-35


@dataclass(frozen=True)
class Thresholds:
    """A release fits the first two on its calibration photos; these hold where it has too few."""

    shortlist: float = 0.02
    unknown: float = 0.2
    confident: float = 0.8
    toxic_warning: float = 0.01


@dataclass(frozen=True)
class Taxon:
    id: int
    name: str
    toxicity: str = "unknown"
    genus: str | None = None
    family: str | None = None
    # The ids of the toxic taxa that it is taken for, which need not be classes of the model.
    resembles: Sequence[int] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    # The id of the taxon that this one has become part of, since the model was trained.
    merged_into: int | None = None

    def called(self, locale: str | None) -> str:
        return self.names.get(locale or "", self.name)


@dataclass(frozen=True)
class Candidate:
    label: str
    score: float
    # In the user's language, where the project has it.
    name: str


@dataclass(frozen=True)
class ToxicWarning:
    label: str
    name: str
    # The label of the plausible species that is taken for this one, unless this one is plausible itself.
    look_alike: str | None


@dataclass(frozen=True)
class Answer:
    kind: Kind
    # Of the species, genus or family; None for the other kinds.
    name: str | None
    candidates: list[Candidate]
    # An empty list never means that the plant is safe.
    toxic_warnings: list[ToxicWarning]


@dataclass(frozen=True)
class Count:
    count: int
    # Before it was rounded.
    estimate: float
    # Of the modalities that were given, those that the model reads.
    used: list[str]


def rounded(estimate: float) -> int:
    """Halves go up, on a device and in the gate alike."""
    return max(math.floor(estimate + 0.5), 0)


class Rules:
    """`taxa` starts with the model's classes, in their order. `leads` is what `lead` usually is for each."""

    def __init__(self, taxa: Sequence[Taxon], leads: Sequence[float], thresholds: Thresholds) -> None:
        self.taxa, self._leads, self._thresholds = taxa, leads, thresholds
        self._by_id = {taxon.id: taxon for taxon in taxa}
        self._toxic = [taxon for taxon in taxa if taxon.toxicity == "toxic"]
        self._locales = sorted({locale for taxon in taxa for locale in taxon.names})
        # For each class, the first one that is the same taxon.
        firsts: dict[int, int] = {}
        species = (taxon.merged_into or taxon.id for taxon in taxa[: len(leads)])
        self._first_alike = [firsts.setdefault(taxon_id, index) for index, taxon_id in enumerate(species)]

    def answer(self, photos: Sequence[Scores], locale: str | None = None, top: int | None = None) -> Answer:
        """From each photo's probabilities. With `top`, that many candidates are given instead of the shortlist."""
        thresholds, locale = self._thresholds, self._locale(locale or "")
        photos = [self._joined(scores) for scores in photos]
        familiarity = np.array([self.familiarity(one) for one in photos])
        # A blurred photo beside a sharp one should not dilute it.
        telling = [one for one, value in zip(photos, familiarity, strict=True) if value >= thresholds.unknown]
        scores = np.array(telling or photos, np.float64).mean(axis=0)
        order = rank(scores)
        shortlist = order[: max(1, int((scores >= thresholds.shortlist).sum()))]
        kind, name = (
            self._name(scores, order, locale) if familiarity.mean() >= thresholds.unknown else ("unknown", None)
        )
        is_plausible = np.max(photos, axis=0) >= thresholds.toxic_warning
        is_plausible[shortlist] = True
        plausible = [self.taxa[index] for index in order[is_plausible[order]]]
        plausible += [taxon for taxon in self._toxic if kind == "genus" and taxon.genus == name]
        shown = shortlist if top is None else [index for index in order if self._first_alike[index] == index][:top]
        candidates = [Candidate(self.taxa[i].name, float(scores[i]), self.taxa[i].called(locale)) for i in shown]
        return Answer(kind, name, candidates, self._warnings(plausible, locale))

    def with_warnings(self, newer: Sequence[Taxon]) -> "Rules":
        """These rules, with the warnings that a newer model's taxa add. None is taken away."""
        by_id = {taxon.id: taxon for taxon in newer}
        taxa = []
        for taxon in self.taxa:
            update = by_id.pop(taxon.id, taxon)
            toxicity = "toxic" if update.toxicity == "toxic" else taxon.toxicity
            taxa.append(replace(taxon, toxicity=toxicity, resembles=sorted({*taxon.resembles, *update.resembles})))
        untaught = [taxon for taxon in by_id.values() if taxon.toxicity == "toxic"]
        return Rules([*taxa, *untaught], self._leads, self._thresholds)

    def familiarity(self, scores: Scores) -> float:
        """About 1 for a typical photo of the best class, and near 0 where nothing stands out."""
        return float(lead(np.log(np.maximum(scores, TINY, dtype=np.float64))) / self._leads[int(scores.argmax())])

    def _joined(self, scores: Scores) -> Scores:
        """Moves the probabilities of classes that are one taxon by now to the first of them."""
        return np.bincount(self._first_alike, weights=scores, minlength=len(scores)).astype(scores.dtype)

    def _name(self, scores: Scores, order: NDArray[np.intp], locale: str | None) -> tuple[Kind, str | None]:
        best, confident = self.taxa[order[0]], self._thresholds.confident
        if scores[order[0]] >= confident:
            return "species", best.called(locale)
        classes = self.taxa[: len(scores)]
        if best.genus and scores[[one.genus == best.genus for one in classes]].sum() >= confident:
            return "genus", best.genus
        if best.family and scores[[one.family == best.family for one in classes]].sum() >= confident:
            return "family", best.family
        return "unsure", None

    def _warnings(self, plausible: Sequence[Taxon], locale: str | None) -> list[ToxicWarning]:
        causes: dict[int, str | None] = {taxon.id: None for taxon in plausible if taxon.toxicity == "toxic"}
        for taxon in plausible:
            for toxic_id in taxon.resembles:
                causes.setdefault(toxic_id, taxon.name)
        warnings: dict[str, ToxicWarning] = {}
        for toxic_id, cause in causes.items():
            toxic = self._by_id[toxic_id]
            warnings.setdefault(toxic.name, ToxicWarning(toxic.name, toxic.called(locale), cause))
        return list(warnings.values())

    def _locale(self, wanted: str) -> str | None:
        """`wanted` is one locale, or several with the preferred first, as in an Accept-Language header."""
        for choice in (one.partition(";")[0].strip().replace("_", "-").lower() for one in wanted.split(",")):
            near = [one for one in self._locales if one.partition("-")[0] == choice.partition("-")[0]]
            if near:
                return next((one for one in near if one.lower() == choice), near[0])
        return None


def lead(logits: Scores) -> Scores:
    """How far the best class is ahead of the next few, along the last axis."""
    best = -np.sort(-logits, axis=-1)[..., : RIVALS + 1]
    return np.asarray(best[..., 0] - best[..., 1:].mean(axis=-1))


def rank(scores: Scores) -> NDArray[np.intp]:
    """Class indices, best first. Ties go to the lower index, on a device and in the gate alike."""
    return np.argsort(-scores, kind="stable")
