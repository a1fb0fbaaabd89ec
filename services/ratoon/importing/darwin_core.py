"""Reads a Darwin Core Archive: occurrences with their photos, or a checklist of taxa."""

import csv
import posixpath
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dwca.descriptors import ArchiveDescriptor, shorten_term
from dwca.exceptions import InvalidArchive
from dwca.files import CSVDataFile
from dwca.read import DwCAReader

from ratoon.errors import Invalid
from ratoon.importing import columns
from ratoon.importing.entries import Skipped
from ratoon.importing.tables import Row
from ratoon.importing.trees import Tree

DESCRIPTOR = "meta.xml"
MEDIA = ("Multimedia", "Image")
MAX_DESCRIPTOR_BYTES, MAX_TABLE_BYTES = 2**22, 2**34


class Archive:
    def __init__(self, reader: DwCAReader, chosen: Mapping[str, str]) -> None:
        self._core = _Rows(reader.core_file, chosen)
        self._media = [_Rows(file, {"file": "identifier"}) for file in reader.extension_files]
        self._is_checklist = shorten_term(reader.core_file.file_descriptor.type) == "Taxon"
        self.ignored: list[str] = []
        self.titles = self._core.titles | {field: title for one in self._media for field, title in one.titles.items()}

    def __iter__(self) -> Iterator[Row | Skipped]:
        # The reader's own join misses an id that has a space beside it.
        photos: dict[str, list[tuple[_Rows, int]]] = defaultdict(list)
        for media in self._media:
            for position, (key, _) in enumerate(media):
                photos[key].append((media, position))
        # A checklist's synonym points at its accepted name by id.
        listed = list(self._core) if self._is_checklist else []
        names = {key: row.cells.get("scientific_name", "") for key, row in listed if isinstance(row, Row)}
        for key, row in self._core:
            if isinstance(row, Skipped):
                yield row
                continue
            own = [media.at(position) for media, position in photos.pop(key, [])]
            # The licence of a record is not that of its photos.
            shared = {"group": key, **row.cells, "licence": ""}
            if "state" not in shared and not shared["group"]:
                shared["group"] = key
            urls = shared.pop("file", "").split("|")
            if self._is_checklist:
                accepted = shared.get("accepted_name") or names.get(shared.get("accepted_id", ""), "")
                yield Row(row.where, shared | {"accepted_name": accepted})
            for one in own or [Row(row.where, {"file": url}) for url in urls if not self._is_checklist]:
                yield one if isinstance(one, Skipped) else Row(one.where, shared | {"file": ""} | _of_photo(one))
        for key, orphans in photos.items():
            yield from (Skipped(media.where(at), f"no record has the id {key!r}") for media, at in orphans)


def _of_photo(row: Row) -> dict[str, str]:
    return {field: row.cells[field] for field in ("file", "licence", "creator", "source") if row.cells.get(field)}


class _Rows:
    def __init__(self, file: CSVDataFile, chosen: Mapping[str, str]) -> None:
        self._file, self._descriptor = file, file.file_descriptor
        terms = [field["term"] for field in self._descriptor.fields]
        header = [shorten_term(term) for term in terms]
        # Audubon Core's `identifier` names a photo, and its `accessURI` locates it.
        found = columns.match(header, {} if "accessURI" in header else chosen)
        self._terms = {field: terms[position] for field, position in found.items()}
        self._kinds = [
            term for term in terms if shorten_term(term) == "type" and not self._descriptor.represents_corefile
        ]
        self.titles = {field: header[position] for field, position in found.items()}

    def __iter__(self) -> Iterator[tuple[str, Row | Skipped]]:
        position = 0
        while True:
            try:
                yield self._read(position)
            except IndexError:
                return
            position += 1

    def at(self, position: int) -> Row | Skipped:
        return self._read(position)[1]

    def where(self, position: int) -> str:
        return f"{self._descriptor.file_location}, row {position + self._descriptor.lines_to_ignore + 1}"

    def _read(self, position: int) -> tuple[str, Row | Skipped]:
        # By position, since one short row would end the reader's own iteration.
        try:
            row = self._file.get_row_by_position(position)
        except InvalidArchive:
            return "", Skipped(self.where(position), f"it has fewer cells than {DESCRIPTOR} describes")
        except csv.Error as error:
            return "", Skipped(self.where(position), f"it cannot be read: {error}")
        key = ((row.id if self._descriptor.represents_corefile else row.core_id) or "").strip()
        for kind in (row.data[term] for term in self._kinds):
            if shorten_term(kind) in ("Sound", "MovingImage"):
                return key, Skipped(self.where(position), f"it is not a photo, but {kind}")
        return key, Row(self.where(position), {field: row.data[term] for field, term in self._terms.items()})


@contextmanager
def opened(tree: Tree, chosen: Mapping[str, str]) -> Iterator[Archive]:
    """The reader would unpack everything, and follow any path; so it gets a copy of just the tables that we read."""
    with tempfile.TemporaryDirectory(prefix="ratoon-") as scratch:
        _copy(tree, DESCRIPTOR, Path(scratch), MAX_DESCRIPTOR_BYTES)
        try:
            descriptor = ArchiveDescriptor((Path(scratch) / DESCRIPTOR).read_text("utf-8-sig"))
            unused = [one.file_location for one in descriptor.extensions if shorten_term(one.type) not in MEDIA]
            for one in (descriptor.core, *descriptor.extensions):
                if one.file_location not in unused:
                    _copy(tree, one.file_location, Path(scratch), MAX_TABLE_BYTES)
            reader = DwCAReader(scratch, extensions_to_ignore=unused, skip_metadata=True)
            archive = Archive(reader, chosen)
        except (InvalidArchive, SyntaxError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise Invalid(f"{DESCRIPTOR} does not describe a Darwin Core Archive: {error}") from error
        with reader:
            yield archive


def _copy(tree: Tree, location: str, folder: Path, most: int) -> None:
    name = tree.find(location)
    if not (target := folder / posixpath.normpath(location)).resolve().is_relative_to(folder.resolve()):
        raise Invalid(f"{DESCRIPTOR} has to name {location!r} by a path within the archive")
    if tree.size(name) > most:
        raise Invalid(f"{location} unpacks to {tree.size(name)} bytes, and the limit is {most}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tree.open(name) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
