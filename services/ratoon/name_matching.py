"""Compares plant names loosely, as people write them in lists and labels. Everything here is pure.

`nomenclature.key` decides that two names are one class, so it matches only when it is sure. These comparisons
decide where a warning goes and when to ask a person, so they match when in doubt.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from rapidfuzz import process
from rapidfuzz.distance import OSA

from ratoon import nomenclature
from ratoon.text import fold, plain

# A name needs this many letters before one wrong letter is likelier a slip than another word, and this many for two.
ONE_SLIP_LETTERS = 6
TWO_SLIPS_LETTERS = 16
# How many letters at its start or its end a name has to share with another for the two to be compared.
SHORT_EDGE, LONG_EDGE = 2, 3

LIST_MARKER = re.compile(r"^\W*(\d+[.)]\s+)?((all|genus|family)\s+)?", re.IGNORECASE)
MARKUP = re.compile(r"</?[a-z]+>|&nbsp;|\*")
PUNCTUATION = re.compile(r"[\W_]+")
SUBGENUS = re.compile(r"^([A-Z][a-z]+) \([A-Z][a-z]+\)(?= [a-z]{3})")
SEPARATOR = re.compile(r"[,;:|/=()\[\]]| [-\N{EN DASH}\N{EM DASH}] | or ")
# `and` parts two names only before a genus, since it is also a word of common names.
AND_GENUS = re.compile(r" (?:and|&) (?=[A-Z][a-z]+(?:a|us|um|is|on)\b|[A-Z]\. ?[a-z])")
# What follows these words is about other plants, unless it is the end of a name like `touch-me-not`.
CONTRAST = re.compile(
    r"\W+(?:except|excl|excluding|(?<!me\W)not|unlike|other than|\w* ?(?:mistaken|confused)|resembles)\b.*", re.I
)
ABBREVIATED = re.compile(r"[A-Z]\. ?[a-z]{3}")
FAMILY = re.compile(r"\w+aceae", re.IGNORECASE)
ANY_SPECIES = frozenset({"sp", "spp", "spec", "species"})
HEDGES = frozenset({"cf", "aff", "agg", "s l", "s s", "sensu", "lato", "stricto", "complex"})
RANKS = frozenset(map(plain, nomenclature.RANKS)) | {"cv"}
# Botanists often get an epithet's gender wrong, as in `Solanum nigra` for `Solanum nigrum`.
GENDER = re.compile(r"(?<=[a-z]{3})(us|um)$")


@dataclass(frozen=True)
class Spelling:
    """The forms in which one name is compared."""

    # The name without an authorship that is beyond doubt, and without case, diacritics or punctuation.
    whole: str
    # The same, also without anything that could be an author, a remark or `spp.`.
    stem: str
    # The stem with its diacritics.
    accented_stem: str
    # The stems of what stands in brackets or after a separator, which may be other names for it.
    asides: tuple[str, ...]
    # Those of them that are scientific names, and so also stand for all that is within them.
    scientific_asides: tuple[str, ...]


@lru_cache(maxsize=200_000)
def spelling(name: str) -> Spelling:
    """Takes a name apart. The stem of `Ricinus communis L. (castor bean)` is `ricinus communis`."""
    text = SUBGENUS.sub(r"\1", _without_list_marks(name))
    text = AND_GENUS.sub(",", CONTRAST.sub("", text))
    main, *asides = [part.strip() for part in SEPARATOR.split(text) if plain(part)] or [name]
    stem = " ".join(_stem_words(main))
    # A family or a genus beside a name says where the plant belongs, and not that all its kin are meant.
    if not FAMILY.fullmatch(stem):
        kin = plain(stem).split()[:1]
        asides = [aside for aside in asides if not FAMILY.fullmatch(aside) and [plain(aside)] != kin]
    is_species = bool(nomenclature.genus(main))
    scientific = [aside for aside in asides if _looks_scientific(aside, may_be_genus=not is_species)]
    return Spelling(
        whole=plain(nomenclature.key(name)),
        stem=plain(stem),
        accented_stem=fold(PUNCTUATION.sub(" ", stem)),
        asides=tuple(plain(" ".join(_stem_words(aside))) for aside in asides),
        scientific_asides=tuple(plain(" ".join(_stem_words(aside))) for aside in scientific),
    )


def listed_names(entry: str) -> tuple[str, list[str]]:
    """The name and the synonyms for a taxon that a list's entry adds.

    The name is as written. In a list of species, what follows a binomial is an author or a remark, so the binomial
    alone is a synonym.
    """
    name = _without_list_marks(entry).strip("\"' ,;") or entry
    binomial = " ".join(name.split()[:2])
    is_binomial = binomial == binomial.capitalize() and plain(binomial) == spelling(name).stem
    return name, [binomial] if is_binomial and nomenclature.key(binomial) != nomenclature.key(name) else []


def _without_list_marks(entry: str) -> str:
    """Drops the bullet or number in front of a list's entry, and the markup and footnote marks in it."""
    return LIST_MARKER.sub("", MARKUP.sub("", entry))


