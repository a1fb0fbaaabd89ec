"""Users' text, in the one form in which it is stored and compared."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

MAX_LENGTH = 255


def _storable(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Cs") and not letter.isspace() for letter in text):
        raise ValueError(f"{text!r} holds a control character; send plain text")
    return text


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(name: str) -> str:
    """Equal for names that differ only in case, spacing, apostrophes or Unicode composition."""
    return _tidy(name.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def plain(text: str) -> str:
    """For searching: without case, diacritics or punctuation. Vietnamese đ is a letter of its own, and not a mark."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("đ", "d"))
    return " ".join("".join(one if one.isalnum() else " " for one in letters if not unicodedata.combining(one)).split())


Text = Annotated[str, StringConstraints(max_length=MAX_LENGTH), AfterValidator(_storable)]
Link = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_storable), AfterValidator(_tidy)]
# One line, because labels.txt holds one label a line.
Name = Annotated[Text, AfterValidator(_tidy)]
