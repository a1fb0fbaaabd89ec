"""HTTPS from a device whose clock may be years wrong, to which every certificate looks expired or not yet valid."""

import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from ratoon_edge.certificates import Knowledge, objection
from ratoon_edge.clock import WRONG_BY, system_clock

# OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and _HAS_EXPIRED, and its X509_V_FLAG_NO_CHECK_TIME.
OUT_OF_DATE = (9, 10)
NO_CHECK_TIME = 0x200000


class ClockTolerant(httpx.BaseTransport):
    """Where OpenSSL refuses a certificate only for its dates, lets `certificates.objection` judge them instead."""

    def __init__(self, known: Callable[[], Knowledge] = Knowledge) -> None:
        self._known = known
        self._strict = httpx.HTTPTransport(verify=_context(known))
        self._lenient: httpx.HTTPTransport | None = None

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return self._strict.handle_request(request)
        except httpx.ConnectError as error:
            if not _is_about_dates(error):
                raise
            if self._lenient is None:
                context = _context(self._known)
                context.verify_flags |= NO_CHECK_TIME
                self._lenient = httpx.HTTPTransport(verify=context)
            # The server's time can only be a further reason to refuse: if it agrees, the certificate is at fault.
            probe = self._lenient.handle_request(httpx.Request("HEAD", request.url, extensions=request.extensions))
            probe.close()
            if abs((server_time(probe) or system_clock()) - system_clock()) < WRONG_BY:
                raise
            return self._lenient.handle_request(request)

    def close(self) -> None:
        for transport in filter(None, (self._strict, self._lenient)):
            transport.close()


def server_time(response: httpx.Response) -> datetime | None:
    try:
        instant = parsedate_to_datetime(response.headers.get("Date", ""))
    except (ValueError, OverflowError):
        return None
    return instant if instant.tzinfo else None


def certificate_expiry(response: httpx.Response) -> datetime | None:
    """When the certificate of the connection that is carrying this response expires. None without TLS."""
    stream = response.extensions.get("network_stream")
    connection = stream.get_extra_info("ssl_object") if stream else None
    return _expiry(connection) if hasattr(connection, "get_verified_chain") else None


def _context(known: Callable[[], Knowledge]) -> ssl.SSLContext:
    """A context that checks every connection as part of its handshake, and so before any token is sent."""

    class Checked(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            # Python has had the verified chain since 3.10, but only on this object until 3.13.
            expiry = _expiry(self._sslobj)  # type: ignore[attr-defined]
            if reason := objection(expiry, system_clock(), known()) if expiry else "the certificate has no dates":
                raise ssl.SSLError(ssl.SSL_ERROR_SSL, reason)

    context = httpx.create_ssl_context()
    context.sslsocket_class = Checked
    return context


def _expiry(connection: Any) -> datetime | None:
    """The first expiry in the verified chain. None if the chain was not verified."""
    dates = [certificate.get_info()["notAfter"] for certificate in connection.get_verified_chain() or []]
    return min((datetime.fromtimestamp(ssl.cert_time_to_seconds(date), UTC) for date in dates), default=None)


def _is_about_dates(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in OUT_OF_DATE
