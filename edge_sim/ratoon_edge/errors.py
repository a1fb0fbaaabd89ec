"""The root of Ratoon's exception tree, and the errors a device can meet."""

# The `type` of a 401 for a token that was not revoked, but is not known: the server was restored from a backup.
UNKNOWN_TOKEN = "urn:ratoon:unknown-token"


class RatoonError(Exception):
    """A failure whose message tells a person what was wrong."""


class PhotoError(RatoonError):
    """The bytes are not a whole picture in a format that Ratoon reads."""


class PhotoTooLarge(PhotoError):
    pass


class ModelError(RatoonError):
    """There is no model, or the file is not a classifier that runs here."""


class SyncError(RatoonError):
    """The server could not be reached, or did not give a usable answer. Trying later may work."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float = 0.0, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        self.retry_after = retry_after


class Refused(RatoonError):
    """The server will never take this request."""


class Untrusted(SyncError):
    """A manifest was refused. `cause` is `signature`, `project`, `replayed`, `expired` or `oversized`."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Damaged(SyncError):
    """What arrived is not what the manifest names."""


class OutboxFull(RatoonError):
    pass
