"""The object store as a bucket on any S3 server."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree.ElementTree import ParseError

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error
from minio.helpers import MAX_PART_SIZE

from ratoon import retry_after
from ratoon.config import Config
from ratoon.errors import Invalid, NotFound, Unavailable
from ratoon.objects import Objects, Stored

SIGNED_FOR = timedelta(hours=1)
RETRIED_STATUSES = (429, 500, 502, 503, 504)
# A request may be waiting for the store, and is better answered with a 503 than held for long.
LONGEST_PAUSE_SECONDS = 5.0
BLOCK_BYTES = 1024 * 1024
# S3 may send spaces, to keep the connection alive, before it knows the outcome.
ERROR_DOCUMENT = re.compile(rb"\s*(<\?xml[^>]*>)?\s*<Error[\s>]")


class _Retry(urllib3.Retry):
    """urllib3's own would sleep for hours if Retry-After said so, and gives up on a value that it cannot read."""

    def parse_retry_after(self, header: str) -> float:
        return min(retry_after.seconds(header, datetime.now(UTC)), LONGEST_PAUSE_SECONDS)


class _Connections(urllib3.PoolManager):
    """Carries the MinIO client's requests, and fails those whose 200 holds an error, which it takes for success."""

    def __init__(self) -> None:
        super().__init__(
            maxsize=40,
            # The client's own defaults wait five minutes for a server that has stopped answering.
            timeout=urllib3.Timeout(connect=5, read=60),
            retries=_Retry(total=4, connect=2, read=2, other=2, backoff_factor=0.2, status_forcelist=RETRIED_STATUSES),
        )

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> urllib3.BaseHTTPResponse:  # type: ignore[override]
        body = options.get("body")
        if isinstance(body, bytes) and len(body) > BLOCK_BYTES:
            # The connect timeout also bounds each write, which a large object in one piece could not meet.
            options["body"] = [memoryview(body)[at : at + BLOCK_BYTES] for at in range(0, len(body), BLOCK_BYTES)]
        response = super().urlopen(method, url, redirect, **options)
        # Only an object's own bytes are streamed, and those may be anything.
        if options["preload_content"] and response.status == 200 and ERROR_DOCUMENT.match(response.data):
            raise S3Error.fromxml(response)
        return response


class Bucket(Objects):
    """`url` is `http[s]://[ACCESS_KEY:SECRET_KEY@]HOST[:PORT][/BUCKET]`."""

    def __init__(self, url: str, config: Config) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise Invalid("RATOON_S3_URL must be of the form https://HOST:PORT/BUCKET, or the same with http")
        access_key = config.s3_access_key or unquote(parts.username or "")
        secret = config.s3_secret_key.get_secret_value() if config.s3_secret_key else unquote(parts.password or "")
        if not access_key or not secret:
            raise Invalid("set RATOON_S3_ACCESS_KEY and RATOON_S3_SECRET_KEY, or put them in RATOON_S3_URL")
        self._bucket = parts.path.strip("/") or "ratoon"
        try:
            self._client = Minio(
                endpoint=parts.netloc.rpartition("@")[2],
                access_key=access_key,
                secret_key=secret,
                secure=parts.scheme == "https",
                region=config.s3_region,
                http_client=_Connections(),
            )
            with self._outages():
                self._make_bucket()
                self._public = config.s3_public_url and self._signer(str(config.s3_public_url), access_key, secret)
        except ValueError as error:
            raise Invalid(f"RATOON_S3_URL: {error}") from error

    def put(self, key: str, content: bytes) -> None:
        # One request stores all of an object or none. An upload in parts can fail after its 200, and leave parts.
        with self._outages():
            stored = self._client.put_object(
                self._bucket, key, io.BytesIO(content), len(content), part_size=MAX_PART_SIZE
            )
        if not stored.etag:
            raise Unavailable(f"the S3 server did not confirm that it stored {key}: its answer has no ETag")

    def get(self, key: str) -> bytes:
        with self._outages(key):
            response = self._client.get_object(self._bucket, key)
            try:
                return response.read()
            finally:
                response.close()
                response.release_conn()

    def delete(self, key: str) -> None:
        with self._outages():
            self._client.remove_object(self._bucket, key)

    def listing(self, folder: str) -> Iterator[str]:
        with self._outages():
            listed = self._client.list_objects(self._bucket, f"{folder}/", recursive=True)
            yield from (str(item.object_name) for item in listed if not item.is_dir)

    def stat(self, key: str) -> Stored | None:
        with suppress(NotFound), self._outages(key):
            found = self._client.stat_object(self._bucket, key)
            return Stored(found.size or 0, found.last_modified or datetime.now(UTC))
        return None

    def public_url(self, key: str) -> str | None:
        return self._public.presigned_get_object(self._bucket, key, SIGNED_FOR) if self._public else None

    def check(self) -> None:
        with self._outages():
            if not self._client.bucket_exists(self._bucket):
                raise Unavailable(f"the bucket {self._bucket} is gone")

    def _signer(self, url: str, access_key: str, secret: str) -> Minio:
        """A signature covers the host's name. With its region given, this client never connects."""
        if (parts := urlsplit(url)).path.strip("/") not in ("", self._bucket):
            raise Invalid("RATOON_S3_PUBLIC_URL must be of the form https://HOST:PORT")
        signed = parse_qs(urlsplit(self._client.presigned_get_object(self._bucket, "any")).query)
        region = signed["X-Amz-Credential"][0].split("/")[-3]
        return Minio(parts.netloc, access_key, secret, secure=parts.scheme == "https", region=region)

    def _make_bucket(self) -> None:
        try:
            if not self._client.bucket_exists(self._bucket):
                self._client.make_bucket(self._bucket)
        except S3Error as error:
            if error.code not in ("BucketAlreadyOwnedByYou", "BucketAlreadyExists"):
                raise

    @contextmanager
    def _outages(self, key: str = "") -> Iterator[None]:
        try:
            yield
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise NotFound(f"the object store has no {key}") from error
            raise Unavailable(f"the S3 server refused: {error.code}, {error.message}") from error
        except (MinioException, ParseError, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(f"the S3 server is unavailable: {error}") from error
