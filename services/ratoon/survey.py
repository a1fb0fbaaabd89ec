"""Looks through class folders without storing them: which photos are usable, and which are near-duplicates."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ratoon import fingerprints
from ratoon.errors import Invalid
from ratoon.importing import class_folders
from ratoon.importing.entries import Entry, Naming, Skipped
from ratoon.importing.sources import Source
from ratoon.importing.trees import Folder, shown
from ratoon.objects import sha256
from ratoon_edge.errors import PhotoError


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str
    # Which of the surveyed folders it is in.
    root: int = 0

    def read(self) -> bytes:
        return self.path.read_bytes()


@dataclass(frozen=True)
class Survey:
    # The usable files, in their order.
    hashes: dict[LabelledFile, str]
    twins: dict[LabelledFile, set[LabelledFile]]
    skipped: list[Skipped]


def survey(roots: Path | Sequence[Path], show: Callable[[str, int, int], None] = lambda *_: None) -> Survey:
    roots = [roots] if isinstance(roots, Path) else roots
    for root in (root for root in roots if not root.is_dir()):
        raise Invalid(f"{root} is not a folder; give one that holds a folder of photos for each class")
    trees = [Folder(root) for root in roots]
    for tree in trees:
        class_folders.refuse_wrapper(tree)
    names, found = [(index, name) for index, tree in enumerate(trees) for name in tree.walk()], Survey({}, {}, [])
    by_hash: dict[str, tuple[int, str]] = {}
    by_band: dict[int, list[tuple[LabelledFile, bytes]]] = defaultdict(list)
    for done, (index, name) in enumerate(names):
        show("reading the photos", done, len(names))
        if isinstance(name, Skipped):
            found.skipped.append(name)
            continue
        try:
            if (taxon := class_folders.naming(name)) is None:
                raise Invalid("it is not in a folder named for its class")
            print_ = fingerprints.fingerprint(photo := trees[index].photo(name))
            if (first := by_hash.setdefault(digest := sha256(photo), (index, name))) != (index, name):
                raise Invalid(f"it is a copy of {shown(first[1])}")
        except (PhotoError, Invalid) as error:
            found.skipped.append(Skipped(shown(name), str(error)))
            continue
        found.hashes[file := LabelledFile(roots[index] / name, taxon.name, index)] = digest
        if print_ is None:
            continue
        for band in fingerprints.bands(print_):
            for other in (other for other, theirs in by_band[band] if fingerprints.are_near(print_, theirs)):
                found.twins.setdefault(file, set()).add(other)
                found.twins.setdefault(other, set()).add(file)
            by_band[band].append((file, print_))
    if not found.hashes:
        raise Invalid(f"{roots[0]} has no class folders with photos; expected CLASS/photo.jpg under it")
    return found


def as_source(files: Sequence[LabelledFile]) -> Source:
    return Source(lambda: (Entry(shown(str(one.path)), one.read, Naming(name=one.label)) for one in files))
