"""The training set: JPEG files of a wanted size, each unlike all others."""

import io
import math
import re
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from PIL import Image

from seatrial_workloads.storage.session import Session
from seatrial_workloads.storage.store import Store

_TILE_SIDE = 16  # pixels that JPEG codes together, at 4:2:0
_POOL_SIDE = 2048
_QUALITY = 75  # noise then takes about as many bytes a pixel as a photograph does
_FRAME, _SCAN, _END = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"
_RESTARTS = [bytes((0xFF, 0xD0 + number)) for number in range(8)]
_WRITERS = 16
_BYTES_BETWEEN_SYNCS = 256 << 20  # since a sync shows no life
Answer = TypeVar("Answer")


def image_name(rank: int, index: int) -> str:
    return f"image-{rank}-{index}"


class Mosaics:
    """Encoding every image would take minutes. Between restart markers a tile of some 150 bytes decodes
    on its own, so tiles of one encoded picture, drawn at random, make files that share no block.
    """

    def __init__(self, size_bytes: int) -> None:
        noise = np.random.default_rng().integers(256, size=(_POOL_SIDE, _POOL_SIDE, 3), dtype=np.uint8)
        file = io.BytesIO()
        Image.fromarray(noise).save(file, "JPEG", quality=_QUALITY, subsampling=2, restart_marker_blocks=1)
        pool = file.getvalue()
        scan_at = pool.index(_SCAN) + len(_SCAN)
        tiles_at = scan_at + int.from_bytes(pool[scan_at : scan_at + 2])
        self._tiles = np.array(re.split(rb"\xff[\xd0-\xd7]", pool[tiles_at : -len(_END)]), dtype=object)

        wanted = (size_bytes - tiles_at) * len(self._tiles) / (len(pool) - tiles_at)
        rows = round(math.sqrt(wanted * 3 / 4))
        columns = round(wanted / rows)
        header = bytearray(pool[:tiles_at])
        struct.pack_into(">HH", header, pool.index(_FRAME) + 5, rows * _TILE_SIDE, columns * _TILE_SIDE)
        self._header = bytes(header)
        self._markers = [*(_RESTARTS[tile % 8] for tile in range(rows * columns - 1)), _END]

    def draw(self, random: np.random.Generator) -> bytes:
        count = len(self._markers)
        parts = [self._header] * (1 + 2 * count)
        parts[1::2] = random.choice(self._tiles, count, replace=count > len(self._tiles)).tolist()
        parts[2::2] = self._markers
        return b"".join(parts)


def write_images(store: Store, session: Session, ranks: int, images: int, size_bytes: int) -> int:
    """Gives their bytes. They are out of the node's cache where that can be, and no thread is left."""
    count = ranks * images
    store.require_space(count * size_bytes, count)
    mosaics, written_bytes = Mosaics(size_bytes), 0
    per_sync = max(_WRITERS, _BYTES_BETWEEN_SYNCS // size_bytes)

    def write(name: str) -> int:
        content = mosaics.draw(np.random.default_rng())
        store.write(name, [content], sync=False)
        return len(content)

    for first in range(0, count, per_sync):
        names = [image_name(*divmod(number, images)) for number in range(count)[first : first + per_sync]]
        written_bytes += sum(_for_each(names, write, session))
        store.sync()
        _for_each(names, store.forget, session)
    return written_bytes


def _for_each(names: list[str], work: Callable[[str], Answer], session: Session) -> list[Answer]:
    def attend(name: str) -> Answer:
        answer = work(name)
        session.alive()
        return answer

    with ThreadPoolExecutor(_WRITERS) as pool:
        return list(pool.map(attend, names))  # an error cancels those that have not begun