def _stem_words(name: str) -> list[str]:
    first, *rest = nomenclature.words(name) or [name]
    rest = [word for word in rest if plain(word) not in HEDGES]
    if not rest:
        return [first]
    # `Carex sp. 2` is one species that has no name yet, and not the whole genus.
    is_numbered = any(character.isdigit() for word in rest[1:2] for character in word)
    if (plain(rest[0]) in ANY_SPECIES and not is_numbered) or rest == ["ssp."]:
        return [first]
    below_species = [word for rank, word in pairwise(rest[1:]) if plain(rank) in RANKS and word.islower()]
    if below_species:
        return [first, rest[0], below_species[0]]
    words = [first, *rest]
    without_author = words[: len(nomenclature.key(" ".join(words)).split())]
    is_capitalised = any(word[0].isupper() and len(word) > 1 for word in rest[1:2])
    may_have_author = first.istitle() and rest[0].islower() and (first + rest[0]).isascii() and is_capitalised
    is_binomial = may_have_author or nomenclature.genus(f"{first.title()} {rest[0].lower()}")
    return without_author[:2] if is_binomial else without_author


class _SlipFinder:
    """Finds the plain names that differ from one by no more than spacing, an epithet's gender or a slip of the pen.

    It compares only names that start or end alike, since a checklist has too many to compare each with each.
    """

    def __init__(self, names: Iterable[str]) -> None:
        # For each start or end, the letters of the names that have it, and those names.
        self._by_edge = defaultdict[str, tuple[list[str], list[str]]](lambda: ([], []))
        for name in names:
            for letters in _forms(name):
                for edge in {*_edges(letters, SHORT_EDGE), *_edges(letters, LONG_EDGE)}:
                    self._by_edge[edge][0].append(letters)
                    self._by_edge[edge][1].append(name)

    def near(self, name: str) -> set[str]:
        found = set()
        for letters in _forms(name):
            # One slip touches at most two letters in a row, so it leaves one of two edges that far apart intact.
            for edge in _edges(letters, LONG_EDGE if len(letters) >= 2 * LONG_EDGE + 2 else SHORT_EDGE):
                known, owners = self._by_edge.get(edge, ([], []))
                most = _slips_allowed(letters)
                close = process.extract(letters, known, scorer=OSA.distance, score_cutoff=most, limit=None)
                found |= {owners[index] for other, slips, index in close if slips <= _slips_allowed(other)}
        return {other for other in found if _counters(other) == _counters(name) or _forms(other) == _forms(name)}


def _edges(letters: str, length: int) -> tuple[str, str]:
    return f"{letters[:length]}-", f"-{letters[-length:]}"


def _slips_allowed(letters: str) -> int:
    if len(letters) >= TWO_SLIPS_LETTERS:
        return 2
    return 1 if len(letters) >= ONE_SLIP_LETTERS else 0


