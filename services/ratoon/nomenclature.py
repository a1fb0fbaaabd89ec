"""Tells a scientific name from its authorship.

Labels are often not scientific names at all, and `Corn leaf Blight` has the shape of one. Taking two classes
for one is worse than missing a match, so whatever is in doubt is left whole.
"""

import re
from dataclasses import dataclass

from ratoon.text import fold

RANKS = {"subsp.": "subsp.", "ssp.": "subsp.", "var.": "var.", "subvar.": "subvar.", "f.": "f.", "forma": "f."}
# The lower-case words of authorships.
PARTICLES = frozenset(
    {"&", "ex", "et", "al.", "in", "f.", "fil.", "de", "del", "der", "den", "du", "la", "le", "van", "von"}
)
EPITHET = re.compile(r"[A-Za-z][a-zë-]{2,}")
LATIN = re.compile(r".{2,}(a|us|um|is|i|ae|ens|ans|ense|ale|are|ile|ior|color|fer|on|os|ides|x)")
YEAR = re.compile(r"(1[789]|20)\d\d\)?")
HYBRID = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Parsed:
    # Without authorship, and folded.
    key: str
    genus: str | None = None
    # What was taken off could also be a cultivar or a remark, as in `Mangifera indica Kesar`.
    is_doubtful: bool = False


def parse(label: str) -> Parsed:
    words = label.replace("_", " ").replace(HYBRID, " x ").split()
    whole = Parsed(fold(" ".join(words)))
    if len(words) < 2 or not (words[0].istitle() and EPITHET.fullmatch(words[0])):
        return whole
    length = 3 if words[1] == "x" and len(words) > 2 else 2 if EPITHET.fullmatch(words[1]) else 1
    name, authors, rest = words[:length], list[str](), words[length:]
    while rest:
        word = rest.pop(0)
        if word in RANKS and rest and _is_epithet(rest[0]):
            name += [RANKS[word], rest.pop(0)]
        elif _is_epithet(word) and not authors:
            name.append(word)
        elif (
            word.strip("(),") in PARTICLES or YEAR.fullmatch(word) or word.lstrip("(").removeprefix("d'")[:1].isupper()
        ):
            authors.append(word)
        else:
            return whole
    authorship = " ".join(authors)
    is_latin = length > 1 and bool(LATIN.fullmatch(words[length - 1]))
    is_certain = bool(
        re.search(r"[^\W\d]\.", authorship) or (is_latin and re.search(r"\) \S|&| ex |, \d{4}", authorship))
    )
    if not (is_certain or is_latin):
        return whole
    return Parsed(fold(" ".join(name)), words[0], bool(authors) and not is_certain)


def same_species(first: str, second: str) -> bool:
    one, other = parse(first), parse(second)
    return fold(first) == fold(second) or (one.key == other.key and not (one.is_doubtful and other.is_doubtful))


def _is_epithet(word: str) -> bool:
    return word.islower() and word not in PARTICLES and bool(EPITHET.fullmatch(word))
