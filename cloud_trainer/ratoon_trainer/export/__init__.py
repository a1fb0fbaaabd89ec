"""From a trained network to the one file that devices run: convert once, write the head, add metadata."""

from collections.abc import Mapping, Sequence

from ratoon.artifacts.metadata import add_count_metadata, add_metadata
from ratoon.taxa import Class
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.classifying import thresholds
from ratoon_trainer.export.head import write_count_head, write_head
from ratoon_trainer.pool import Pool


def counter(candidate: Candidate) -> bytes:
    return add_count_metadata(write_count_head(candidate.read("encoder"), candidate.head))


def classifier(
    candidate: Candidate, classes: Sequence[Class], pool: Pool, taxa: Mapping[int, Class] | None = None
) -> bytes:
    """`classes` has the taxon behind each output, and `taxa` any others that those resemble."""
    head = candidate.head
    model = write_head(candidate.read("encoder"), head)
    leads = [round(lead, 1) for lead in head.leads.tolist()] or [1.0] * len(classes)
    fitted = thresholds.fit(model, leads, pool.scaling(len(pool.calibration)), pool.photos)
    return add_metadata(model, classes, taxa or {}, leads, fitted)
