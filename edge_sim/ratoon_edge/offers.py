"""Which release a device should run, and the cheapest way to it: pure functions of a verified manifest."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class File:
    url: str
    sha256: str
    size: int


@dataclass(frozen=True)
class Patch(File):
    from_version: int
    to_version: int


@dataclass(frozen=True)
class Offer:
    version: int
    artifact: File
    patches: list[Patch]
    # Until then, patches are on their way, and a device that has a model should wait for them.
    patches_due: datetime | None
    # Whether to fetch it whatever the cellular budget says.
    is_urgent: bool = False
    # Whether its weights have failed on this device, under this version or another.
    has_failed: bool = False


def bucket(salt: str, device_id: str) -> int:
    """From 0 to 99. The salt changes with each release, so the same devices do not always go first."""
    return int.from_bytes(hashlib.sha256(f"{salt}:{device_id}".encode()).digest()[:4]) % 100


def choose(
    manifest: dict[str, Any], device_id: str, canary: bool, running: int, failed: Collection[int]
) -> Offer | None:
    """None while the project has no model."""
    chosen = manifest
    rollout = manifest.get("rollout")
    if rollout and not any(_has_weights(rollout, version) for version in failed):
        is_reached = canary or bucket(rollout["salt"], device_id) < rollout["percent"]
        if _has_weights(rollout, running) or (is_reached and not rollout["paused"]):
            chosen = rollout
    if chosen["artifact"] is None:
        return None
    patches = [Patch(*_file(one), one["from_version"], one["to_version"]) for one in chosen["patches"]]
    due = datetime.fromisoformat(chosen["patches_due"]) if "patches_due" in chosen else None
    # A first model, a rollback and a warning are worth any cost, and new names cost next to nothing.
    is_routine = 0 < running < chosen["version"] and not _is_among(running, chosen.get("urgent_for", []))
    is_urgent = not is_routine or _has_weights(chosen, running)
    has_failed = any(_has_weights(chosen, version) for version in failed)
    return Offer(chosen["version"], File(*_file(chosen["artifact"])), patches, due, is_urgent, has_failed)


def _has_weights(offer: dict[str, Any], version: int) -> bool:
    """Whether that version is the one offered, or differs from it only in its names and warnings."""
    return version == offer["version"] or _is_among(version, offer.get("same_weights", []))


def _is_among(version: int, ranges: list[list[int]]) -> bool:
    return any(first <= version <= last for first, last in ranges)


def cheapest_chain(offer: Offer, held: Collection[int]) -> list[Patch]:
    """Patches that lead from a version that the device holds to the offer; none if the whole file is no larger."""
    chains: dict[int, list[Patch]] = {version: [] for version in held}
    for patch in sorted(offer.patches, key=lambda one: one.to_version):
        if patch.from_version in chains:
            chain = [*chains[patch.from_version], patch]
            chains[patch.to_version] = min(chains.get(patch.to_version, chain), chain, key=size_of)
    best = chains.get(offer.version, [])
    return best if size_of(best) < offer.artifact.size else []


def size_of(files: Collection[File]) -> int:
    return sum(file.size for file in files)


def _file(entry: dict[str, Any]) -> tuple[str, str, int]:
    # The hash becomes part of a file name, so it has to be hexadecimal.
    return entry["url"], bytes.fromhex(entry["sha256"]).hex(), entry["size"]
