"""A worker's prefix in an S3-compatible object store."""

import contextlib
import io
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage.locations import bucket_and_prefix
from seatrial_workloads.storage.s3_client import new_client, s3_errors, status_of, was_retried
from seatrial_workloads.storage.store import SUFFIX, StorageError, Store, stored_name

PART_BYTES = 8 << 20
_PARTS_UNDER_WAY = 4
# An upload has at most 10,000 parts.
_PARTS_OF_ONE_SIZE = 1000
_BAD_REQUEST, _RANGE_PAST_THE_END, _NOT_IMPLEMENTED = 400, 416, 501
_NOT_FOUND, _EXISTS = 404, 412
# botocore retries a request only until the body of its answer begins.
_CUT_SHORT, _BODY_ATTEMPTS = (IncompleteReadError, ReadTimeoutError, ResponseStreamingError), 3


class S3Store(Store):
    file_system = "s3"

    def __init__(self, place: str, profile: str = "") -> None:
        """`place` is s3://BUCKET/PREFIX. The bucket exists, and has nothing under that prefix."""
        self._bucket, self._prefix = bucket_and_prefix(place)
        self._location, self._profile = place.rpartition("/")[0], profile
        self._clients: dict[int, Any] = {}
        self._locks: dict[int, threading.Lock] = {}
        self._exclusive = {"IfNoneMatch": "*"}
        # Some stores would create a missing bucket on the first write. And what cannot be listed would stay.
        with s3_errors(f"cannot list {self._location}"):
            listing = self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
        if listing.get("Contents"):
            raise StorageError(Problem.IO_ERROR, f"{place} is in use already")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_clients": {}, "_locks": {}}

    def path(self, name: str) -> None:
        return None

    def require_space(self, size_bytes: int, files: int = 1) -> None:
        """S3 has no way to ask. A quota shows when a write is refused."""

    def write(self, name: str, chunks: Iterable[bytes | memoryview], *, sync: bool = True) -> None:
        parts = _parts(chunks)
        first = next(parts, b"")
        with s3_errors(f"cannot write to {self._location}"):
            if len(first) < PART_BYTES:
                put, key = self._client.put_object, self._key(name)
                self._create(key, lambda **only: put(**key, Body=_Body(first, self._progress), **only))
            else:
                self._upload(self._key(name), chain([first], parts))

    def read(self, name: str, offset: int = 0, size_bytes: int | None = None) -> bytes:
        if size_bytes == 0:
            return b""
        return b"".join(self._stream(name, offset, None if size_bytes is None else offset + size_bytes, None))

    def chunks(self, name: str, chunk_bytes: int) -> Iterator[bytes]:
        return self._stream(name, 0, None, chunk_bytes)

    def forget(self, name: str) -> str:
        return ""

    def remove(self, name: str) -> None:
        with s3_errors(f"cannot remove an object from {self._location}"):
            self._client.delete_object(**self._key(name))

    @property
    def _client(self) -> Any:
        """A forked child must share neither its parent's connections nor its lock."""
        if (process := os.getpid()) not in self._clients:
            with self._locks.setdefault(process, threading.Lock()):
                if process not in self._clients:
                    self._clients[process] = new_client(self._profile)
        return self._clients[process]

    def _key(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + stored_name(name)}

    def _stream(self, name: str, offset: int, end: int | None, chunk_bytes: int | None) -> Iterator[bytes]:
        """A body that is cut short is asked for again, from its last whole chunk."""
        failures = 0
        with s3_errors(f"cannot read from {self._location}"):
            while True:
                span = {"Range": f"bytes={offset}-{end - 1 if end else ''}"} if offset or end else {}
                try:
                    for chunk in _chunks_of(self._client.get_object(**self._key(name), **span), chunk_bytes):
                        offset, failures = offset + len(chunk), 0
                        yield chunk
                    return
                except ClientError as error:
                    if status_of(error) != _RANGE_PAST_THE_END:
                        raise
                    return
                except _CUT_SHORT:
                    if (failures := failures + 1) == _BODY_ATTEMPTS:
                        raise

    def _create(self, key: dict[str, str], request: Callable[..., object]) -> None:
        exclusive = self._exclusive
        try:
            request(**exclusive)
        except ClientError as error:
            # The prefix was empty, and is ours. So what a retry meets is an attempt whose answer was lost.
            if was_retried(error) and status_of(error) in (_EXISTS, _NOT_FOUND):
                self._client.head_object(**key)
            elif exclusive and status_of(error) == _NOT_IMPLEMENTED:
                self._exclusive = {}
                self._create(key, request)
            else:
                raise

    def _upload(self, key: dict[str, str], parts: Iterable[bytes]) -> None:
        client = self._client
        upload = key | {"UploadId": client.create_multipart_upload(**key)["UploadId"]}

        def send(number: int, part: bytes) -> dict[str, Any]:
            answer = client.upload_part(**upload, PartNumber=number, Body=_Body(part, self._progress))
            return {"PartNumber": number, "ETag": answer["ETag"]}

        try:
            sent = []
            under_way: deque[Future[dict[str, Any]]] = deque()
            with ThreadPoolExecutor(_PARTS_UNDER_WAY) as pool:
                for number, part in enumerate(parts, 1):
                    if len(under_way) == _PARTS_UNDER_WAY:
                        sent.append(under_way.popleft().result())
                    under_way.append(pool.submit(send, number, part))
                whole = {"MultipartUpload": {"Parts": sent + [each.result() for each in under_way]}}
            self._create(key, lambda **only: client.complete_multipart_upload(**upload, **whole, **only))
        except ClientError:
            # After any other failure the store may be silent, and the agent's cleaner sees to it.
            with contextlib.suppress(ClientError, BotoCoreError):
                client.abort_multipart_upload(**upload)
            raise


