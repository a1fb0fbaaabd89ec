"""From a trained network to the one file that devices run: convert once, write the head, add metadata."""

from collections.abc import Sequence

from ratoon.taxa import Class
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.export.head import write_head
from ratoon_trainer.export.metadata import add_metadata


def artifact(candidate: Candidate, task: str, taxa: Sequence[Class]) -> bytes:
    """`taxa` gives the class behind each output."""
    return add_metadata(write_head(candidate.read("encoder"), candidate.head), task, taxa)
