"""What a busy object store does in the ordinary way, from a scripted server on loopback."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage import s3_client
from seatrial_workloads.storage.s3_store import PART_BYTES, S3Store
from seatrial_workloads.storage.store import StorageError

CONTENT = bytes(range(100))


class Handler(BaseHTTPRequestHandler):
    """Each request for an object takes the server's next mishap: a status, `lost` or `cut`."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", sent=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", "tag")
        self.end_headers()
        self.wfile.write(body[:sent])
        self.close_connection = sent is not None

    def do_HEAD(self):
        self.answer(200 if self.server.created else 404)

    def do_GET(self):
        if "list-type" in self.path:
            return self.answer(200, b"<ListBucketResult/>")
        if isinstance(mishap := next(self.server.mishaps, None), int):
            return self.answer(mishap, b"<Error><Code>SlowDown</Code></Error>")
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        return self.answer(200, CONTENT[int(first) : int(last or 99) + 1], 25 if mishap else None)

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if "partNumber" in self.path or self.path.endswith("?uploads"):
            return self.answer(200, b"<Result><UploadId>1</UploadId></Result>")
        if self.server.created:
            return self.answer(404 if "uploadId" in self.path else 412)
        if isinstance(mishap := next(self.server.mishaps, None), int):
            return self.answer(mishap, b"<Error><Code>SlowDown</Code></Error>")
        self.server.created = self.close_connection = True
        return None if mishap else self.answer(200)

    do_POST = do_PUT


@pytest.fixture
def store_with(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "any")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(s3_client, "_LONGEST_PAUSE_S", 0.02)

    def make(mishaps):
        server.mishaps, server.created = iter(mishaps), False
        return S3Store("s3://bucket/place")

    with contextlib.closing(server.socket):
        yield make
        server.shutdown()


def test_a_write_whose_answer_was_lost_has_succeeded_and_a_second_write_has_not(store_with):
    store_with(["lost"]).write("large", [bytes(PART_BYTES)])
    store = store_with(["lost"])
    store.write("data", [CONTENT])
    with pytest.raises(StorageError, match="412"):
        store.write("data", [CONTENT])


def test_throttling_only_slows_requests_until_nothing_is_served(store_with, monkeypatch):
    store_with([503, 429] * 4).write("data", [CONTENT])
    assert store_with([429, 503] * 4).read("data") == CONTENT

    monkeypatch.setattr(s3_client, "THROTTLING_PATIENCE_S", 0.1)
    with pytest.raises(StorageError, match="503 SlowDown") as caught:
        store_with([503] * 400).read("data")
    assert caught.value.problem is Problem.UNREACHABLE


def test_a_body_that_is_cut_short_is_asked_for_again_but_not_for_ever(store_with):
    assert store_with(["cut"] * 2).read("data", 10, 50) == CONTENT[10:60]
    assert list(store_with(["cut"] * 3).chunks("data", 20)) == [
        CONTENT[at : at + 20] for at in range(0, 100, 20)
    ]
    with pytest.raises(StorageError):
        store_with(["cut"] * 3).read("data")
