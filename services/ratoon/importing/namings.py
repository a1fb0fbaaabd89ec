"""What the cells of a row say of a taxon."""

import re
import unicodedata

from ratoon import nomenclature
from ratoon.errors import Invalid, checked
from ratoon.importing.columns import SCIENTIFIC
from ratoon.importing.entries import Naming
from ratoon.importing.tables import Cells
from ratoon.text import plain

YES, NO = frozenset({"yes", "y", "true", "t", "1", "x", "co"}), frozenset({"no", "n", "false", "f", "0", "khong"})
TOXICITIES = {"toxic": "toxic", "poisonous": "toxic", "harmless": "harmless", "unknown": "unknown"}
TOXICITIES |= dict.fromkeys(YES, "toxic") | dict.fromkeys((*NO, "non toxic", "nontoxic", "not toxic"), "harmless")


def read(cells: Cells, locale: str) -> Naming | None:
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
    return {"toxicity": TOXICITIES.get(plain(said)), "sensitive": flag(cells, "sensitive"), "look_alikes": alike}


def flag(cells: Cells, field: str) -> bool | None:
    if not (said := cells.get(field)):
        return None
    if plain(said) not in YES | NO:
        raise Invalid(f"{field} is {said!r}; write yes or no")
    return plain(said) in YES


def _several(cell: str, separators: str = ";,|") -> list[str]:
    """The names in one cell. A separator within brackets is part of its name, and `|` overrules the others."""
    parts = cell.split("|") if "|" in cell else re.split(rf"[{separators}\n](?![^(]*\))", cell)
    return [part.strip() for part in parts if part.strip()]
