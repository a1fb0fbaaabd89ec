"""Observations that the server has not acknowledged, one file each, so that damage to one loses no other.

An entry is on disk before `add` returns, and only an acknowledgement or the app removes it.
"""

import json
import threading
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ratoon_edge.durable import make_folder, read_sealed, write_durably, write_sealed
from ratoon_edge.errors import OutboxFull, Refused


@dataclass(frozen=True)
class Entry:
    id: str
    photo: bytes
    fields: dict[str, str]


class Outbox:
    """An id is `<number>-<time added>-<random>`, so that a listing gives the order and the wait."""

    def __init__(self, folder: Path, limit: int) -> None:
        make_folder(folder)
        self._folder = folder
        self._limit = limit
        self._lock = threading.Lock()
        self._failures: Counter[str] = Counter()

    def add(self, photo: bytes, fields: dict[str, str], now: datetime) -> str:
        with self._lock:
            files = list(self._folder.glob("*.entry"))
            if sum(file.stat().st_size for file in files) + len(photo) > self._limit:
                raise OutboxFull(f"the outbox holds {len(files)} photos and is full; it takes more after a sync")
            number = max((int(file.name[:8]) for file in files), default=0) + 1
            key = f"{number:08d}-{max(int(now.timestamp()), 0)}-{uuid.uuid4().hex}"
            self._write(Entry(key, photo, fields))
        return key

    def waiting(self) -> list[str]:
        """Ids, oldest first; those that have failed most go last, so that none can block the rest."""
        keys = {file.stem for file in self._folder.glob("*.entry")} - self.refused().keys()
        return sorted(keys, key=lambda key: (self._failures[key], key))

    def refused(self) -> dict[str, str]:
        """The reason for each entry that was set aside."""
        return {file.stem: file.read_text(errors="replace") for file in sorted(self._folder.glob("*.refused"))}

    def added_at(self, key: str) -> float:
        return float(key.split("-")[1])

    def get(self, key: str) -> Entry:
        if (content := read_sealed(self._folder / f"{key}.entry")) is None:
            raise Refused("its file on the device is damaged")
        fields, _, photo = content.partition(b"\n")
        return Entry(key, photo, json.loads(fields))

    def remove(self, key: str) -> None:
        with self._lock:
            for suffix in ("refused", "entry"):
                (self._folder / f"{key}.{suffix}").unlink(missing_ok=True)

    def postpone(self, key: str) -> None:
        self._failures[key] += 1

    def set_aside(self, key: str, reason: str) -> None:
        write_durably(self._folder / f"{key}.refused", reason.encode())

    def requeue(self, key: str, **corrections: str) -> None:
        """Sends a refused entry again, with these form fields replaced."""
        entry = self.get(key)
        self._write(Entry(key, entry.photo, entry.fields | corrections))
        (self._folder / f"{key}.refused").unlink(missing_ok=True)

    def _write(self, entry: Entry) -> None:
        write_sealed(self._folder / f"{entry.id}.entry", json.dumps(entry.fields).encode() + b"\n" + entry.photo)
