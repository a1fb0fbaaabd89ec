"""Which of a table's columns says what. The names are those of Darwin Core, GBIF, iNaturalist and plain English."""

import re
from collections.abc import Mapping, Sequence

from ratoon.errors import Invalid
from ratoon.text import plain
from ratoon_edge.media import MODALITIES

# A field takes the first of its names that the table has, and that no earlier field took.
NAMES = {
    "file": "file filename filepath filepaths path imagepath imagefile imagename photofile photopath image photo"
    " imageurl photourl accessuri associatedmedia url",
    "label": "label labels",
    "species": "species taxonspeciesname speciesname",
    "accepted_name": "acceptedscientificname acceptednameusage",
    "accepted_id": "acceptednameusageid",
    "canonical_name": "canonicalname",
    "scientific_name": "scientificname latinname botanicalname taxonname taxon tenkhoahoc",
    "common_names": "commonnames commonname vernacularnames vernacularname localname",
    "other_names": "othernames",
    "synonyms": "synonyms synonym",
    "basionym": "basionym",
    "gbif_key": "gbifkey specieskey acceptedtaxonkey taxonkey",
    "genus": "genus taxongenusname",
    "family": "family taxonfamilyname",
    "rank": "taxonrank rank",
    "toxicity": "toxicity toxic istoxic poisonous toxicspecies",
    "sensitive": "sensitive issensitive sensitivespecies",
    "look_alikes": "lookalikes lookalike lookalikeof lookslike confusedwith",
    "latitude": "latitude lat decimallatitude",
    "longitude": "longitude lon lng long decimallongitude",
    "obscured": "coordinatesobscured obscured",
    "withheld": "informationwithheld",
    "captured_at": "capturedat timeobservedat eventdate datetime timestamp observedat takenat",
    "date": "date observedon datetaken dateobserved",
    "time": "time",
    "group": "group occurrenceid occurrence observationid plantid gbifid",
    "domain": "domain site",
    "licence": "licence license",
    "creator": "creator photographer recordedby username userlogin observer rightsholder",
    "source": "references source url",
    "grade": "qualitygrade",
    "state": "ratoonstate",
    "split": "ratoonsplit",
    "sha256": "ratoonsha256",
    "fit_to_train": "fittotrain",
}
PLACED = ("latitude", "longitude", "obscured", "captured_at", "date")
CREDITED = ("licence", "creator", "source", "state", "split", "sha256", "fit_to_train")
# A table of counts names no taxon, and its `time` is likelier to be a day's number or `morning`.
COUNTING = {
    "file": f"rgb rgbpath rgbfile rgbimage {NAMES['file']}",
    **{role: f"{role} {role}path {role}file {role}image" for role in MODALITIES},
    "count": "count leafcount leaves nleaves numleaves numberofleaves leafnumber counts",
    "group": f"plant plantid plantno plantnumber plantname pot potid {NAMES['group']}",
    "domain": f"{NAMES['domain']} crop",
} | {field: NAMES[field] for field in (*PLACED, *CREDITED)}
SCIENTIFIC = ("species", "accepted_name", "canonical_name", "scientific_name")
LOCALISED = re.compile(r"(?:common[ _]?)?names?[ _:(]+((?:(?<=:)[a-z])?[a-z]{2}(?:-[a-z0-9]{2,8})*)\)?", re.IGNORECASE)
LANGUAGES = {"vietnamese": "vi", "english": "en"}


def match(header: Sequence[str], chosen: Mapping[str, str], counts: bool = False) -> dict[str, int]:
    """Each field's column. `chosen` has the operator's own choices, and `name:LOCALE` is a field too."""
    free = {_key(title): position for position, title in reversed(list(enumerate(header)))}
    found = {field: free.pop(_key(title)) for field, title in chosen.items() if _key(title) in free}

    def take(field: str, names: str) -> None:
        for name in names.split():
            if name in free and field not in found:
                found[field] = free.pop(name)

    for field, names in (COUNTING if counts else NAMES).items():
        take(field, names)
    if counts:
        return found
    # These mean other things beside a scientific name: `class` is then Magnoliopsida, and `taxon_id` is not ours.
    if not found.keys() & {"grade", *SCIENTIFIC}:
        take("label", "class classname category name" if "file" in found else "name class classname")
    if not found.keys() & {"label", "grade", *SCIENTIFIC}:
        take("taxon_id", "taxonid")
    if "file" not in found:
        take("other_names", "name")
    for language, locale in LANGUAGES.items():
        take(f"name:{locale}", f"{language}name {language}names")
    for position in sorted(free.values()):
        if named := LOCALISED.fullmatch(header[position].strip()):
            language, dash, region = named[1].partition("-")
            found.setdefault(f"name:{language.lower()}{dash}{region}", position)
    return found


def names_taxa(found: Mapping[str, int]) -> bool:
    return any(field in ("label", "taxon_id", "gbif_key", "common_names", *SCIENTIFIC) for field in found)


def check(chosen: Mapping[str, str], counts: bool) -> None:
    for field in chosen:
        if counts and field not in COUNTING:
            raise Invalid(f"--column names the field {field!r}; the fields are {', '.join(COUNTING)}")
        if not counts and field not in (*NAMES, "taxon_id") and not field.startswith("name:"):
            raise Invalid(f"--column names the field {field!r}; the fields are {', '.join(NAMES)} and name:LOCALE")


def _key(title: str) -> str:
    """Without a remark in brackets, as in `Toxic (yes/no)`."""
    title = title if LOCALISED.fullmatch(title.strip()) else re.sub(r"(?<=\S)\s*[(\[].*", "", title, flags=re.DOTALL)
    return plain(title).replace(" ", "")
