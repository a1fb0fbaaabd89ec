"""Whom the device speaks as, and whose signature it believes. Enrolment fixes both, unless the app gives them."""

import hashlib
from dataclasses import asdict
from typing import Any

from ratoon_edge.client import Client
from ratoon_edge.errors import SyncError
from ratoon_edge.state import State
from ratoon_edge.trust import Pin


class Credentials:
    def __init__(
        self,
        state: State,
        client: Client,
        token: str | None,
        enrolment_key: str | None,
        public_key: dict[str, Any] | None,
    ) -> None:
        self._state = state
        self._client = client
        self._token = token
        self._key = enrolment_key
        self._key_hash = hashlib.sha256((enrolment_key or "").encode()).hexdigest()
        # An app that ships the key it always did must not undo a rotation that the device has followed.
        if public_key and public_key != state.get("shipped_key"):
            state.set(shipped_key=public_key, pin=asdict(Pin(client.project, public_key)))

    def authorise(self) -> None:
        if not (self._token or self._state.get("token")):
            if self._key is None:
                raise SyncError("the device has no token; pass token= or enrolment_key=")
            token, public_key = self._client.enrol(self._key)
            first_pin = public_key and asdict(Pin(self._client.project, public_key))
            self._state.set(token=token, key_hash=self._key_hash, pin=self._state.get("pin") or first_pin)
        self._client.authorise(self._token or self._state.get("token"))

    def refused(self, is_unknown: bool) -> None:
        """A revoked device enrols anew only if the app has since shipped another key, so that revoking it holds."""
        if self._key and (is_unknown or self._state.get("key_hash") != self._key_hash):
            self._state.set(token=None)

    def pin(self) -> Pin | None:
        """None while the project has signed nothing."""
        if not self._state.get("pin") and (public_key := self._client.public_key()):
            self.keep(Pin(self._client.project, public_key))
        return Pin(**self._state.get("pin")) if self._state.get("pin") else None

    def keep(self, pin: Pin) -> None:
        self._state.set(pin=asdict(pin))
