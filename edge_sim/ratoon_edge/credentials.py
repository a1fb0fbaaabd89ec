"""Whom the device speaks as, and whose signature it believes. Enrolment fixes both, unless the app gives them."""

import hashlib
from datetime import datetime
from typing import Any

from ratoon_edge.certificates import Knowledge
from ratoon_edge.client import MAX_EARLIER_TOKENS, Client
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
            state.set(shipped_key=public_key, pin=_stored(Pin(client.project, public_key)))

    def authorise(self) -> None:
        if not (self._token or self._state.get("token")):
            if self._key is None:
                raise SyncError("the device has no token; pass token= or enrolment_key=")
            token, public_key = self._client.enrol(self._key, self._state.get("earlier_tokens", []))
            first_pin = public_key and _stored(Pin(self._client.project, public_key))
            self._state.set(token=token, key_hash=self._key_hash, pin=self._state.get("pin") or first_pin)
        self._client.authorise(self._token or self._state.get("token"))

    def refused(self, is_unknown: bool) -> None:
        """A revoked device enrols anew only if the app has since shipped another key, so that revoking it holds."""
        token = self._state.get("token")
        if token and self._key and (is_unknown or self._state.get("key_hash") != self._key_hash):
            # The old token is the device's only proof that the photos sent with it are its own to erase.
            earlier = [*self._state.get("earlier_tokens", []), token]
            self._state.set(token=None, earlier_tokens=earlier[-MAX_EARLIER_TOKENS:])

    def pin(self) -> Pin | None:
        """None while the project has signed nothing."""
        if not self._state.get("pin") and (public_key := self._client.public_key()):
            self.keep(Pin(self._client.project, public_key))
        return Pin(**self._state.get("pin")) if self._state.get("pin") else None

    def keep(self, pin: Pin) -> None:
        signed_at = self._state.get("signed_at")
        # A date past the certificate's own is from a server whose clock is wrong, and would shut the device out.
        if pin.signed_at and pin.signed_at <= (self._client.certified_until or pin.signed_at):
            signed_at = pin.signed_at.isoformat()
        self._state.set(pin=_stored(pin), signed_at=signed_at)


def knowledge(state: State) -> Knowledge:
    """What the device can judge a certificate's dates by."""
    signed_at = state.get("signed_at")
    return Knowledge(datetime.fromisoformat(signed_at) if signed_at else None, has_pinned_key=bool(state.get("pin")))


def _stored(pin: Pin) -> dict[str, Any]:
    return {"project": pin.project, "key": pin.key, "sequence": pin.sequence}
