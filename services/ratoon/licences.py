"""Licences in one spelling, however a source writes them, and which of them a project excludes."""

import re
from collections.abc import Iterable

from ratoon.text import plain

RESERVED, UNSTATED = "all-rights-reserved", "unstated"
CONDITIONS = {
    "BY": r"\bby\b|attribution",
    "NC": r"\bnc\b|non ?commercial",
    "SA": r"\bsa\b|share ?alike",
    "ND": r"\bnd\b|no ?deriv",
}


def spelt(text: str) -> str:
    """Creative Commons licences as SPDX names them, with a version only if one was given. Others stay as they are."""
    words = re.sub(r"(?<=[a-z])(?=\d)", " ", plain(text))
    if re.search(r"\bcc 0\b|publicdomain zero|no rights reserved", words):
        return "CC0-1.0"
    conditions = [name for name, said in CONDITIONS.items() if re.search(said, words)]
    if "BY" in conditions and (len(conditions) > 1 or re.search(r"\bcc\b|creative ?commons|^attribution", words)):
        version = [f"{major}.{minor}" for major, minor in re.findall(r"\b([1-4]) ([05])\b", words)[:1]]
        return "-".join(["CC", *conditions, *version])
    return RESERVED if "all rights reserved" in words else text.strip()


def is_excluded(licence: str, excluded: Iterable[str]) -> bool:
    """Excluding a licence excludes each of its versions, and those that only add conditions to it."""
    return any(_terms(one) <= _terms(licence) for one in excluded)


def _terms(licence: str) -> set[str]:
    return set(plain(re.sub(r"-\d\.\d$", "", licence)).split())
