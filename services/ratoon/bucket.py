"""The object store as a bucket on any S3 server."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote, urlsplit

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from ratoon.config import Config
from ratoon.errors import Invalid, NotFound, Unavailable
from ratoon.objects import Objects, Stored

SIGNED_FOR = timedelta(hours=1)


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
        # The client's own defaults wait five minutes for a server that has stopped answering.
        pool = urllib3.PoolManager(
            maxsize=40,
            timeout=urllib3.Timeout(connect=5, read=60),
            retries=urllib3.Retry(total=2, backoff_factor=0.2, status_forcelist=[500, 502, 503, 504]),
        )
        try:
            self._client = Minio(
                endpoint=parts.netloc.rpartition("@")[2],
                access_key=access_key,
                secret_key=secret,
                secure=parts.scheme == "https",
                region=config.s3_region,
                http_client=pool,
            )
            with self._outages():
                self._make_bucket()
                self._public = config.s3_public_url and self._signer(str(config.s3_public_url), access_key, secret)
        except ValueError as error:
            raise Invalid(f"RATOON_S3_URL: {error}") from error

    def put(self, key: str, content: bytes) -> None:
        with self._outages():
            self._client.put_object(self._bucket, key, io.BytesIO(content), len(content))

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
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(f"the S3 server is unavailable: {error}") from error
