"""Fetches photos politely: each host at a steady pace, as long as it asks us to wait, and not once it seems gone."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import httpx

from ratoon import outbound, retry_after
from ratoon_edge.errors import RatoonError
from ratoon_edge.photo import check_size

TRIES, REDIRECTS = 3, 5
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 300.0
SILENT_SECONDS, PHOTO_SECONDS = 20.0, 300.0
# Failures in a row, after which a host's other photos are not tried.
PATIENCE = 12
AGAIN = "import again later to fetch what is missing"
IF_TRUSTED = "if you trust the table, import it with --allow-private-urls"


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
    def __init__(self, rate: float, allow_private: bool = False) -> None:
        """`rate` is in requests a second, for each host. Only public addresses are asked, unless `allow_private`."""
        self._interval = 1 / rate
        self._hosts: dict[bytes, _Host] = defaultdict(_Host)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._deadline = outbound.Deadline()
        self._client = httpx.Client(
            transport=outbound.Transport(self._deadline, allow_private=allow_private),
            # Without compression, what arrives is all that there is to hold in memory.
            headers={"User-Agent": f"Ratoon/{version('ratoon')}", "Accept-Encoding": "identity"},
            timeout=SILENT_SECONDS,
            follow_redirects=True,
            max_redirects=REDIRECTS,
            event_hooks={"request": [self._wait], "response": [self._drop_redirect_body]},
        )

    def get(self, url: str) -> bytes:
        """The photo's bytes. Its tries and redirects share one time limit, which leaves out our own pauses."""
        self._deadline.start(PHOTO_SECONDS)
        for attempt in range(TRIES):
            try:
                return self._try(url, FIRST_PAUSE * 2**attempt)
            except _Passing as error:
                cause = error
            except outbound.NotPublic as error:
                raise NotFetched(f"{url} was not fetched: {error}; {IF_TRUSTED}") from error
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
                    asked = retry_after.seconds(response.headers.get("Retry-After", ""), datetime.now(UTC))
                    raise self._failed(response.url, f"HTTP {response.status_code}", max(pause, asked))
                content = _body(response) if response.is_success else None
                self._hosts[response.url.netloc].failures = 0
                if content is None:
                    raise NotFetched(f"{url} answers HTTP {response.status_code}")
                return content
        except outbound.Overdue as error:
            self._failed(error.request.url, "answers that take too long", pause)
            raise NotFetched(f"{url} took over {PHOTO_SECONDS:.0f} s; {AGAIN}") from error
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
            self._deadline.postpone(left)

    @staticmethod
    def _drop_redirect_body(response: httpx.Response) -> None:
        """httpx would read it whole, however long it is."""
        if response.has_redirect_location:
            response.stream.close()  # type: ignore[union-attr]
            response.stream = httpx.ByteStream(b"")


def _body(response: httpx.Response) -> bytes:
    declared = response.headers.get("Content-Length", "")
    check_size(int(declared) if declared.isdecimal() else 0)
    content = bytearray()
    for chunk in response.iter_raw():
        content += chunk
        check_size(len(content))
    return bytes(content)
