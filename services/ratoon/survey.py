"""Looks through labelled files without storing them: which are usable, and which are near-duplicates of which."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ratoon import fingerprints
from ratoon.class_folders import LabelledFile, Skipped
from ratoon.objects import sha256
from ratoon_edge.errors import PhotoError


@dataclass(frozen=True)
class Survey:
    # The usable files, in their order.
    hashes: dict[LabelledFile, str]
    twins: dict[LabelledFile, set[LabelledFile]]
    skipped: list[Skipped]


def survey(files: Sequence[LabelledFile], skipped: Sequence[Skipped], show: Callable[[str, int, int], None]) -> Survey:
    found = Survey({}, {}, list(skipped))
    by_hash: dict[str, LabelledFile] = {}
    by_band: dict[int, list[tuple[LabelledFile, bytes]]] = defaultdict(list)
    for done, file in enumerate(files):
        show("reading the photos", done, len(files))
        try:
            photo = file.read()
            print_ = fingerprints.fingerprint(photo)
        except PhotoError as error:
            found.skipped.append(Skipped(file.where, str(error)))
            continue
        if (first := by_hash.setdefault(digest := sha256(photo), file)) is not file:
            found.skipped.append(Skipped(file.where, f"it is a copy of {first.where}"))
            continue
        found.hashes[file] = digest
        if print_ is None:
            continue
        for band in fingerprints.bands(print_):
            for other in (other for other, theirs in by_band[band] if fingerprints.are_near(print_, theirs)):
                found.twins.setdefault(file, set()).add(other)
                found.twins.setdefault(other, set()).add(file)
            by_band[band].append((file, print_))
    return found
