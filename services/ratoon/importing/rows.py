"""Turns the cells of a row, from a table or an archive, into a photo's entry or a checklist's taxon."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from urllib.parse import urlsplit

from ratoon import formulas, licences, nomenclature
from ratoon.errors import Invalid, checked
from ratoon.importing import dates
from ratoon.importing.columns import SCIENTIFIC
from ratoon.importing.dates import Order
from ratoon.importing.entries import Details, Entry, Item, Listed, Naming, Skipped
from ratoon.importing.tables import Row
from ratoon.importing.trees import Tree
from ratoon.text import plain

Cells = Mapping[str, str]

# In these cases only: `Na` is the custard apple.
BLANKS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none", "-", "\N{EM DASH}"})
YES, NO = frozenset({"yes", "y", "true", "t", "1", "x", "co"}), frozenset({"no", "n", "false", "f", "0", "khong"})
TOXICITIES = {"toxic": "toxic", "poisonous": "toxic", "harmless": "harmless", "unknown": "unknown"}
TOXICITIES |= dict.fromkeys(YES, "toxic") | dict.fromkeys((*NO, "non toxic", "nontoxic", "not toxic"), "harmless")
ABOVE_SPECIES = frozenset({"kingdom", "phylum", "class", "order", "family", "subfamily", "tribe", "genus", "unranked"})


def read(rows: Iterable[Row | Skipped], tree: Tree, order: Order | None, locale: str) -> Iterator[Item]:
    """`locale` is that of common names whose column does not say."""
    for row in rows:
        if isinstance(row, Skipped):
            yield row
            continue
        cells = {field: tidy(cell) for field, cell in row.cells.items()}
        try:
            if "file" in cells:
                yield _entry(row.where, cells, tree, order, locale)
            elif taxon := _naming(cells, locale):
                yield Listed(row.where, taxon)
            else:
                yield Skipped(row.where, "it names no taxon")
        except Invalid as error:
            yield Skipped(row.where, str(error))


def when(cells: Cells) -> str:
    day = (cells.get("captured_at") or cells.get("date", "")).strip()
    return day if ":" in day else f"{day} {cells.get('time', '')}".strip() if day or "date" not in cells else ""


def tidy(cell: str) -> str:
    return "" if cell.strip() in BLANKS else formulas.restored(cell.strip())


def _entry(where: str, cells: Cells, tree: Tree, order: Order | None, locale: str) -> Entry:
    if not (file := cells["file"]):
        raise Invalid("it names no photo")
    values: dict[str, object] = {field: cells.get(field) or None for field in ("domain", "creator", "source")}
    if "grade" in cells:
        # iNaturalist leaves the licence blank where all rights are reserved.
        values |= {"licence": licences.RESERVED if "licence" in cells else None, "group": values["source"]}
    values |= {field: cells[field] for field in ("group", "split", "sha256") if cells.get(field)}
    if cells.get("licence"):
        values["licence"] = licences.spelt(cells["licence"])
    if not _flag(cells, "obscured") and "coordinate" not in cells.get("withheld", "").lower():
        values |= {field: _degrees(field, cells[field]) for field in ("latitude", "longitude") if cells.get(field)}
    if day := when(cells):
        values["captured_at"] = dates.parse(day, order)
    values |= {"verified": _is_settled(cells), "fit_to_train": _flag(cells, "fit_to_train") is not False}
    is_url = re.match(r"https?://", file, re.IGNORECASE)
    if is_url and not _has_host(file):
        raise Invalid(f"{file!r:.200} is not a URL")
    photo = file if is_url else partial(tree.photo, tree.find(file))
    return Entry(where, photo, _naming(cells, locale), checked(Details, values))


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


def _naming(cells: Cells, locale: str) -> Naming | None:
    scientific, label = _scientific(cells), cells.get("label")
    localised = [(field.removeprefix("name:"), cell) for field, cell in cells.items() if field.startswith("name:")]
    lists = [*localised, (locale, cells.get("common_names", "")), (None, cells.get("other_names", ""))]
    common = [(language, name) for language, cell in lists for name in _several(cell) if not name.isdecimal()]
    key = re.sub(r"^gbif:|\.0$", "", unicodedata.normalize("NFKC", cells.get("gbif_key", "")))
    if key and not key.isdecimal():
        raise Invalid(
            f"the GBIF key {key!r} is not all digits; a spreadsheet may have rounded it, so format it as text"
        )
    synonyms = [*_scientific_names(cells.get("synonyms", "")), *filter(None, [cells.get("basionym")])]
    if label and "file" in cells:
        # Beside a photo's label, these may name the crop of a disease, which other labels share.
        scientific, synonyms, key = [], [], ""
    ids = [f"{kind}:{number}" for kind, number in (("taxon", cells.get("taxon_id")), ("gbif", key)) if number]
    names = [*filter(None, [label]), *scientific] or ids[:1] or [name for _, name in common[:1]]
    if not names or not plain(names[0]):
        return None
    values = {"name": names[0], "synonyms": list(dict.fromkeys([*names[1:], *synonyms])), "gbif_key": key or None}
    values |= {field: cells.get(field) or None for field in ("genus", "family")}
    return checked(Naming, {**values, "common_names": common, **_flags(cells)})


def _scientific(cells: Cells) -> list[str]:
    """The species first, and then what else the row calls it."""
    species, genus = cells.get("species", ""), cells.get("genus", "")
    others = [cells[field] for field in SCIENTIFIC if field != "species" and cells.get(field)]
    # People also head a column of epithets, or of common names, with `species`.
    if species and genus and not others and (species[0].islower() or " " not in species):
        species = species if species.lower().startswith(genus.lower()) else f"{genus} {species[0].lower()}{species[1:]}"
    elif others and not (others[0].startswith(species) or ("rank" in cells and " " in species)):
        species = ""
    names = [*filter(None, [species]), *others]
    if names and "grade" in cells and nomenclature.HYBRID not in names[0]:
        # iNaturalist writes a subspecies as a third word; its class is the species, as with GBIF.
        names.insert(0, " ".join(names[0].split()[:2]))
    # In such a column, a capitalised word after the epithet can only be an author.
    binomials = [found[1] for name in names[:1] if (found := re.fullmatch(r"([A-Z][a-z]+ [a-z-]+)( [A-Z]\w+)+", name))]
    return names + binomials


def _scientific_names(cell: str) -> list[str]:
    # A comma before a year belongs to an authorship.
    return _several(cell, ";" if re.search(r";|, \d{4}", cell) else ",")


def _flags(cells: Cells) -> dict[str, object]:
    said = cells.get("toxicity", "")
    if said and plain(said) not in TOXICITIES:
        raise Invalid(f"the toxicity {said!r} is none of toxic, harmless, unknown, yes and no")
    alike = _scientific_names(cells.get("look_alikes", ""))
    return {"toxicity": TOXICITIES.get(plain(said)), "sensitive": _flag(cells, "sensitive"), "look_alikes": alike}


def _flag(cells: Cells, field: str) -> bool | None:
    if not (said := cells.get(field)):
        return None
    if plain(said) not in YES | NO:
        raise Invalid(f"{field} is {said!r}; write yes or no")
    return plain(said) in YES


def _several(cell: str, separators: str = ";,|") -> list[str]:
    """The names in one cell. A separator within brackets is part of its name, and `|` overrules the others."""
    parts = cell.split("|") if "|" in cell else re.split(rf"[{separators}\n](?![^(]*\))", cell)
    return [part.strip() for part in parts if part.strip()]


def _degrees(field: str, cell: str) -> float:
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
    try:
        return float(text.removesuffix("°"))
    except ValueError as error:
        raise Invalid(f"the {field} {cell!r} is not a number; give decimal degrees, such as -33.92") from error
