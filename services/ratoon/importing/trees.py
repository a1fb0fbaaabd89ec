"""A folder or a zip, read in place. No name that is given to one leads outside it."""

import io
import os
import posixpath
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ratoon.errors import Invalid
from ratoon.importing.entries import Skipped
from ratoon.text import fold
from ratoon_edge.photo import check_size

# What operating systems and archivers leave beside people's files, with anything whose name starts with a dot.
CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})
# A zip's directory is held in memory, at about ten times its size. This is some two million files.
MAX_DIRECTORY_BYTES = 200 * 2**20
# Photos hardly compress, and tables do so tenfold.
MAX_EXPANSION, FREE_BYTES = 50, 2**30
OUTSIDE = "leads outside the folder that is being imported"


class Tree(ABC):
    """Names are relative, with `/` between their parts."""

    @abstractmethod
    def walk(self) -> Iterator[str | Skipped]:
        """Every file, at any depth, in a stable order."""

    @abstractmethod
    def top(self) -> list[str]:
        """The files that are in no folder."""

    @abstractmethod
    def find(self, path: str) -> str:
        """The name of the file that a table means, whatever its system's slashes, case and composition."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def _open(self, name: str) -> IO[bytes]: ...

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with self._open(name) as file:
                yield file
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Invalid(f"{shown(name)} cannot be read: {getattr(error, 'strerror', None) or error}") from error


@dataclass(frozen=True)
class File:
    """Reads a picture when it is called."""

    tree: Tree
    name: str

    def __call__(self) -> bytes:
        with self.tree.open(self.name) as file:
            check_size(size := self.tree.size(self.name))
            # With no length, zipfile would unpack up to a gigabyte before it looked at the declared size.
            return file.read(size + 1)


class Folder(Tree):
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._listings: dict[Path, dict[str, str]] = {}

    def walk(self) -> Iterator[str | Skipped]:
        return self._walk("", frozenset())

    def _walk(self, folder: str, above: frozenset[Path]) -> Iterator[str | Skipped]:
        # The operator's own links are followed, though not in a circle.
        if (real := (self._root / folder).resolve()) in above:
            return
        try:
            names = _listing(real)
        except OSError as error:
            yield Skipped(shown(folder), f"the folder cannot be read: {error.strerror}")
            return
        for name in names:
            if (real / name).is_file():
                yield folder + name
            elif (real / name).is_dir():
                yield from self._walk(f"{folder}{name}/", above | {real})
            else:
                yield Skipped(shown(folder + name), "it is not a regular file")

    def top(self) -> list[str]:
        return [name for name in _listing(self._root) if (self._root / name).is_file()]

    def find(self, path: str) -> str:
        try:
            found = self._inside(self._root / path.replace("\\", "/"), path)
            if not found.is_file():
                parts, found = found.relative_to(self._root).parts, self._root
                for part in parts:
                    found = self._inside(found / self._spelling(found, part), path)
            if found.is_file():
                return found.relative_to(self._root).as_posix()
        except (OSError, ValueError, RuntimeError) as error:
            raise Invalid(f"{path!r:.200} is not a usable path: {getattr(error, 'strerror', None) or error}") from error
        raise Invalid(f"there is no file {path!r}; paths are relative to the table's folder")

    def _inside(self, path: Path, given: str) -> Path:
        if not (real := path.resolve()).is_relative_to(self._root):
            raise Invalid(f"{given!r} {OUTSIDE}")
        return real

    def _spelling(self, folder: Path, name: str) -> str:
        if (folder / name).exists() or not folder.is_dir():
            return name
        if folder not in self._listings:
            self._listings[folder] = {fold(one): one for one in _listing(folder)}
        return self._listings[folder].get(fold(name), name)

    def size(self, name: str) -> int:
        return (self._root / name).stat().st_size

    def _open(self, name: str) -> IO[bytes]:
        return (self._root / name).open("rb")


class Zip(Tree):
    """Nothing is unpacked. A zip of one folder is read as that folder."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        named = {one.filename.replace("\\", "/"): one for one in archive.infolist()}
        files = {posixpath.normpath(name): one for name, one in named.items() if not name.endswith("/")}
        self._outside = sorted(name for name in files if _escapes(name))
        files = {
            name: one for name, one in files.items() if not (_escapes(name) or any(map(is_clutter, name.split("/"))))
        }
        wrapper = f"{next(iter(files), '').partition('/')[0]}/"
        is_wrapped = all(name.startswith(wrapper) for name in files)
        # Unless all that it holds is photos: then it is a class.
        if is_wrapped and any(name.count("/") > 1 or name.lower().endswith((".csv", ".tsv", ".xml")) for name in files):
            files = {name.removeprefix(wrapper): one for name, one in files.items()}
        self._files = files
        self._spellings: dict[str, str] = {}

    def walk(self) -> Iterator[str | Skipped]:
        yield from (Skipped(name, f"its path {OUTSIDE}") for name in self._outside)
        yield from sorted(self._files, key=lambda name: name.split("/"))

    def top(self) -> list[str]:
        return sorted(name for name in self._files if "/" not in name)

    def find(self, path: str) -> str:
        name = posixpath.normpath(path.replace("\\", "/"))
        if _escapes(name):
            raise Invalid(f"{path!r} {OUTSIDE}")
        if name in self._files:
            return name
        self._spellings = self._spellings or {fold(one): one for one in self._files}
        if fold(name) not in self._spellings:
            raise Invalid(f"the zip has no file {path!r}")
        return self._spellings[fold(name)]

    def size(self, name: str) -> int:
        # zipfile reads no more than this, whatever the data unpacks to.
        return self._files[name].file_size

    def _open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._files[name])


class _ZipFile(io.BufferedReader):
    """zipfile takes the directory in one read, whatever size the zip gives it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > MAX_DIRECTORY_BYTES:
            raise Invalid("the zip has more than about two million files; split it, or import it unpacked")
        return super().read(size)


@contextmanager
def zipped(path: Path) -> Iterator[Zip]:
    with _ZipFile(io.FileIO(path)) as file:
        try:
            # macOS writes UTF-8 names without the flag that says so.
            archive = zipfile.ZipFile(file, metadata_encoding="utf-8")
        except zipfile.BadZipFile as error:
            raise Invalid(f"{path} is not a whole zip file; was its download cut off?") from error
        except UnicodeDecodeError as error:
            raise Invalid(
                f"the names in {path} are not UTF-8; unpack it where it was made, and import the folder"
            ) from error
        if (
            unpacked := sum(one.file_size for one in archive.infolist())
        ) > FREE_BYTES + MAX_EXPANSION * path.stat().st_size:
            raise Invalid(
                f"{path} unpacks to {unpacked / 2**30:.1f} GB, over {MAX_EXPANSION} times its size; import it unpacked"
            )
        # zipfile puts no bound on what a read of these unpacks to.
        if any(one.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA) for one in archive.infolist()):
            raise Invalid(f"{path} is compressed with bzip2 or LZMA; import it unpacked")
        yield Zip(archive)


def shown(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _listing(folder: Path) -> list[str]:
    with os.scandir(folder) as found:
        return sorted(one.name for one in found if not is_clutter(one.name))


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def _escapes(name: str) -> bool:
    return name.partition("/")[0] in ("", "..") or name[1:3] == ":/"
