"""The object store: its interface, and the folder that implements it. A `put` that has returned is durable."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from ratoon.errors import NotFound, Unavailable
from ratoon_edge.durable import make_folder, write_durably


class Objects(ABC):
    @abstractmethod
    def put(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """Nothing happens if it is gone already."""

    @abstractmethod
    def keys(self, folder: str) -> list[str]:
        """The keys under `folder`, at any depth, sorted."""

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
        self.objects.put(self._key(digest), content)
        return digest

    def get(self, digest: str) -> bytes:
        return self.objects.get(self._key(digest))

    def delete(self, digest: str) -> None:
        self.objects.delete(self._key(digest))

    def _key(self, digest: str) -> str:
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

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def keys(self, folder: str) -> list[str]:
        files = (path for path in (self._root / folder).rglob("[!.]*") if path.is_file())
        return sorted(path.relative_to(self._root).as_posix() for path in files)

    def check(self) -> None:
        if not self._root.is_dir():
            raise Unavailable("the object store's folder is gone")
