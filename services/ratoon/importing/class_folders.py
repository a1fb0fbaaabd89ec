"""Reads a tree that holds one folder of photos for each class."""

import itertools
import mimetypes
import re
from collections.abc import Iterator
from functools import lru_cache

from ratoon.errors import Invalid, checked
from ratoon.importing.entries import Entry, Naming, Skipped
from ratoon.importing.trees import File, Tree, shown

# A data set's own division; Ratoon makes its own, and must not take these for classes.
PART = re.compile(r"(seg_)?(train(ing)?|val(id|idation)?|test(ing)?)([ _-]?(set|data|images))?", re.IGNORECASE)


def read(tree: Tree) -> Iterator[Entry | Skipped]:
    """Every file, with the first folder above it as its label."""
    for name in tree.walk():
        if isinstance(name, Skipped):
            yield name
            continue
        try:
            yield Entry(shown(name), File(tree, name), naming(name))
        except Invalid as error:
            yield Skipped(shown(name), str(error))


def naming(name: str) -> Naming | None:
    label = "".join(_folders(name)[:1])
    return _naming(label) if label.strip() else None


def refuse_wrapper(tree: Tree) -> None:
    """An unzipped data set often sits some folders deeper, and would all be verified as one class."""
    places: set[tuple[str, ...]] = set()
    for name in tree.walk():
        if isinstance(name, str) and is_photo(name) and (folders := _folders(name)):
            if places and folders[0] != next(iter(places))[0]:
                return
            places.add(folders)
    if sum(len(place) > 1 for place in places) > 1:
        raise Invalid(
            f"every photo is under {shown(places.pop()[0])!r}, in several folders. If those are the classes,"
            " import the folder that holds them; if it is one class, move its photos up into it"
        )


def has_classes(tree: Tree) -> bool:
    """Whether photos lie in two or more class folders."""
    labels = (_folders(name)[:1] for name in tree.walk() if isinstance(name, str) and is_photo(name))
    return len(list(itertools.islice(itertools.groupby(filter(None, labels)), 2))) == 2


def is_photo(name: str) -> bool:
    """Going by its name alone, which may have no extension."""
    return (mimetypes.guess_type(name)[0] or "image").startswith("image")


def _folders(name: str) -> tuple[str, ...]:
    folders = tuple(name.split("/")[:-1])
    return folders[1:] if folders and PART.fullmatch(folders[0]) else folders


@lru_cache(maxsize=1)
def _naming(label: str) -> Naming:
    try:
        return checked(Naming, {"name": label})
    except Invalid as error:
        raise Invalid(f"its folder's name cannot be a label: {error}") from error
