"""What the bucket makes of an S3 server that misbehaves."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from ratoon.errors import Unavailable
from ratoon.stores import Stores

ERROR = b'<?xml version="1.0"?>\n  <Error><Code>InternalError</Code><Message>Try again</Message></Error>'
LARGE = bytes(range(256)) * 24_000


class S3(BaseHTTPRequestHandler):
    """Gives the server's `answers` first. After those it stores what comes whole, and loses what comes in parts."""

    def do_HEAD(self):
        self.answer(200)

    def do_GET(self):
        self.answer(*(self.server.answers.pop(0) if self.server.answers else (200, {}, self.server.stored[self.path])))

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.answers:
            return self.answer(*self.server.answers.pop(0))
        if "partNumber" not in self.path:
            self.server.stored[self.path] = content
        self.answer(200, {"ETag": '"tag"'})

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        started = b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"
        self.answer(200, {}, ERROR if "uploadId" in self.path else started)

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Type": "application/xml", "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), S3) as server:
        server.answers, server.stored, server.pauses = [], {}, []
        monkeypatch.setattr(urllib3.util.retry, "time", SimpleNamespace(sleep=server.pauses.append, time=lambda: 0))
        monkeypatch.setenv("RATOON_S3_URL", f"http://key:secret@127.0.0.1:{server.server_port}/bucket")
        monkeypatch.setenv("RATOON_S3_REGION", "here")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with Stores() as stores:
            server.objects = stores.objects
            yield server
        server.shutdown()


def test_a_large_object_is_stored_when_put_returns(s3):
    s3.objects.put("photo", LARGE)
    assert s3.stored == {"/bucket/photo": LARGE}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, {"ETag": '"tag"'}, ERROR), "InternalError"),
        ((200, {}, b"<html>Sign in</html>"), "no ETag"),
        ((403, {}, b"<Err"), "unavailable"),
    ],
)
def test_a_put_that_is_not_confirmed_fails(s3, answer, cause):
    s3.answers.append(answer)
    with pytest.raises(Unavailable, match=cause):
        s3.objects.put("photo", b"bytes")


def test_an_error_in_a_200_fails_a_listing_but_may_be_an_objects_bytes(s3):
    s3.answers.append((200, {}, ERROR))
    with pytest.raises(Unavailable, match="InternalError"):
        s3.objects.keys("photos")
    s3.objects.put("odd", ERROR)
    assert s3.objects.get("odd") == ERROR


@pytest.mark.parametrize("retry_after", [None, "86400", "soon", f"Wed, 21 Oct {'9' * 30} 07:28:00 GMT"])
def test_a_429_is_tried_again_after_a_short_pause(s3, retry_after):
    s3.answers += [(429, {"Retry-After": retry_after} if retry_after else {})] * 3
    s3.objects.put("photo", LARGE)
    assert s3.stored == {"/bucket/photo": LARGE}
    assert 0 < max(s3.pauses) <= 5


def test_a_server_that_stays_busy_is_unavailable(s3):
    s3.answers += [(429,)] * 10
    with pytest.raises(Unavailable, match="429"):
        s3.objects.put("photo", b"bytes")
