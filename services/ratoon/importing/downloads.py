"""Fetches photos politely: each host at a steady pace, as long as it asks us to wait, and not once it seems gone."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version

import httpx

from ratoon_edge.errors import RatoonError
from ratoon_edge.photo import check_size

TRIES, REDIRECTS = 3, 5
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 300.0
SILENT_SECONDS, PHOTO_SECONDS = 20.0, 300.0
# Failures in a row, after which a host's other photos are not tried.
PATIENCE = 12
AGAIN = "import again later to fetch what is missing"


class NotFetched(RatoonError):
    pass


class _Passing(Exception):
    """A failure that another try may not meet."""


@dataclass
class _Host:
    # No request starts before either: its turn, and the end of a pause.
    turn: float = 0.0
    paused_until: float = 0.0
    failures: int = 0
    given_up: str | None = None


class Downloader:
    def __init__(self, rate: float) -> None:
        """`rate` is in requests a second, for each host."""
        self._interval = 1 / rate
        self._hosts: dict[bytes, _Host] = defaultdict(_Host)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._client = httpx.Client(
            # Without compression, what arrives is all that there is to hold in memory.
            headers={"User-Agent": f"Ratoon/{version('ratoon')}", "Accept-Encoding": "identity"},
            timeout=SILENT_SECONDS,
            follow_redirects=True,
            max_redirects=REDIRECTS,
            event_hooks={"request": [self._wait], "response": [self._drop_redirect_body]},
        )

    def get(self, url: str) -> bytes:
        for attempt in range(TRIES):
            try:
                return self._try(url, FIRST_PAUSE * 2**attempt)
            except _Passing as error:
                cause = error
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
                raise NotFetched(f"{url} cannot be fetched: {error}") from error
        raise NotFetched(f"{url} failed {TRIES} times, last with {cause}; {AGAIN}")

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _try(self, url: str, pause: float) -> bytes:
        try:
            with self._client.stream("GET", url) as response:
                if response.status_code in (408, 429) or response.is_server_error:
                    raise self._failed(response.url, f"HTTP {response.status_code}", max(pause, _asked_for(response)))
                self._hosts[response.url.netloc].failures = 0
                if not response.is_success:
                    raise NotFetched(f"{url} answers HTTP {response.status_code}")
                return _body(response)
        except (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError) as error:
            raise self._failed(error.request.url, str(error) or type(error).__name__, pause) from error

    def _failed(self, url: httpx.URL, cause: str, pause: float) -> _Passing:
        with self._lock:
            host = self._hosts[url.netloc]
            host.failures += 1
            host.paused_until = max(host.paused_until, time.monotonic() + pause)
            if pause > LONGEST_PAUSE:
                host.given_up = f"{url.host} asks for a pause of {pause:.0f} s"
            elif host.failures >= PATIENCE:
                host.given_up = f"{url.host} keeps failing, with {cause}"
        return _Passing(cause)

    def _wait(self, request: httpx.Request) -> None:
        while True:
            with self._lock:
                host, now = self._hosts[request.url.netloc], time.monotonic()
                if host.given_up or self._closed.is_set():
                    raise NotFetched(f"{host.given_up or 'the import was stopped'}; {AGAIN}")
                if (left := max(host.turn, host.paused_until) - now) <= 0:
                    host.turn = now + self._interval
                    return
            self._closed.wait(left)

    @staticmethod
    def _drop_redirect_body(response: httpx.Response) -> None:
        """httpx would read it whole, however long it is."""
        if response.has_redirect_location:
            response.stream.close()  # type: ignore[union-attr]
            response.stream = httpx.ByteStream(b"")


def _body(response: httpx.Response) -> bytes:
    declared = response.headers.get("Content-Length", "")
    check_size(int(declared) if declared.isdecimal() else 0)
    content, deadline = bytearray(), time.monotonic() + PHOTO_SECONDS
    for chunk in response.iter_raw():
        content += chunk
        check_size(len(content))
        if time.monotonic() > deadline:
            raise NotFetched(f"{response.url} took over {PHOTO_SECONDS:.0f} s; {AGAIN}")
    return bytes(content)


def _asked_for(response: httpx.Response) -> float:
    """Retry-After is a number of seconds, or a date."""
    said = response.headers.get("Retry-After", "").strip()
    try:
        if said.isdecimal():
            return float(said)
        return (parsedate_to_datetime(said).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    except ValueError:
        return 0.0
