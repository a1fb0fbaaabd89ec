"""An httpx transport for servers that are not ours: it has a deadline, and can keep to public addresses.

httpx's own timeouts bound each silence, so a server that drips its answer a byte at a time never meets them.
Both limits are applied at the socket, where they hold for headers, bodies and every redirect alike.
"""

import math
import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpcore
import httpx

from ratoon import addresses


class Overdue(httpx.TransportError):
    """The deadline passed before the whole answer had come."""


class NotPublic(httpx.TransportError):
    """The host is not known to be on the public internet, so nothing was sent to it."""


class Deadline(threading.local):
    """When the requests of the calling thread have to end. Each thread has its own time."""

    _ends_at = math.inf

    def start(self, seconds: float) -> None:
        self._ends_at = time.monotonic() + seconds

    def postpone(self, seconds: float) -> None:
        self._ends_at += seconds

    @contextmanager
    def bounding(self, timeout: float | None) -> Iterator[float]:
        """Yields the timeout for one operation on a socket, cut down to the time that is left."""
        left = self._ends_at - time.monotonic()
        if left <= 0:
            raise Overdue("the answer took too long")
        try:
            yield left if timeout is None else min(timeout, left)
        except httpcore.TimeoutException as error:
            if timeout is None or left <= timeout:
                raise Overdue("the answer took too long") from error
            raise


class Transport(httpx.BaseTransport):
    """Connects directly, or through the proxy that the environment names for the request's scheme."""

    def __init__(self, deadline: Deadline, *, allow_private: bool) -> None:
        self._deadline = deadline
        self._allow_private = allow_private
        # By the URL of the proxy, and under None for direct connections.
        self._routes: dict[str | None, httpx.HTTPTransport] = {}
        self._lock = threading.Lock()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = _proxy_for(request.url)
        if proxy and not self._allow_private:
            # The proxy makes the connection, so all that can be checked is what the name means here.
            try:
                _resolve(request.url.raw_host.decode(), None, allow_private=False)
            except httpcore.ConnectError as error:
                raise NotPublic(f"{request.url.host} cannot be looked up here, so it may be private") from error
        return self._route(proxy).handle_request(request)

    def close(self) -> None:
        with self._lock:
            for route in self._routes.values():
                route.close()

    def _route(self, proxy: str | None) -> httpx.HTTPTransport:
        with self._lock:
            if proxy not in self._routes:
                route = httpx.HTTPTransport(proxy=proxy)
                # httpx has no argument for httpcore's network backend.
                assert isinstance(route._pool._network_backend, httpcore.SyncBackend)
                # A proxy is the operator's own choice, wherever it is.
                route._pool._network_backend = _Backend(self._deadline, self._allow_private or proxy is not None)
                self._routes[proxy] = route
            return self._routes[proxy]


class _Backend(httpcore.SyncBackend):
    """Looks a host up once and connects to the very addresses that it checked, so DNS cannot change its answer."""

    def __init__(self, deadline: Deadline, allow_private: bool) -> None:
        self._deadline = deadline
        self._allow_private = allow_private

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        connect_tcp = super().connect_tcp

        def connect(address: str) -> _Stream:
            with self._deadline.bounding(timeout) as seconds:
                return _Stream(connect_tcp(address, port, seconds, local_address, socket_options), self._deadline)

        *preferred, last = _resolve(host, port, allow_private=self._allow_private)
        for address in preferred:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return connect(address)
        return connect(last)


class _Stream(httpcore.NetworkStream):
    """A connection on which nothing waits past the deadline."""

    def __init__(self, stream: httpcore.NetworkStream, deadline: Deadline) -> None:
        self._stream = stream
        self._deadline = deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self._deadline.bounding(timeout) as seconds:
            return self._stream.read(max_bytes, seconds)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._deadline.bounding(timeout) as seconds:
            self._stream.write(buffer, seconds)

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        with self._deadline.bounding(timeout) as seconds:
            return _Stream(self._stream.start_tls(ssl_context, server_hostname, seconds), self._deadline)

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _resolve(host: str, port: int | None, *, allow_private: bool) -> list[str]:
    """The host's numeric addresses, best first. Raises NotPublic if any of them is not allowed."""
    try:
        found = [str(answer[4][0]) for answer in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, OverflowError) as error:
        raise httpcore.ConnectError(str(error)) from error
    private = [address for address in found if not addresses.is_public(address)]
    if private and not allow_private:
        raise NotPublic(f"{host} is at the private or loopback address {private[0]}")
    return found


def _proxy_for(url: httpx.URL) -> str | None:
    """The proxy that `HTTP_PROXY`, `HTTPS_PROXY` or `ALL_PROXY` names, unless `NO_PROXY` lists the host."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(urllib.request.proxy_bypass(host) for host in (url.netloc.decode(), url.host)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
