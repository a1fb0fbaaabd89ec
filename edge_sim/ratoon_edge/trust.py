"""Whether to believe a manifest: a pure function of its bytes, what the device has pinned, and the time.

A device trusts one key. It moves to another only on a statement that the key it trusts has signed, and it
never accepts a manifest older than one it has accepted.
"""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

from ratoon_edge.errors import Untrusted

ALGORITHM = "ES256"
# The JWS `typ` of each kind of statement, so that one cannot stand for the other.
MANIFEST, ROTATION = "ratoon-manifest", "ratoon-rotation"
MAX_BYTES = 100_000


@dataclass(frozen=True)
class Pin:
    project: str
    key: dict[str, Any]
    sequence: int = 0
    # When the manifest with that sequence was signed.
    signed_at: datetime | None = field(default=None, compare=False)


def verify(signed: bytes, pin: Pin, now: datetime) -> tuple[dict[str, Any], Pin]:
    """The manifest, and what to pin from now on."""
    if len(signed) > MAX_BYTES:
        raise Untrusted("oversized", f"the manifest has more than {MAX_BYTES} bytes")
    try:
        key = pin.key
        # The rotations are read before the manifest is believed; each carries a signature of its own.
        for rotation in json.loads(jws.extract_compact(signed).payload)["rotations"]:
            if jws.extract_compact(rotation.encode()).headers()["kid"] == key["kid"]:
                key = _payload(rotation.encode(), key, ROTATION, pin.project)["key"]
        manifest = _payload(signed, key, MANIFEST, pin.project)
        sequence, expiry = int(manifest["sequence"]), datetime.fromisoformat(manifest["expires_at"])
        signed_at = datetime.fromisoformat(manifest["issued_at"]) if "issued_at" in manifest else None
    except (JoseError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Untrusted("signature", f"the manifest is not signed by the pinned key: {error!r}") from error
    if sequence < pin.sequence:
        raise Untrusted("replayed", f"the manifest's sequence is {sequence}, and {pin.sequence} was seen before")
    if expiry <= now:
        raise Untrusted("expired", f"the manifest expired at {manifest['expires_at']}")
    return manifest, Pin(pin.project, key, sequence, signed_at)


def _payload(signed: bytes, key: dict[str, Any], kind: str, project: str) -> dict[str, Any]:
    statement = jws.deserialize_compact(signed, ECKey.import_key(key), [ALGORITHM])
    if statement.headers()["typ"] != kind:
        raise ValueError(f"it is not a {kind}")
    payload: dict[str, Any] = json.loads(statement.payload)
    if payload["project"] != project:
        raise Untrusted("project", f"the manifest is for the project {payload['project']!r}")
    return payload
