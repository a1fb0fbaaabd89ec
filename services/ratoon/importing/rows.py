"""Turns the cells of a row, from a table or an archive, into a photo's entry or a checklist's taxon."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from ratoon import formulas, licences
from ratoon.errors import Invalid, checked
from ratoon.importing import dates, namings
from ratoon.importing.dates import Order
from ratoon.importing.entries import Details, Entry, Item, Listed, Skipped
from ratoon.importing.tables import Cells, Row
from ratoon.importing.trees import File, Tree
from ratoon_edge.media import MODALITIES

# In these cases only: `Na` is the custard apple.
BLANKS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none", "-", "\N{EM DASH}"})
ABOVE_SPECIES = frozenset({"kingdom", "phylum", "class", "order", "family", "subfamily", "tribe", "genus", "unranked"})


def read(
    rows: Iterable[Row | Skipped], tree: Tree, order: Order | None, locale: str, domain: str = ""
) -> Iterator[Item]:
    """`locale` is that of common names whose column does not say, and `domain` that of a table without the column."""
    for row in rows:
        if isinstance(row, Skipped):
            yield row
            continue
        cells = {"domain": domain} | {field: tidy(cell) for field, cell in row.cells.items()}
        try:
            if "file" in cells:
                yield _entry(row.where, cells, tree, order, locale)
            elif taxon := namings.read(cells, locale):
                yield Listed(row.where, taxon)
            else:
                yield Skipped(row.where, "it names no taxon")
        except Invalid as error:
            yield Skipped(row.where, str(error))


def when(cells: Cells) -> str:
    day = (cells.get("captured_at") or cells.get("date", "")).strip()
    if ":" in day or (not day and cells.keys() & {"captured_at", "date"}):
        return day
    # A lone column of times holds whole timestamps.
    return f"{day} {cells.get('time', '')}".strip()


def tidy(cell: str) -> str:
    return "" if cell.strip() in BLANKS else formulas.restored(cell.strip())


def _entry(where: str, cells: Cells, tree: Tree, order: Order | None, locale: str) -> Entry:
    if not (file := cells["file"]):
        raise Invalid("it names no photo")
    values: dict[str, object] = {field: cells.get(field) or None for field in ("domain", "creator", "source", "count")}
    if "grade" in cells:
        # iNaturalist leaves the licence blank where all rights are reserved.
        values |= {"licence": licences.RESERVED if "licence" in cells else None, "group": values["source"]}
    values |= {field: cells[field] for field in ("group", "split", "sha256") if cells.get(field)}
    if cells.get("licence"):
        values["licence"] = licences.spelt(cells["licence"])
    if not namings.flag(cells, "obscured") and "coordinate" not in cells.get("withheld", "").lower():
        values |= {field: _degrees(field, cells[field]) for field in ("latitude", "longitude") if cells.get(field)}
    if day := when(cells):
        values["captured_at"] = dates.parse(day, order)
    values |= {"verified": _is_settled(cells), "fit_to_train": namings.flag(cells, "fit_to_train") is not False}
    is_url = re.match(r"https?://", file, re.IGNORECASE)
    if is_url and not _has_host(file):
        raise Invalid(f"{file!r:.200} is not a URL")
    photo = file if is_url else File(tree, tree.find(file))
    modalities = {role: File(tree, tree.find(cells[role])) for role in MODALITIES if cells.get(role)}
    return Entry(where, photo, namings.read(cells, locale), checked(Details, values), modalities)


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname) and url.isprintable() and len(url) <= 2000
    except ValueError:
        return False


def _is_settled(cells: Cells) -> bool:
    """False where the source itself is not sure of the species."""
    if "grade" in cells and (cells["grade"].lower() != "research" or " " not in cells.get("scientific_name", " ")):
        return False
    return cells.get("rank", "").lower() not in ABOVE_SPECIES and cells.get("state", "").lower() != "pending"


def _degrees(field: str, cell: str) -> float:
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
    try:
        return float(text.removesuffix("°"))
    except ValueError as error:
        raise Invalid(f"the {field} {cell!r} is not a number; give decimal degrees, such as -33.92") from error
