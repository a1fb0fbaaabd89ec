"""Reads files of names, such as the labels that come with a TFLite classifier."""

import io
import re
import zipfile
from collections import Counter
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ratoon.errors import Invalid, explain
from ratoon.text import Name, fold
from ratoon_edge.model import DESCRIPTION_FILE, description_of

NUMBERED = re.compile(r"(\d+)[\s:,;]+(.+)")


def lines(content: bytes) -> list[str]:
    """The names in a file that has one a line."""
    try:
        found = TypeAdapter(list[Name]).validate_python(content.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise Invalid("the file of names is not UTF-8; save it as that") from error
    except ValidationError as error:
        raise Invalid(f"the file is not plain UTF-8 text with one name a line: {explain(error):.100}") from error
    return [line for line in found if line]


def read(model: bytes, path: Path | None) -> list[str]:
    """One label a line, from `path` or else from the model's own metadata. Line numbers in front are dropped."""
    labels = lines(path.read_bytes() if path else _embedded(model))
    numbered = [match for label in labels if (match := NUMBERED.fullmatch(label))]
    numbered.sort(key=lambda match: int(match[1]))
    if [int(match[1]) for match in numbered] in ([*range(len(labels))], [*range(1, len(labels) + 1)]):
        labels = [match[2] for match in numbered]
    for label, times in Counter(map(fold, labels)).most_common(1):
        if times > 1:
            raise Invalid(f"the label {label!r} is on {times} lines; each output needs a name of its own")
    return labels


def _embedded(model: bytes) -> bytes:
    if zipfile.is_zipfile(io.BytesIO(model)):
        with zipfile.ZipFile(io.BytesIO(model)) as files:
            if DESCRIPTION_FILE in files.namelist() and (taxa := description_of(model).get("taxa")):
                # In one of Ratoon's own files, outputs whose taxa were merged have one label between them.
                return "\n".join(taxon.get("former_name", taxon["name"]) for taxon in taxa).encode()
            for name in files.namelist():
                if name.endswith(".txt"):
                    return files.read(name)
    raise Invalid("the model holds no labels; name their file with --labels")
