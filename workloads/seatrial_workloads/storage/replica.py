"""A real accelerator: it trains a ResNet-50 of its own on the batches."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch

from seatrial_workloads.backends import Cpu, Cuda
from seatrial_workloads.models.classifier import ImageClassifier
from seatrial_workloads.storage.batches import Batch
from seatrial_workloads.storage.pace import Effort, Step
from seatrial_workloads.training import Training
from seatrial_workloads.workload import Placement, Settings

_MEAN, _DEVIATION = 127.5, 64.0


@dataclass(frozen=True, slots=True)
class _Queued:
    start: Any
    end: Any
    blocked_s: float  # the host's wait for the batch
    effort: Effort


def train(
    model: ImageClassifier, settings: Settings, backend: Cpu | Cuda, batches: Iterator[Batch]
) -> Iterator[Step]:
    """Queues a step before it waits for the last, and tells their times by the device's own clock."""
    backend.open()
    placement = Placement(backend.device)
    training = Training(model, settings, placement)
    fetcher = ThreadPoolExecutor(1, initializer=backend.open)  # CUDA's current device is a thread's own

    def fetch() -> tuple[torch.Tensor, torch.Tensor, Effort]:
        batch = next(batches)
        pixels, labels = batch.pixels, torch.tensor(batch.indices) % model.num_labels
        if isinstance(backend, Cuda):
            pixels, labels = pixels.pin_memory(), labels.pin_memory()
        return pixels, labels, batch.effort

    def learn(pixels: torch.Tensor, labels: torch.Tensor) -> None:
        pixels, labels = (each.to(backend.device, non_blocking=True) for each in (pixels, labels))
        images = pixels.permute(0, 3, 1, 2).float().sub_(_MEAN).div_(_DEVIATION)
        training.step(lambda: model.loss_on(training.module, images, labels))

    coming, running = fetcher.submit(fetch), None
    last_end: Any = backend.mark()
    _, ended_at_s = backend.wait(last_end, last_end)
    while True:
        asked_at_s = time.monotonic()
        pixels, labels, effort = coming.result()
        blocked_s = time.monotonic() - asked_at_s
        coming, start = fetcher.submit(fetch), backend.mark()
        learn(pixels, labels)
        done, running = running, _Queued(start, backend.mark(), blocked_s, effort)
        if done is None:
            continue
        working_s, _ = backend.wait(done.start, done.end)
        idle_s = backend.seconds_between(last_end, done.start)
        placement.stopwatch.take(1)  # or it would keep them all
        training.verify()
        from_s, ended_at_s, last_end = ended_at_s, ended_at_s + idle_s + working_s, done.end
        # While the device still has work, the host's wait costs nothing.
        yield Step(from_s, ended_at_s, working_s, min(idle_s, done.blocked_s), done.effort)