class _Body(io.BytesIO):
    """The connection asks for more once it has sent what it had, which shows that a slow link lives."""

    def __init__(self, content: bytes, on_progress: Callable[[], None]) -> None:
        super().__init__(content)
        self._on_progress = on_progress

    def read(self, size: int | None = -1) -> bytes:
        if self.tell():
            self._on_progress()
        return super().read(size)


def _chunks_of(answer: Any, chunk_bytes: int | None) -> Iterator[bytes]:
    with contextlib.closing(answer["Body"]) as body:
        if chunk_bytes is None:
            yield body.read()
            return
        while chunk := body.read(chunk_bytes):
            while len(chunk) < chunk_bytes and (more := body.read(chunk_bytes - len(chunk))):
                chunk += more
            yield chunk


def _parts(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    part, count = io.BytesIO(), 0
    for chunk in chunks:
        rest = memoryview(chunk).cast("B")
        while rest:
            part_bytes = PART_BYTES << count // _PARTS_OF_ONE_SIZE
            rest = rest[part.write(rest[: part_bytes - part.tell()]) :]
            if part.tell() == part_bytes:
                yield part.getvalue()
                part, count = io.BytesIO(), count + 1
    if part.tell():
        yield part.getvalue()


def clear_prefix(place: str, profile: str, on_progress: Callable[[], None] = lambda: None) -> int:
    """Removes what a store made there, unfinished uploads too. Gives the number of others' objects."""
    bucket, prefix = bucket_and_prefix(place)

    def ours(key: str) -> bool:
        return key.startswith(prefix) and key.endswith(SUFFIX) and "/" not in key.removeprefix(prefix)

    with s3_errors(f"cannot clean {place}"):
        client, foreign = new_client(profile), 0
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            keys = [each["Key"] for each in page.get("Contents", ()) if each["Key"] != prefix]
            foreign += sum(not ours(key) for key in keys)
            _delete(client, bucket, [key for key in keys if ours(key)], on_progress)
        for page in client.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, Prefix=prefix):
            for each in page.get("Uploads", ()):
                if ours(each["Key"]):
                    client.abort_multipart_upload(Bucket=bucket, Key=each["Key"], UploadId=each["UploadId"])
    return foreign


def _delete(client: Any, bucket: str, keys: list[str], on_progress: Callable[[], None]) -> None:
    if not keys:
        return
    try:
        request = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        keys = [
            each["Key"] for each in client.delete_objects(Bucket=bucket, Delete=request).get("Errors", ())
        ]
    except ClientError as error:  # not every store takes a batch, or its checksum
        if status_of(error) not in (_BAD_REQUEST, _NOT_IMPLEMENTED):
            raise
    on_progress()
    for key in keys:
        client.delete_object(Bucket=bucket, Key=key)
        on_progress()
