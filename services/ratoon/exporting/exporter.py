"""Runs an export, from one snapshot of the database. It appears whole under its name, or not at all."""

import csv
import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from ratoon import formulas, projects, publishing
from ratoon.batching import ahead
from ratoon.errors import Conflict, Invalid, NotFound
from ratoon.exporting import credits, darwin_core, records
from ratoon.exporting.pictures import anonymous, untagged
from ratoon.exporting.records import Cells, Record
from ratoon.importing.darwin_core import DESCRIPTOR
from ratoon.importing.entries import Skipped
from ratoon.importing.sources import CHECKLIST
from ratoon.objects import Shelf
from ratoon.stores import Stores
from ratoon_edge import measurements, media
from ratoon_edge.errors import PhotoError

Form = Literal["folders", "dwca"]

LISTING = "observations.csv"
Put = Callable[[str, bytes], object]


@dataclass
class Report:
    exported: int = 0
    obscured: int = 0
    # Written without their time, site and credit, whether or not they have a position to obscure.
    sensitive: int = 0
    # Left out for their licence.
    excluded: int = 0
    skipped: list[Skipped] = field(default_factory=list)


class _Sheet:
    """A CSV file, which takes its header from its first row."""

    def __init__(self, path: Path, stack: ExitStack, encoding: str) -> None:
        self.header: list[str] = []
        self._writer = csv.writer(
            stack.enter_context(path.open("w", encoding=encoding, newline="")), lineterminator="\n"
        )

    def add(self, cells: Cells) -> None:
        if not self.header:
            self.header = list(cells)
            self._writer.writerow(name.rpartition("/")[2] for name in cells)
        self._writer.writerow(formulas.defused(cell) if isinstance(cell, str) else cell for cell in cells.values())


def run(
    stores: Stores, name: str, output: Path, form: Form, pending: bool, show: Callable[[str, int, int], None]
) -> Report:
    """An `output` that ends in .zip is one, and any other is a folder."""
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise Conflict(f"{output} exists already; give a new name, so that nothing is overwritten")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ratoon-", dir=output.parent) as scratch:
        (folder := Path(scratch) / "export").mkdir()

        def write(file: str, content: bytes) -> None:
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(content)

        if output.suffix.lower() != ".zip":
            report = _export(stores, name, folder, write, form, pending, show)
            folder.replace(output)
            return report
        with zipfile.ZipFile(packed := folder.with_suffix(".zip"), "w") as archive:
            report = _export(stores, name, folder, archive.writestr, form, pending, show)
            for table in sorted(folder.iterdir()):
                archive.write(table, table.name, zipfile.ZIP_DEFLATED)
        packed.replace(output)
        return report


def _export(
    stores: Stores, name: str, folder: Path, put: Put, form: Form, pending: bool, show: Callable[[str, int, int], None]
) -> Report:
    # An import that was cut off may have left a `sensitive` flag short of some of the taxa that it reaches.
    publishing.catch_up(stores, name)
    report = Report()
    credited = credits.Credits()
    with stores.database.read() as session, ExitStack() as stack:
        project = projects.find(session, name)
        total, report.excluded = records.counts(session, project, pending)
        if not total:
            raise Invalid(
                f"the project has no verified photo to export, and {report.excluded} under an excluded licence"
            )
        if (is_counting := project.settings.counts) and form == "dwca":
            raise Invalid("a Darwin Core Archive has no place for leaf counts; export with --format folders")
        if not is_counting:
            # Spreadsheets need the byte-order mark to read UTF-8.
            checklist = _Sheet(folder / CHECKLIST, stack, "utf-8-sig")
            for cells in records.of_taxa(session, project):
                checklist.add(cells)
        files = [LISTING] if form == "folders" else [darwin_core.OCCURRENCES, darwin_core.MEDIA]
        sheets = [_Sheet(folder / file, stack, "utf-8-sig" if form == "folders" else "utf-8") for file in files]
        threads = stack.enter_context(ThreadPoolExecutor(stores.config.threads))
        found, read = records.of_observations(session, project, pending), partial(_pictures, stores.photos(name))
        for record, pictures in ahead(threads, read, found, 8 * stores.config.threads):
            show("exporting", report.exported + len(report.skipped), total)
            if isinstance(pictures, Skipped):
                report.skipped.append(pictures)
                continue
            paths = dict.fromkeys(("file", *media.MODALITIES * is_counting), "")
            for column, (content, extension) in pictures.items():
                paths[column] = f"{record.folder}/{record.id}{f'-{column}' * (column != 'file')}.{extension}"
                put(paths[column], content)
            if form == "folders":
                sheets[0].add({**paths, **record.cells})
            else:
                sheets[0].add(darwin_core.occurrence(record))
                sheets[1].add(darwin_core.medium(record, paths["file"]))
            report.exported += 1
            report.obscured += bool(record.cells["coordinates_obscured"])
            report.sensitive += record.is_sensitive
            credited.add(record.creator, record.licence)
    if report.sensitive:
        put(credits.FILE, credited.text().encode())
    if form == "dwca":
        put(DESCRIPTOR, darwin_core.descriptor(*(sheet.header for sheet in sheets)))
        put(darwin_core.METADATA, darwin_core.metadata(name))
    return report


def _pictures(shelf: Shelf, record: Record) -> tuple[Record, dict[str, tuple[bytes, str]] | Skipped]:
    """Each picture and its extension, by the column that names it."""
    try:
        parts = media.unpack(shelf.get(record.photo))
        image = parts.pop(media.IMAGE)
        photo = anonymous(image) if record.is_sensitive else untagged(image)
        return record, {"file": photo} | {role: measurements.untagged(one, role) for role, one in parts.items()}
    except (NotFound, PhotoError) as error:
        return record, Skipped(f"observation {record.id}", str(error))
