"""Data that a storage system can neither compress nor deduplicate, made at the speed of memory."""

import hashlib
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

CHUNK_BYTES = 4 << 20
_WORD_BYTES = 8


class Content:
    """One random chunk, masked anew for each position. No two blocks are alike, so a misplaced one shows."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._random: npt.NDArray[np.uint64] = np.random.SFC64(self._key("random")).random_raw(
            CHUNK_BYTES // _WORD_BYTES
        )
        self._masked = np.empty_like(self._random)

    def chunks(self, size_bytes: int) -> Iterator[memoryview]:
        """Each takes the place of the one before."""
        for offset in range(0, size_bytes, CHUNK_BYTES):
            yield self.chunk(offset)[: size_bytes - offset]

    def chunk(self, offset: int) -> memoryview:
        np.bitwise_xor(self._random, np.uint64(self._key(offset)), out=self._masked)
        return self._masked.data.cast("B")

    def _key(self, use: object) -> int:
        digest = hashlib.blake2b(f"{use}:{self._seed}".encode(errors="replace"), digest_size=_WORD_BYTES)
        return int.from_bytes(digest.digest())


def differences(expected: bytes | memoryview, found: bytes) -> npt.NDArray[np.intp]:
    """The offsets of the bytes that differ, in two of one length."""
    if len(found) % _WORD_BYTES == 0 and np.array_equal(
        np.frombuffer(expected, np.uint64), np.frombuffer(found, np.uint64)
    ):
        return np.empty(0, np.intp)
    return np.flatnonzero(np.frombuffer(expected, np.uint8) != np.frombuffer(found, np.uint8))
