"""File writes that a power cut leaves either whole or absent."""

import hashlib
import os
import tempfile
from pathlib import Path


def write_durably(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        move_durably(Path(name), path)
    finally:
        Path(name).unlink(missing_ok=True)


def move_durably(source: Path, destination: Path) -> None:
    _sync(source)
    source.replace(destination)
    _sync(destination.parent)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_sealed(path: Path, content: bytes) -> None:
    """With a checksum in front, so that damage shows."""
    write_durably(path, hashlib.sha256(content).digest() + content)


def read_sealed(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        sealed = path.read_bytes()
    except FileNotFoundError:
        return None
    return sealed[32:] if hashlib.sha256(sealed[32:]).digest() == sealed[:32] else None
