"""The device's token: given by the app, or got once with an enrolment key and kept on disk."""

import hashlib
import json
from pathlib import Path

from ratoon_edge.client import Client
from ratoon_edge.durable import write_durably
from ratoon_edge.errors import SyncError


class Credentials:
    def __init__(self, path: Path, client: Client, token: str | None, enrolment_key: str | None) -> None:
        self._path = path
        self._client = client
        self._key = enrolment_key
        self._key_hash = hashlib.sha256((enrolment_key or "").encode()).hexdigest()
        self._saved: dict[str, str] = {}
        if token:
            self._saved = {"token": token, "key_hash": self._key_hash}
        elif path.exists():
            self._saved = json.loads(path.read_bytes())

    def authorise(self) -> None:
        if not self._saved:
            if self._key is None:
                raise SyncError("the device has no token; pass token= or enrolment_key=")
            saved = {"token": self._client.enrol(self._key), "key_hash": self._key_hash}
            write_durably(self._path, json.dumps(saved).encode())
            self._saved = saved
        self._client.authorise(self._saved["token"])

    def refused(self) -> None:
        """Enrols anew only if the app has since shipped another key, so that revoking one device holds."""
        if self._key and self._saved.get("key_hash") != self._key_hash:
            self._saved = {}
