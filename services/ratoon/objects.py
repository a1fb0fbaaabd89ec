"""The object store: its interface, and the folder that implements it. A `put` that has returned is durable."""

import errno
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ratoon.errors import NotFound, Unavailable
from ratoon_edge.durable import make_folder, write_durably


@dataclass(frozen=True)
class Stored:
    size: int
    modified: datetime


class Objects(ABC):
    @abstractmethod
    def put(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """Nothing happens if it is gone already."""

    @abstractmethod
    def listing(self, folder: str) -> Iterator[str]:
        """The keys under `folder`, at any depth, with what a cut-off write left: those names start with a dot."""

    @abstractmethod
    def stat(self, key: str) -> Stored | None: ...

    def keys(self, folder: str) -> list[str]:
        """Of whole objects only, sorted."""
        return sorted(key for key in self.listing(folder) if "/." not in key)

    def public_url(self, key: str) -> str | None:
        """Where anyone may fetch it for a while, if the store can be reached from outside."""
        return None

    @abstractmethod
    def check(self) -> None:
        """Raises Unavailable unless the store answers."""


@dataclass(frozen=True)
class Shelf:
    """Immutable objects under one prefix, each named by its SHA-256."""

    objects: Objects
    prefix: str

    def put(self, content: bytes, digest: str | None = None) -> str:
        """A caller that has the hash already can spare computing it again."""
        digest = digest or sha256(content)
        self.objects.put(self.key(digest), content)
        return digest

    def get(self, digest: str) -> bytes:
        return self.objects.get(self.key(digest))

    def delete(self, digest: str) -> None:
        self.objects.delete(self.key(digest))

    def key(self, digest: str) -> str:
        return f"{self.prefix}/{digest[:2]}/{digest}"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Folder(Objects):
    def __init__(self, root: Path) -> None:
        make_folder(root)
        self._root = root

    def put(self, key: str, content: bytes) -> None:
        try:
            write_durably(self._root / key, content)
        except OSError as error:
            raise Unavailable(f"the object store cannot be written: {error.strerror}") from error

    def get(self, key: str) -> bytes:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError as error:
            raise NotFound(f"the object store has no {key}") from error
        except OSError as error:
            kind = NotFound if error.errno in (errno.EIO, errno.EACCES) else Unavailable
            raise kind(f"{key} cannot be read: {error.strerror}") from error

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def listing(self, folder: str) -> Iterator[str]:
        for parent, _, names in os.walk(self._root / folder):
            prefix = Path(parent).relative_to(self._root).as_posix()
            yield from (f"{prefix}/{name}" for name in names)

    def stat(self, key: str) -> Stored | None:
        try:
            found = (self._root / key).stat()
        except FileNotFoundError:
            return None
        return Stored(found.st_size, datetime.fromtimestamp(found.st_mtime, UTC))

    def check(self) -> None:
        if not self._root.is_dir():
            raise Unavailable("the object store's folder is gone")
