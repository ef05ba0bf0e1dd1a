"""What a loader process does: read, decode, crop, flip and collate, without end."""

import io
import mmap
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from torch.utils.data import IterableDataset, default_collate, get_worker_info

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.failures import SetupError
from seatrial_workloads.storage.core_wait import CoreWait
from seatrial_workloads.storage.images import image_name
from seatrial_workloads.storage.pace import Effort
from seatrial_workloads.storage.store import StorageError, Store

_LEAST_CROP_SHARE = 0.3  # of the shorter side
_VERIFY_EVERY = 16  # images, that they have left the cache


@dataclass(frozen=True, slots=True)
class Recipe:
    location: str
    mode: str | None
    images: int
    batch_size: int
    side: int  # of a crop, in pixels

    @property
    def batch_bytes(self) -> int:
        return self.batch_size * self.side**2 * 3


@dataclass(frozen=True, slots=True)
class Batch:
    pixels: torch.Tensor  # uint8: image, row, column, colour
    indices: list[int]
    effort: Effort


class Batches(IterableDataset[Batch | Exception]):
    """One rank's. Each loader has files of its own, so that none finds what another has just cached."""

    def __init__(self, store: Store, recipe: Recipe, rank: int, progress: mmap.mmap) -> None:
        self._store, self._recipe, self._rank, self._progress = store, recipe, rank, progress

    def __iter__(self) -> Iterator[Batch | Exception]:
        order = self._epochs()
        try:
            while True:
                yield self._load(list(islice(order, self._recipe.batch_size)))
        except (StorageError, SetupError) as error:
            yield error  # of one that is raised, the DataLoader passes on only a traceback's text

    def _epochs(self) -> Iterator[int]:
        loader = get_worker_info()
        first, stride = (loader.id, loader.num_workers) if loader else (0, 1)
        own = list(range(first, self._recipe.images, stride))
        while True:
            random.shuffle(own)
            yield from own

    def _load(self, indices: list[int]) -> Batch:
        effort, crops = Effort(began_at_s=time.monotonic(), images=len(indices)), []
        core_wait = CoreWait()
        mapped, verified = self._recipe.mode == "mmap", range(0, len(indices), _VERIFY_EVERY)
        for number, index in enumerate(indices):
            name = image_name(self._rank, index)
            reading = self._store.read_and_forget(name, mapped=mapped, verify=number in verified)
            effort.cached_images += reading.cached_share * len(indices) / len(verified)
            effort.cached_reason = reading.cached_reason or effort.cached_reason
            effort.reading_s += reading.seconds
            effort.read_bytes += len(reading.content)
            self._progress[self._rank] = 1
            crops.append(torch.from_numpy(self._crop(name, reading.content)))
        try:
            pixels = default_collate(crops)
        except RuntimeError as error:
            raise SetupError(f"a loader found no room for a batch in /dev/shm: {error}") from None
        effort.core_wait_share, effort.ready_at_s = core_wait.share(), time.monotonic()
        return Batch(pixels, indices, effort)

    def _crop(self, name: str, content: bytes) -> NDArray[np.uint8]:
        side = self._recipe.side
        try:
            image = JpegImageFile(io.BytesIO(content))
            image.draft("RGB", (side // 2, side // 2))  # decoded at a smaller scale: the host must not limit
            image.load()
        except (OSError, SyntaxError, ValueError) as error:
            message = f"{self._recipe.location}: {name} was written as a JPEG, and does not decode: {error}"
            raise StorageError(Problem.CORRUPT, message) from None
        span = max(1, int(min(image.size) * random.uniform(_LEAST_CROP_SHARE, 1)))
        left, top = (random.randint(0, length - span) for length in image.size)
        crop = image.resize((side, side), Image.Resampling.NEAREST, (left, top, left + span, top + span))
        if random.random() < 0.5:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.array(crop if crop.mode == "RGB" else crop.convert("RGB"))
