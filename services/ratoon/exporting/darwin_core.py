"""How an export's rows are laid out as a Darwin Core Archive: one occurrence, with one photo, for each observation."""

from collections.abc import Sequence
from xml.etree import ElementTree

from ratoon.exporting.records import Cells, Record
from ratoon.positions import CELL_DEGREES

DWC, DC, OWN = "http://rs.tdwg.org/dwc/terms/", "http://purl.org/dc/terms/", "urn:ratoon:terms/"
OCCURRENCES, MEDIA, METADATA = "occurrence.csv", "multimedia.csv", "eml.xml"
# What Darwin Core has no term for.
KEPT = ("coordinates_obscured", "group", "domain", "fit_to_train", "ratoon_state", "ratoon_split", "ratoon_sha256")
# From the centre of a cell to its corner, at the equator.
UNCERTAINTY_METRES = round(111_320 * CELL_DEGREES / 2**0.5)


def occurrence(record: Record) -> Cells:
    cells, taxon = record.cells, record.taxon
    return {
        f"{DWC}occurrenceID": record.id,
        f"{DWC}basisOfRecord": "HumanObservation",
        f"{DWC}scientificName": cells["label"],
        f"{DWC}genus": taxon.genus if taxon else None,
        f"{DWC}family": taxon.family if taxon else None,
        f"{DWC}identificationVerificationStatus": "verified" if taxon else "unverified",
        f"{DWC}eventDate": cells["captured_at"],
        f"{DWC}decimalLatitude": cells["latitude"],
        f"{DWC}decimalLongitude": cells["longitude"],
        f"{DWC}geodeticDatum": None if cells["latitude"] is None else "WGS84",
        f"{DWC}coordinateUncertaintyInMeters": UNCERTAINTY_METRES if cells["coordinates_obscured"] else None,
        f"{DWC}dataGeneralizations": f"Position rounded to {CELL_DEGREES} degrees"
        if cells["coordinates_obscured"]
        else None,
        f"{DWC}informationWithheld": cells["information_withheld"],
        f"{DWC}recordedBy": cells["creator"],
        **{OWN + name: cells[name] for name in KEPT},
    }


def medium(record: Record, file: str) -> Cells:
    return {
        f"{DWC}occurrenceID": record.id,
        f"{DC}type": "StillImage",
        f"{DC}format": "image/png" if file.endswith(".png") else "image/jpeg",
        f"{DC}identifier": file,
        f"{DC}references": record.cells["source"],
        f"{DC}creator": record.cells["creator"],
        f"{DC}license": record.cells["licence"],
    }


def descriptor(occurrence_terms: Sequence[str], media_terms: Sequence[str]) -> bytes:
    archive = ElementTree.Element("archive", xmlns="http://rs.tdwg.org/dwc/text/", metadata=METADATA)
    form = {"encoding": "UTF-8", "fieldsTerminatedBy": ",", "linesTerminatedBy": r"\n", "fieldsEnclosedBy": '"'}
    for tag, key, kind, file, terms in (
        ("core", "id", f"{DWC}Occurrence", OCCURRENCES, occurrence_terms),
        ("extension", "coreid", "http://rs.gbif.org/terms/1.0/Multimedia", MEDIA, media_terms),
    ):
        table = ElementTree.SubElement(archive, tag, form, ignoreHeaderLines="1", rowType=kind)
        ElementTree.SubElement(ElementTree.SubElement(table, "files"), "location").text = file
        ElementTree.SubElement(table, key, index="0")
        for index, term in list(enumerate(terms))[tag == "extension" :]:
            ElementTree.SubElement(table, "field", index=str(index), term=term)
    ElementTree.indent(archive)
    return bytes(ElementTree.tostring(archive, "utf-8"))


def metadata(project: str) -> bytes:
    attributes = {"xmlns:eml": "eml://ecoinformatics.org/eml-2.1.1", "packageId": project, "system": "ratoon"}
    dataset = ElementTree.SubElement(eml := ElementTree.Element("eml:eml", attributes), "dataset")
    ElementTree.SubElement(dataset, "title").text = f"Observations of {project}"
    for role in ("creator", "contact"):
        ElementTree.SubElement(ElementTree.SubElement(dataset, role), "organizationName").text = project
    return bytes(ElementTree.tostring(eml, "utf-8"))
