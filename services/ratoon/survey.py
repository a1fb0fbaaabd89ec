"""Looks through class folders or tables of counts without storing them: what is usable, and what is alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ratoon import fingerprints
from ratoon.errors import Invalid
from ratoon.importing import class_folders, sources
from ratoon.importing.entries import Details, Entry, Naming, Skipped
from ratoon.importing.sources import Reading, Source
from ratoon.importing.trees import File, Folder, shown
from ratoon.objects import sha256
from ratoon_edge import media
from ratoon_edge.errors import PhotoError


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    # For a counted photo, its domain.
    label: str
    # Which of the surveyed folders it is in.
    root: int = 0
    count: int | None = None
    plant: str | None = None
    modalities: tuple[tuple[str, Path], ...] = ()

    def parts(self) -> dict[str, bytes]:
        return {role: path.read_bytes() for role, path in ((media.IMAGE, self.path), *self.modalities)}

    def read(self) -> bytes:
        return media.pack(**self.parts())

    def entry(self) -> Entry:
        where, read = shown(str(self.path)), {role: path.read_bytes for role, path in self.modalities}
        if self.count is None:
            return Entry(where, self.path.read_bytes, Naming(name=self.label))
        return Entry(
            where, self.path.read_bytes, None, Details(count=self.count, group=self.plant, domain=self.label), read
        )


@dataclass(frozen=True)
class Survey:
    # The usable files, in their order.
    hashes: dict[LabelledFile, str]
    twins: dict[LabelledFile, set[LabelledFile]]
    skipped: list[Skipped]

    def plants(self) -> list[list[LabelledFile]]:
        """The files that a plant's id, or their likeness, ties together."""
        by_id = defaultdict(list)
        for file in self.hashes:
            by_id[file.plant or file.path].append(file)
        unseen, plants = dict.fromkeys(self.hashes, True), []
        for first in (file for file in self.hashes if unseen.pop(file, False)):
            plants.append(plant := [first])
            for file in plant:
                linked = (*by_id.pop(file.plant or file.path, []), *self.twins.get(file, ()))
                plant += [other for other in linked if unseen.pop(other, False)]
        return [sorted(plant, key=self.hashes.__getitem__) for plant in plants]


def survey(
    roots: Path | Sequence[Path], show: Callable[[str, int, int], None] = lambda *_: None, counts: bool = False
) -> Survey:
    roots = [roots] if isinstance(roots, Path) else roots
    listed = [one for index, root in enumerate(roots) for one in (_counted if counts else _classed)(root, index)]
    found, by_hash = Survey({}, {}, []), dict[str, str]()
    by_band: dict[int, list[tuple[LabelledFile, bytes]]] = defaultdict(list)
    for done, one in enumerate(listed):
        show("reading the photos", done, len(listed))
        if isinstance(one, Skipped):
            found.skipped.append(one)
            continue
        entry, file = one
        try:
            assert callable(entry.photo)
            print_ = fingerprints.fingerprint(photo := entry.photo())
            media.check_alignment(media.unpack(packed := entry.packed(photo)))
            if (digest := sha256(packed)) in by_hash:
                raise Invalid(f"it is a copy of {by_hash[digest]}")
        except (PhotoError, Invalid) as error:
            found.skipped.append(Skipped(entry.where, str(error)))
            continue
        found.hashes[file], by_hash[digest] = digest, entry.where
        if print_ is None:
            continue
        for band in fingerprints.bands(print_):
            for other in (other for other, theirs in by_band[band] if fingerprints.are_near(print_, theirs)):
                found.twins.setdefault(file, set()).add(other)
                found.twins.setdefault(other, set()).add(file)
            by_band[band].append((file, print_))
    if not found.hashes:
        expected = (
            f"no usable row, as in {found.skipped[0]}" if counts and found.skipped else "no row" if counts else ""
        )
        raise Invalid(f"{roots[0]} has {expected or 'no class folders with photos; expected CLASS/photo.jpg under it'}")
    return found


def holds_counts(root: Path) -> bool:
    return root.is_file() or (root.is_dir() and sources.holds_counts(Folder(root)))


def as_source(files: Sequence[LabelledFile]) -> Source:
    return Source(lambda: (file.entry() for file in files))


def _classed(root: Path, index: int) -> Iterator[tuple[Entry, LabelledFile] | Skipped]:
    if not root.is_dir():
        raise Invalid(f"{root} is not a folder; give one that holds a folder of photos for each class")
    class_folders.refuse_wrapper(tree := Folder(root))
    for item in class_folders.read(tree):
        if isinstance(item, Skipped):
            yield item
        elif item.taxon:
            yield item, LabelledFile(_path(root, item.photo), item.taxon.name, index)
        else:
            yield Skipped(item.where, "it is not in a folder named for its class")


def _counted(root: Path, index: int) -> Iterator[tuple[Entry, LabelledFile] | Skipped]:
    if root.suffix.lower() == ".zip":
        raise Invalid(f"{root} is a zip; unpack it, and give its folder")
    folder = root if root.is_dir() else root.parent
    with sources.opened(root, Reading(counts=True)) as source:
        for item in source.items():
            if isinstance(item, Entry) and item.details.count is not None and callable(item.photo):
                said, others = item.details, tuple((role, _path(folder, one)) for role, one in item.modalities.items())
                domain = said.domain or folder.resolve().name
                yield item, LabelledFile(_path(folder, item.photo), domain, index, said.count, said.group, others)
            else:
                yield item if isinstance(item, Skipped) else Skipped(item.where, "it needs a count, and a local file")


def _path(root: Path, read: object) -> Path:
    assert isinstance(read, File)
    return root / read.name
