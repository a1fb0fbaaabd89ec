"""What a classifier's file says of its classes: their names, toxicity and look-alikes. Everything here is pure."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ratoon import nomenclature
from ratoon.objects import sha256
from ratoon.taxa import Class
from ratoon_edge.model import description_of, names_file

# A class's id, and the id of a toxic taxon that an answer about that class can warn of.
ClassWarning = tuple[int, int]


@dataclass(frozen=True)
class Description:
    """`taxa` and `other_toxic_taxa` are as in `ratoon.json`; section 9 of the device specification has their fields."""

    taxa: list[dict[str, Any]]
    other_toxic_taxa: list[dict[str, Any]]
    # Each class's display name, by locale.
    names: dict[str, list[str]]

    @property
    def labels(self) -> list[str]:
        return [entry["name"] for entry in self.taxa]

    def digest(self) -> str:
        return sha256(json.dumps(asdict(self), sort_keys=True).encode())

    def warnings(self) -> set[ClassWarning]:
        """Every warning that the file can give."""
        found = {(entry["id"], entry["id"]) for entry in self.taxa if entry["toxicity"] == "toxic"}
        found |= {(entry["id"], toxic) for entry in self.taxa for toxic in entry.get("resembles", [])}
        # A genus answer warns of the genus's untaught toxic species. Its first class stands for the genus.
        first_of_genus = {entry["genus"]: entry["id"] for entry in reversed(self.taxa) if "genus" in entry}
        untaught = [entry for entry in self.other_toxic_taxa if entry.get("genus") in first_of_genus]
        return found | {(first_of_genus[entry["genus"]], entry["id"]) for entry in untaught}


def describe(classes: Sequence[Class], others: Mapping[int, Class]) -> Description:
    """Describes a model with these classes. `others` has the taxa that they resemble or were merged into."""
    known = {**others, **{taxon.id: taxon for taxon in classes}}
    genera = {taxon.genus or nomenclature.genus(taxon.name) for taxon in known.values()}
    toxic = {taxon.id: taxon for taxon in known.values() if taxon.toxicity == "toxic" and not taxon.merged_into}

    def entry(taxon: Class, **more: object) -> dict[str, Any]:
        # Not every epithet looks Latin, but a genus that another taxon has is one.
        first = taxon.name.replace("_", " ").partition(" ")[0]
        optional = {"genus": taxon.genus or (first if first in genera else None), "family": taxon.family, **more}
        given = {name: value for name, value in optional.items() if value}
        return {"id": taxon.id, "name": taxon.name, "toxicity": taxon.toxicity, **given}

    # An output whose taxon was merged keeps its place and its id, and is described as its successor.
    current = [replace(known[taxon.merged_into or taxon.id], id=taxon.id) for taxon in classes]
    entries = [
        entry(
            now,
            resembles=sorted(toxic.keys() & now.look_alikes),
            merged_into=trained.merged_into,
            former_name=trained.merged_into and trained.name,
        )
        for trained, now in zip(classes, current, strict=True)
    ]
    # A toxic species that the model was never taught is just the one that it takes for a look-alike.
    resembled = {other for taxon in current for other in taxon.look_alikes}
    taught_genera = {described["genus"] for described in entries if "genus" in described}
    taught = {taxon.id for taxon in classes}
    untaught = [entry(taxon, names=dict(taxon.names)) for taxon in toxic.values() if taxon.id not in taught]
    locales = sorted({locale for taxon in current for locale in taxon.names})
    return Description(
        taxa=entries,
        other_toxic_taxa=[
            other for other in untaught if other["id"] in resembled or other.get("genus") in taught_genera
        ],
        names={locale: [taxon.names.get(locale, taxon.name) for taxon in current] for locale in locales},
    )


def read(artifact: bytes) -> Description:
    """The description that a classifier's file holds."""
    stored = description_of(artifact)
    with zipfile.ZipFile(io.BytesIO(artifact)) as files:
        names = {locale: files.read(names_file(locale)).decode().splitlines() for locale in stored["locales"]}
    return Description(stored["taxa"], stored["other_toxic_taxa"], names)
