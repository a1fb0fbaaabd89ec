"""HTTPS from a device whose clock may be years wrong, to which every certificate looks expired or not yet valid."""

import ssl
from datetime import datetime
from email.utils import parsedate_to_datetime

import httpx

from ratoon_edge.clock import WRONG_BY, system_clock

# OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and _HAS_EXPIRED, and its X509_V_FLAG_NO_CHECK_TIME.
OUT_OF_DATE = (9, 10)
NO_CHECK_TIME = 0x200000


class ClockTolerant(httpx.BaseTransport):
    """Ignores a certificate's dates, and only those, when the server's time shows that this clock is wrong."""

    def __init__(self) -> None:
        self._strict = httpx.HTTPTransport()
        self._lenient: httpx.HTTPTransport | None = None

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return self._strict.handle_request(request)
        except httpx.ConnectError as error:
            if not _is_about_dates(error):
                raise
            if self._lenient is None:
                context = httpx.create_ssl_context()
                context.verify_flags |= NO_CHECK_TIME
                self._lenient = httpx.HTTPTransport(verify=context)
            # No token is sent until the clock is known to be at fault, and not the certificate.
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


def _is_about_dates(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in OUT_OF_DATE
