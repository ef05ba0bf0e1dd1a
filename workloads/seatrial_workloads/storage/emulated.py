"""An accelerator that only takes its time over each batch."""

import time
from collections.abc import Iterator

from seatrial_workloads.storage.batches import Batch
from seatrial_workloads.storage.pace import Step


def emulate(step_seconds: float, batches: Iterator[Batch]) -> Iterator[Step]:
    """A step begins when the last has ended and its batch is ready, however late this thread wakes.

    A real card's queue hides the host's jitter likewise. A longer delay holds up the loaders, and counts.
    """
    ended_at_s = time.monotonic()
    for batch in batches:
        waiting_s = max(0.0, batch.effort.ready_at_s - ended_at_s)
        step = Step(ended_at_s, ended_at_s + waiting_s + step_seconds, step_seconds, waiting_s, batch.effort)
        ended_at_s = step.until_s
        time.sleep(max(0.0, ended_at_s - time.monotonic()))
        yield step
