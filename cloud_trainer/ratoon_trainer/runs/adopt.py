"""Makes a team's existing classifier the incumbent, so that no release can be worse than what phones have."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from ratoon import guards, jobs, nomenclature, projects, publishing, taxa, taxon_edits
from ratoon.artifacts.metadata import add_metadata
from ratoon.errors import Conflict, Invalid
from ratoon.importing import checklist
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Project, Split
from ratoon.taxa import Class
from ratoon_edge.answers import Thresholds
from ratoon_edge.errors import ModelError
from ratoon_edge.model import Model
from ratoon_trainer.classifying import thresholds
from ratoon_trainer.classifying.card import performance
from ratoon_trainer.export import foreign
from ratoon_trainer.export.foreign import NORMALISATIONS
from ratoon_trainer.pool import Photos, Progress, Sample
from ratoon_trainer.runs import card, provenance, snapshot
from ratoon_trainer.runs.snapshot import Row, Snapshot
from ratoon_trainer.scoring import Answers, ask

TRIAL_PHOTOS = 200


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        data = snapshot.take(session, claim.job_id)
    if data.settings.counts:
        raise Invalid("only a classifier can be adopted, and this project counts leaves")
    if data.incumbent:
        raise Conflict("the project has a release already; a model can only be adopted as the first")
    request, shelf, photos = data.job.request, stores.models(data.project), data.pool(stores, progress).photos
    original, labels = shelf.get(request["file"]), request["labels"]
    with stores.database.read() as session:
        classes, distinct = _provisional_classes(session, data, labels, request.get("new_taxa", False))
    normalisation = request["normalisation"] or foreign.declared_normalisation(original)
    if normalisation is None:
        normalisation = _find_normalisation(original, classes, data, photos)
    model = foreign.conform(original, normalisation, len(labels))
    own = _own_file(original)
    if own and own.counts:
        raise Invalid("only a classifier can be adopted, and this model counts leaves")
    places = {taxon.id: place for place, taxon in enumerate(classes)}
    leads = own.description["leads"] if own else [1.0] * len(classes)
    calibration = [
        Sample(row.photo, places[row.target]) for row in data.in_split(Split.CALIBRATION) if row.target in places
    ]
    fitted = thresholds.fit(model, leads, calibration, photos)
    if own and fitted == Thresholds():
        # The project has too few calibration photos to do better than those that the file was fitted on.
        fitted = Thresholds(**own.description["thresholds"])
    trial, holdout = add_metadata(model, classes, {}, leads, fitted), data.in_split(Split.HOLDOUT)
    figures = None
    if holdout:
        (answers,), truth = (
            ask([trial], photos, [row.photo for row in holdout]),
            np.array([row.target for row in holdout]),
        )
        sizes = Counter(row.target for row in data.in_split(Split.TRAIN))
        figures = performance(answers, truth, data.taxa | {taxon.id: taxon for taxon in classes}, sizes)
    top1 = figures and figures["top1"]

    now = stores.clock()
    with stores.database.write() as session:
        project = projects.find(session, data.project, lock=True)
        job = jobs.held(session, claim)
        outputs = _add_classes(session, project, labels, distinct, own, now)
        known = taxa.listed(session, project)
        artifact = add_metadata(model, [known[taxon_id] for taxon_id in outputs], known, leads, fitted)
        draft = {
            "parent": 0,
            "sha256": shelf.put(artifact),
            "size": len(artifact),
            "top1": top1,
            "best_version": None,
            "revision": data.revision,
            "classes": outputs,
            "parts": {},
            "provenance": shelf.put(provenance.encode({"adopted": request["file"], "normalisation": normalisation})),
            "card": shelf.put(card.of_release(data, artifact, figures, None)),
        }
        result = publishing.publish(stores, session, project, job, draft) | {
            "reasons": ["adopted"],
            "gate": None,
            "top1": top1,
        }
        unmatched = [taxon.name for taxon in classes if taxon.id < 0]
        return jobs.finish(job, result | {"classes": len(labels), "new_labels": unmatched}, now)


def _provisional_classes(
    session: Session, data: Snapshot, labels: Sequence[str], are_new_taxa: bool
) -> tuple[list[Class], set[str]]:
    """The taxon of each label, and the labels that are nearly a known name.

    Until the last transaction adds the missing taxa, they go by ids that no photo has.
    """
    project = projects.find(session, data.project)
    found = [taxa.named(session, project, label, by_number=False) for label in labels]
    classes = [data.taxa[taxon.id] if taxon else Class(-2 - n, labels[n]) for n, taxon in enumerate(found)]
    keys = Counter(taxon.id if taxon.id > 0 else nomenclature.key(taxon.name) for taxon in classes)
    key, times = keys.most_common(1)[0]
    if times > 1:
        name = data.taxa[key].name if isinstance(key, int) else key
        raise Invalid(f"{times} of the labels mean {name!r}; each output needs a taxon of its own")
    similar = checklist.similar_labels(session, project, labels)
    if similar and not are_new_taxa:
        pairs = "; ".join(f"{label!r} is nearly {name!r}" for label, name in sorted(similar.items())[:5])
        raise Invalid(f"{pairs}. Spell such labels as the project does, or give --new-taxa if they are other plants")
    return classes, set(similar)


def _add_classes(
    session: Session, project: Project, labels: Sequence[str], distinct: set[str], own: Model | None, now: datetime
) -> list[int]:
    """Adds the missing taxa, with all that a file of Ratoon's `own` says of them. Returns each output's taxon."""
    were_dangerous = guards.dangerous(session, project)
    classes = [taxa.resolve(session, project, label, by_number=False) for label in labels]
    for taxon in classes:
        taxon.is_distinct = taxon.is_distinct or taxon.name in distinct
    if own:
        checklist.take_from_model(session, project, classes, own.rules.taxa, now)
    taxon_edits.follow_up(session, project, were_dangerous, now)
    return [taxon.id for taxon in classes]


def _own_file(content: bytes) -> Model | None:
    """The model, if Ratoon made the file."""
    try:
        return Model(content)
    except ModelError:
        return None


def _find_normalisation(original: bytes, classes: list[Class], data: Snapshot, photos: Photos) -> str:
    """A wrong guess would cripple the model on every phone, so one has to be clearly the best on real photos."""
    ids = {taxon.id for taxon in classes}
    rows = sorted((row for row in data.rows if row.split != Split.HOLDOUT and row.target in ids), key=lambda r: r.photo)
    if len(rows := rows[:TRIAL_PHOTOS]) >= 20:
        models = [foreign.conform(original, name, len(classes)) for name in NORMALISATIONS]
        files = [add_metadata(model, classes, {}, [1.0] * len(classes), Thresholds()) for model in models]
        scores = [_top1(answers, rows) for answers in ask(files, photos, [row.photo for row in rows])]
        if best := clearly_best(dict(zip(NORMALISATIONS, scores, strict=True))):
            return best
    raise Invalid(
        "the model takes floats, and neither its metadata nor the project's photos tell how pixels are scaled;"
        f" give --normalisation {'|'.join(NORMALISATIONS)}"
    )


def clearly_best(accuracies: dict[str, float]) -> str | None:
    second, first = sorted(accuracies, key=accuracies.__getitem__)[-2:]
    return first if accuracies[first] - accuracies[second] >= 0.1 else None


def _top1(answers: Answers, rows: list[Row]) -> float:
    return float((answers.best == np.array([row.target for row in rows])).mean())
