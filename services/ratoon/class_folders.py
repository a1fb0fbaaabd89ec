"""Reads a folder that holds one folder of photos for each class."""

import mimetypes
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ratoon.errors import Invalid, explain
from ratoon.text import Name
from ratoon_edge.errors import PhotoError
from ratoon_edge.photo import check_size

# What operating systems and archivers leave beside people's files, with anything whose name starts with a dot.
CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})
# A data set's own division; Ratoon makes its own, and must not take these for classes.
PARTS = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})

_name: TypeAdapter[str] = TypeAdapter(Name)


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str
    where: str

    def read(self) -> bytes:
        try:
            check_size(self.path.stat().st_size)
            return self.path.read_bytes()
        except OSError as error:
            raise PhotoError(f"the file cannot be read: {error.strerror}") from error


@dataclass(frozen=True)
class Skipped:
    where: str
    reason: str


def scan(root: Path) -> tuple[list[LabelledFile], list[Skipped]]:
    """Every file under a class's folder, at any depth, in a stable order."""
    if not root.is_dir():
        raise Invalid(f"{root} is not a folder; give one that holds a folder of photos for each class")
    files, skipped = [], []
    for found in _walk(root, root, frozenset()):
        if isinstance(found, Skipped):
            skipped.append(found)
            continue
        folders, where = _folders(root, found), _where(root, found)
        try:
            if folders and (label := _name.validate_python(folders[0])):
                files.append(LabelledFile(found, label, where))
            else:
                skipped.append(Skipped(where, "it is not in a folder named for its class"))
        except ValidationError as error:
            skipped.append(Skipped(where, f"its folder's name cannot be a label: {explain(error)}"))
    if not files:
        raise Invalid(f"{root} has no class folders with files; expected CLASS/photo.jpg under it")
    _refuse_wrapper(root, files)
    return files, skipped


def _folders(root: Path, file: Path) -> tuple[str, ...]:
    folders = file.relative_to(root).parent.parts
    return folders[1:] if folders and folders[0].lower() in PARTS else folders


def _refuse_wrapper(root: Path, files: list[LabelledFile]) -> None:
    """An unzipped data set often sits some folders deeper, and would all be verified as one class."""
    photos = [file for file in files if (mimetypes.guess_type(file.path.name)[0] or "image").startswith("image")]
    places = {_folders(root, file.path) for file in photos}
    if len({file.label for file in photos}) == 1 and len({place for place in places if len(place) > 1}) > 1:
        raise Invalid(
            f"every photo in {root} is under {photos[0].label!r}, in several folders. If those are the classes,"
            " import the folder that holds them; if it is one class, move its photos up into it"
        )


def _walk(root: Path, folder: Path, above: frozenset[Path]) -> Iterator[Path | Skipped]:
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        yield Skipped(_where(root, folder), f"the folder cannot be read: {error.strerror}")
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(root, entry, above | {real})
        else:
            yield entry if entry.is_file() else Skipped(_where(root, entry), "it is not a regular file")


def _where(root: Path, path: Path) -> str:
    return path.relative_to(root).as_posix().encode(errors="backslashreplace").decode()