def _forms(name: str) -> set[str]:
    """A name's letters as written, and with its epithet in the feminine."""
    feminine = GENDER.sub("a", name) if " " in name else name
    return {name.replace(" ", ""), feminine.replace(" ", "")}


def _counters(name: str) -> list[str]:
    """The numbers and lone letters that tell `plot 1` from `plot 2`, and `virus X` from `virus Y`."""
    return re.findall(r"\d+|\b\w$", name)


class NameIndex:
    """Finds, by name, the ids of the taxa that it was given."""

    def __init__(self, names: Iterable[tuple[int, str]]) -> None:
        self._by_accented_stem = defaultdict[str, set[int]](set)
        self._by_stem = defaultdict[str, set[int]](set)
        self._by_whole = defaultdict[str, set[int]](set)
        self._by_aside = defaultdict[str, set[int]](set)
        self._by_start = defaultdict[str, set[int]](set)
        for taxon_id, name in names:
            forms = spelling(name)
            self._by_accented_stem[forms.accented_stem].add(taxon_id)
            self._by_stem[forms.stem].add(taxon_id)
            self._by_whole[forms.whole].add(taxon_id)
            for aside in forms.asides:
                self._by_aside[aside].add(taxon_id)
            for start in {*_starts(forms.stem), *_starts(forms.whole), *_abbreviated(forms.stem)} - {forms.stem}:
                self._by_start[start].add(taxon_id)

    @cached_property
    def _stems(self) -> _SlipFinder:
        return _SlipFinder(self._by_stem)

    @cached_property
    def _wholes(self) -> _SlipFinder:
        return _SlipFinder(self._by_whole)

    def named(self, name: str) -> set[int]:
        """The taxa whose stem is this name's."""
        return _union(self._by_accented_stem, [spelling(name).accented_stem])

    def same(self, name: str) -> set[int]:
        """The taxa that have this name, but for an author, a remark or `spp.` on either side."""
        forms = spelling(name)
        by_aside = _union(self._by_aside, [forms.stem]) | _union(self._by_whole, forms.asides)
        return self.named(name) | by_aside | _union(self._by_stem, forms.scientific_asides)

    def narrower(self, name: str) -> set[int]:
        """The taxa whose names start with this one: the species of a genus, or the varieties of a species."""
        forms = spelling(name)
        return _union(self._by_start, [forms.stem, *forms.scientific_asides])

    def wider(self, name: str) -> set[int]:
        """The taxa whose names this one starts with."""
        return _union(self._by_stem, _starts(spelling(name).stem))

    def misspelt(self, name: str) -> set[int]:
        """The taxa whose stem is this one's, but for diacritics or a slip."""
        return _union(self._by_stem, self._stems.near(spelling(name).stem))

    def similar(self, label: str) -> set[int]:
        """The taxa that a label may be another spelling of. Two names that each have their own remark are not."""
        forms = spelling(label)
        wholes = [*self._wholes.near(forms.whole), *self._wholes.near(forms.stem)]
        return _union(self._by_whole, wholes) | _union(self._by_stem, self._stems.near(forms.whole))


def _union(index: dict[str, set[int]], keys: Iterable[str]) -> set[int]:
    return {taxon_id for key in keys if key for taxon_id in index.get(key, ())}


def _starts(name: str) -> list[str]:
    words = name.split()
    return [" ".join(words[:length]) for length in range(1, len(words))]


def _abbreviated(stem: str) -> list[str]:
    """A binomial as lists shorten it: `d metel`."""
    words = stem.split()
    return [f"{words[0][0]} {words[1]}"] if len(words) > 1 and words[1].isalpha() else []


def _looks_scientific(name: str, may_be_genus: bool) -> bool:
    first, *rest = name.split()
    if not rest:
        return may_be_genus and nomenclature.looks_like_genus(first)
    return bool(nomenclature.genus(name) or ABBREVIATED.match(name) or plain(rest[0]) in ANY_SPECIES)
