"""Observations that the server has not acknowledged.

An entry is on disk before `add` returns, and only an acknowledgement removes it.
"""

import json
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    id: str
    photo: bytes
    fields: dict[str, str]


class Outbox:
    def __init__(self, path: Path) -> None:
        self._path = path
        # The photo is last, so that listing the queue does not read through it.
        self._execute(
            "CREATE TABLE IF NOT EXISTS outbox (id TEXT PRIMARY KEY, attempts INTEGER NOT NULL DEFAULT 0,"
            " refusal TEXT, fields TEXT NOT NULL, photo BLOB NOT NULL)"
        )

    def add(self, photo: bytes, fields: dict[str, str]) -> str:
        key = str(uuid.uuid4())
        self._execute("INSERT INTO outbox (id, fields, photo) VALUES (?, ?, ?)", key, json.dumps(fields), photo)
        return key

    def waiting(self) -> list[str]:
        """Ids, oldest first; those that have failed most go last, so that none can block the rest."""
        rows = self._execute("SELECT id FROM outbox WHERE refusal IS NULL ORDER BY attempts, rowid")
        return [key for (key,) in rows]

    def refused(self) -> dict[str, str]:
        """The server's reason for each entry that was set aside."""
        return dict(self._execute("SELECT id, refusal FROM outbox WHERE refusal IS NOT NULL ORDER BY rowid"))

    def get(self, key: str) -> Entry:
        ((photo, fields),) = self._execute("SELECT photo, fields FROM outbox WHERE id = ?", key)
        return Entry(key, photo, json.loads(fields))

    def acknowledge(self, key: str) -> None:
        self._execute("DELETE FROM outbox WHERE id = ?", key)

    def postpone(self, key: str) -> None:
        self._execute("UPDATE outbox SET attempts = attempts + 1 WHERE id = ?", key)

    def set_aside(self, key: str, reason: str) -> None:
        self._execute("UPDATE outbox SET refusal = ? WHERE id = ?", reason, key)

    def requeue(self, key: str, **corrections: str) -> None:
        """Sends a refused entry again, with these form fields replaced."""
        fields = json.dumps(self.get(key).fields | corrections)
        self._execute("UPDATE outbox SET refusal = NULL, fields = ? WHERE id = ?", fields, key)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        # A connection for each call lets an app capture in one thread while it syncs in another.
        with closing(sqlite3.connect(self._path, timeout=30)) as connection, connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            return connection.execute(statement, values).fetchall()
