"""The record of which observations, settings and code made a release: gzipped JSON."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version

from ratoon_trainer.candidate import Candidate, unpack_samples
from ratoon_trainer.runs.snapshot import Snapshot

PACKAGES = ("ratoon", "torch", "timm", "litert-torch", "ai-edge-quantizer", "ai-edge-litert", "numpy", "pillow")


def of_run(data: Snapshot, candidate: Candidate) -> bytes:
    adapted_on = unpack_samples(candidate.arrays("adapted_on")) if "adapted_on" in candidate.parts else []
    target = "count" if data.settings.counts else "taxon"
    return encode(
        {
            "settings": data.settings.model_dump(),
            "network": asdict(candidate.spec),
            "parent": data.incumbent.version if data.incumbent else None,
            "classes": [asdict(data.taxa[taxon]) for taxon in data.classes],
            "observations": [
                {"id": row.public_id, target: row.target, "split": row.split, "new": data.is_fresh(row)}
                for row in data.rows
            ],
            "backbone_adapted_on": [sample.photo for sample in adapted_on],
        }
    )


def labels(record: bytes) -> dict[str, int]:
    """The taxon that each of a classifier's observations had, by public id. An adopted model has none."""
    return {entry["id"]: entry["taxon"] for entry in json.loads(gzip.decompress(record)).get("observations", [])}


def encode(record: Mapping[str, object]) -> bytes:
    code = {package: version(package) for package in PACKAGES}
    return gzip.compress(json.dumps({"code": code, **record}).encode(), compresslevel=1, mtime=0)
