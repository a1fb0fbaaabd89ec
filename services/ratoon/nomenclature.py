"""Tells a scientific name from its authorship.

Labels are often not scientific names at all, and `Aloe vera Rust` has the shape of one. Taking two classes for
one is worse than missing a match, so whatever is in doubt is left whole.
"""

import re
from collections.abc import Sequence

from ratoon.text import fold

RANKS = {"subsp.": "subsp.", "ssp.": "subsp.", "var.": "var.", "subvar.": "subvar.", "f.": "f.", "forma": "f."}
# The lower-case words of authorships.
PARTICLES = frozenset({"&", "ex", "et", "al.", "in", "f.", "fil.", "de", "del", "der", "du", "la", "le", "van", "von"})
# Prolific authors whose names are not abbreviated, and so look like any other word.
AUTHORS = frozenset(
    "Baker Blanco Blume Craib Hance Hayata Hemsley King Kuntze Kurz Linn Linnaeus Makino Moench Osbeck Pierre"  # noqa: SIM905
    " Prain Ridley Roscoe Schott Skeels Stapf Swingle Valeton Wight".split()
)
EPITHET = re.compile(r"[A-Za-z][a-zë-]{2,}")
LATIN = re.compile(r".{2,}(a|us|um|is|i|ae|ens|ans|ense|ale|are|ile|or|er|on|os|as|es|x|o)")
YEAR = re.compile(r"(1[789]|20)\d\d\)?")
INITIALS = re.compile(r"([A-Z]\.)+")
HYBRID = "\N{MULTIPLICATION SIGN}"


def key(label: str) -> str:
    """Equal for two spellings of one name: folded, and without authorship, underscores or a hybrid's sign."""
    parts = words(label)
    whole = fold(" ".join(parts))
    if len(parts) < 2 or not _could_be_genus(parts[0]):
        return whole
    length = 2 if EPITHET.fullmatch(parts[1]) else 1
    name, authors, rest = parts[:length], list[str](), parts[length:]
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
    return fold(" ".join(name)) if not authors or _is_authorship(authors, name[-1]) else whole


def genus(label: str) -> str | None:
    """The first word, if the label starts like a Latin binomial."""
    first, second = [*words(label), "", ""][:2]
    return first if looks_like_genus(first) and LATIN.fullmatch(second) else None


def looks_like_genus(word: str) -> bool:
    return _could_be_genus(word) and bool(LATIN.fullmatch(word))


def wider(label: str) -> list[str]:
    """The keys of what the label may be a part of, the narrowest first: a variety's species, and its genus."""
    parts = key(label).split()
    return [" ".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]


def words(label: str) -> list[str]:
    """Splits a name at spaces and underscores, and drops a hybrid's sign."""
    parts = label.replace("_", " ").replace(HYBRID, " x ").split()
    return [parts[0], *parts[2:]] if parts[1:2] == ["x"] and parts[2:] else parts


def _is_authorship(words: Sequence[str], epithet: str) -> bool:
    """Whether it ends as only an authorship does. In `L. Kesar`, the last word is a cultivar."""
    before, last = ["", *words][-2:]
    if "." in last or (last in AUTHORS and epithet.islower()):
        return True
    is_joined = before.endswith((")", ",")) or before in PARTICLES or (INITIALS.fullmatch(before) and before != "L.")
    return bool(is_joined and ("." in "".join(words) or (epithet.islower() and LATIN.fullmatch(epithet))))


def _could_be_genus(word: str) -> bool:
    return word.istitle() and bool(EPITHET.fullmatch(word))


def _is_epithet(word: str) -> bool:
    return word.islower() and word not in PARTICLES and bool(EPITHET.fullmatch(word))
