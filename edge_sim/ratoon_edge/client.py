"""The device's HTTP calls. Every failure becomes a SyncError (try later) or Refused (never)."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from ratoon_edge import media, trust
from ratoon_edge.clock import Clock
from ratoon_edge.errors import Refused, SyncError
from ratoon_edge.offers import File
from ratoon_edge.outbox import Entry
from ratoon_edge.transport import certificate_expiry, server_time

VERSION_HEADER, FAILED_HEADER = "Ratoon-Model-Version", "Ratoon-Failed-Version"
FAILURE_HEADER, CHANNEL_HEADER = "Ratoon-Failure", "Ratoon-Channel"
MAX_EARLIER_TOKENS = 20
# These blame the observation. Any other status may come from an outage, or a token that can be mended.
REFUSED_FOR_GOOD = frozenset({400, 409, 413, 415, 422})
TIMEOUT = httpx.Timeout(60.0, connect=15.0)


class Client:
    def __init__(self, project_url: str, transport: httpx.BaseTransport, clock: Clock) -> None:
        self._http = httpx.Client(base_url=project_url, transport=transport, timeout=TIMEOUT)
        self._clock = clock
        self._etag, self._manifest = "", b""
        self.project = self._http.base_url.path.rstrip("/").rpartition("/")[2]
        # Whether a CDN may have answered the last poll, so that the server never saw its report.
        self.is_cached = False
        # How far the server's clock was ahead of the device's at the last reply; None until there is one.
        self.clock_error: timedelta | None = None
        # When the certificate that the last manifest came under expires; None without TLS.
        self.certified_until: datetime | None = None

    def authorise(self, token: str) -> None:
        self._http.headers["Authorization"] = f"Bearer {token}"

    def close(self) -> None:
        self._http.close()

    def now(self) -> datetime:
        """By the server's clock."""
        return self._clock() + (self.clock_error or timedelta())

    def enrol(self, enrolment_key: str, earlier_tokens: Sequence[str] = ()) -> tuple[str, dict[str, Any] | None]:
        """A token, and the key that signs the project's manifests, if it has one yet."""
        headers = {"Authorization": f"Bearer {enrolment_key}"}
        body = {"earlier_tokens": list(earlier_tokens)} if earlier_tokens else None
        with self._call("POST", "devices", headers=headers, json=body) as response:
            answer = _json(response)
            return str(answer["token"]), answer["public_key"]

    def public_key(self) -> dict[str, Any] | None:
        with self._call("GET", "key") as response:
            key: dict[str, Any] | None = _json(response)["public_key"]
            return key

    def upload(self, entry: Entry) -> None:
        form = entry.fields | {"id": entry.id}
        parts = media.unpack(entry.photo)
        files = {role: (role, content) for role, content in parts.items()}
        with self._call("POST", "observations", REFUSED_FOR_GOOD, data=form, files=files) as response:
            # A Wi-Fi sign-in page answers 200 too; only our hashes show that the server has the pictures.
            if _json(response)["media"] != media.hashes(parts):
                raise SyncError("the server acknowledged other bytes than were sent")

    def erase(self, upload_id: str | None) -> int:
        """Erases the photo that was sent with this id, or with None all the contributor's. Returns how many."""
        path = "observations" if upload_id is None else f"uploads/{quote(upload_id, safe='')}"
        with self._call("DELETE", f"contributors/me/{path}", params={"erase": True}) as response:
            return int(_json(response)["withdrawn"])

    def manifest(self, report: Mapping[str, str]) -> bytes:
        """The signed manifest, not yet verified, and cut short just past the limit."""
        headers = {**report, **({"If-None-Match": self._etag} if self._etag else {})}
        with self._call("GET", "manifest.jws", headers=headers) as response:
            self.is_cached = "public" in response.headers.get("Cache-Control", "")
            self.certified_until = certificate_expiry(response)
            if response.status_code != httpx.codes.NOT_MODIFIED:
                content = b""
                for chunk in response.iter_bytes():
                    if len(content := content + chunk) > trust.MAX_BYTES:
                        break
                self._etag, self._manifest = response.headers.get("ETag", ""), content
        return self._manifest

    def report(self, report: Mapping[str, str]) -> None:
        with self._call("POST", "reports", headers=report):
            pass

    def forget_manifest(self) -> None:
        """A bad copy may carry the good one's ETag."""
        self._etag = ""

    def download(self, wanted: File, path: Path) -> None:
        """Fills `path`, going on from the bytes that it already holds."""
        with path.open("ab") as file:
            if file.tell() >= wanted.size:
                return
            url = self._http.base_url.join(wanted.url)
            if (url.scheme, url.netloc) != (self._http.base_url.scheme, self._http.base_url.netloc):
                raise SyncError(f"the manifest points to another server, {url.host}")
            # The server may redirect to its object store, to which httpx does not pass the token on.
            headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
            with self._call("GET", url, headers=headers, follow_redirects=True) as response:
                if response.status_code != httpx.codes.PARTIAL_CONTENT:
                    file.seek(file.truncate(0))
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if file.tell() > wanted.size:
                        break
            if file.tell() < wanted.size:
                raise SyncError(f"the download of {wanted.url} ended early")

    @contextmanager
    def _call(
        self, method: str, url: httpx.URL | str, for_good: frozenset[int] = frozenset(), **options: Any
    ) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, url, **options) as response:
                # A cache may keep a file, and its date, for a year.
                if not options.get("follow_redirects") and (told := server_time(response)):
                    self.clock_error = told - self._clock()
                # A proxy's refusal, such as its own size limit, can be mended by the operator.
                if response.status_code in for_good and _is_problem(response):
                    raise Refused(_cause(response))
                if not response.is_success and response.status_code != httpx.codes.NOT_MODIFIED:
                    wait = response.headers.get("Retry-After", "")
                    raise SyncError(
                        _cause(response),
                        status=response.status_code,
                        retry_after=float(wait) if wait.isdecimal() else 0.0,
                        kind=_json(response).get("type", "") if _is_problem(response) else "",
                    )
                yield response
        except httpx.HTTPError as error:
            raise SyncError(f"the connection failed: {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise SyncError(f"the reply did not come from a Ratoon server: {error!r}") from error


def _json(response: httpx.Response) -> Any:
    response.read()
    return response.json()


def _is_problem(response: httpx.Response) -> bool:
    return str(response.headers.get("Content-Type")).startswith("application/problem+json")


def _cause(response: httpx.Response) -> str:
    return f"{response.status_code}: {_json(response)['detail'] if _is_problem(response) else response.reason_phrase}"
