"""The journal's copies: one object for each entry, named by its hash, in an object store or in a backup."""

import secrets
from collections.abc import Collection
from contextlib import suppress

from ratoon.errors import NotFound
from ratoon.objects import Objects, sha256

SUFFIX = ".json"


def prefix(project: str) -> str:
    return f"{project}/journal"


def key(project: str, digest: str) -> str:
    return f"{prefix(project)}/{digest}{SUFFIX}"


def put(objects: Objects, project: str, content: bytes) -> None:
    objects.put(key(project, sha256(content)), content)


def digests(objects: Objects, project: str) -> set[str]:
    names = (found.rpartition("/")[2] for found in objects.keys(prefix(project)))
    return {name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX)}


def read(places: Collection[Objects], project: str, known: Collection[str]) -> dict[str, bytes | None]:
    """The entries that these places hold besides the known ones, by hash. None where every copy is damaged."""
    found: dict[str, bytes | None] = {}
    for objects in places:
        for digest in digests(objects, project).difference(known):
            found.setdefault(digest, None)
            with suppress(NotFound):
                if sha256(content := objects.get(key(project, digest))) == digest:
                    found[digest] = content
    return found


def store_id(objects: Objects, project: str) -> str | None:
    """What tells this store from any other. No backup or restore copies it."""
    with suppress(NotFound):
        return objects.get(_id_key(project)).hex()
    return None


def ensure_store_id(objects: Objects, project: str) -> str | None:
    if not store_id(objects, project):
        objects.put(_id_key(project), secrets.token_bytes(16))
    return store_id(objects, project)


def _id_key(project: str) -> str:
    return f"{prefix(project)}/store-id"
