"""The device's HTTP calls. Every failure becomes a SyncError (try later) or Refused (never)."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from ratoon_edge.errors import Refused, SyncError
from ratoon_edge.outbox import Entry
from ratoon_edge.photo import MAX_BYTES

VERSION_HEADER = "Ratoon-Model-Version"
# These blame the observation. Any other status may come from a proxy, an outage or a token that can be mended.
REFUSED_FOR_GOOD = frozenset({400, 409, 413, 415, 422})
TIMEOUT = httpx.Timeout(60.0, connect=15.0)


@dataclass(frozen=True)
class Offer:
    """The release that a manifest names."""

    version: int
    url: str
    sha256: str
    size: int


class Client:
    def __init__(self, project_url: str, transport: httpx.BaseTransport | None = None) -> None:
        self._http = httpx.Client(base_url=project_url, transport=transport, timeout=TIMEOUT)
        self._etag = ""
        self._offer: Offer | None = None

    def authorise(self, token: str) -> None:
        self._http.headers["Authorization"] = f"Bearer {token}"

    def close(self) -> None:
        self._http.close()

    def enrol(self, key: str) -> str:
        with self._call("POST", "devices", headers={"Authorization": f"Bearer {key}"}) as response:
            return str(_json(response)["token"])

    def upload(self, entry: Entry) -> None:
        if len(entry.photo) > MAX_BYTES:
            raise Refused("the photo is over 25 MB")
        form = entry.fields | {"id": entry.id}
        files = {"image": ("photo", entry.photo)}
        with self._call("POST", "observations", REFUSED_FOR_GOOD, data=form, files=files) as response:
            # A Wi-Fi sign-in page answers 200 too; only our hash shows that the server has the photo.
            if _json(response)["sha256"] != hashlib.sha256(entry.photo).hexdigest():
                raise SyncError("the server acknowledged other bytes than were sent")

    def poll(self, running_version: int) -> Offer | None:
        """The release on offer, or None while the project has no model."""
        headers = {VERSION_HEADER: str(running_version)} | ({"If-None-Match": self._etag} if self._etag else {})
        with self._call("GET", "manifest", headers=headers) as response:
            if response.status_code != httpx.codes.NOT_MODIFIED:
                self._offer = _offer(_json(response))
                self._etag = response.headers.get("ETag", "")
        return self._offer

    def download(self, offer: Offer, path: Path) -> None:
        """Fills `path` with the artifact, going on from the bytes that it already holds."""
        with path.open("ab") as file:
            if file.tell() >= offer.size:
                return
            url = self._http.base_url.join(offer.url)
            if (url.scheme, url.netloc) != (self._http.base_url.scheme, self._http.base_url.netloc):
                raise SyncError(f"the manifest points to another server, {url.host}")
            headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
            with self._call("GET", url, headers=headers) as response:
                if response.status_code != httpx.codes.PARTIAL_CONTENT:
                    file.seek(file.truncate(0))
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if file.tell() > offer.size:
                        break

    @contextmanager
    def _call(
        self, method: str, url: httpx.URL | str, for_good: frozenset[int] = frozenset(), **options: Any
    ) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, url, **options) as response:
                # A proxy's refusal, such as its own size limit, can be mended by the operator.
                if response.status_code in for_good and _is_problem(response):
                    raise Refused(_cause(response))
                if not response.is_success and response.status_code != httpx.codes.NOT_MODIFIED:
                    wait = response.headers.get("Retry-After", "")
                    raise SyncError(
                        _cause(response),
                        status=response.status_code,
                        retry_after=float(wait) if wait.isdecimal() else 0.0,
                    )
                yield response
        except httpx.HTTPError as error:
            raise SyncError(f"the connection failed: {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise SyncError(f"the reply did not come from a Ratoon server: {error!r}") from error


def _json(response: httpx.Response) -> Any:
    response.read()
    return response.json()


def _offer(manifest: Any) -> Offer | None:
    if (artifact := manifest["artifact"]) is None:
        return None
    # The hash becomes part of a file name, so it has to be hexadecimal.
    sha256 = bytes.fromhex(artifact["sha256"]).hex()
    return Offer(int(manifest["version"]), str(artifact["url"]), sha256, int(artifact["size"]))


def _is_problem(response: httpx.Response) -> bool:
    return str(response.headers.get("Content-Type")).startswith("application/problem+json")


def _cause(response: httpx.Response) -> str:
    return f"{response.status_code}: {_json(response)['detail'] if _is_problem(response) else response.reason_phrase}"
