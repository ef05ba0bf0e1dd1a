"""How long a thread could have run, but had no core. A wall clock cannot tell that from slow storage."""

import time
from collections.abc import Collection
from pathlib import Path
from statistics import fmean

from seatrial_analysis.storage.readings import CORE_WAIT_SHARE
from seatrial_workloads.host import read_text


class CoreWait:
    """Of the thread that makes it, from then on. None where the kernel does not count it."""

    def __init__(self) -> None:
        self._from_s, self._before_s = time.monotonic(), _queued_s()

    def share(self) -> float | None:
        if self._before_s is None or (queued_s := _queued_s()) is None:
            return None
        return min(1.0, (queued_s - self._before_s) / (time.monotonic() - self._from_s))


def core_wait_figure(shares: Collection[float | None]) -> dict[str, float]:
    known = [share for share in shares if share is not None]
    return {CORE_WAIT_SHARE: fmean(known)} if known else {}


def _queued_s() -> float | None:
    """The file holds nanoseconds on a core, those on a run queue, and turns: none, if it is not kept."""
    match read_text(Path("/proc/thread-self/schedstat")).split():
        case [_, queued_ns, turns] if turns != "0":
            return int(queued_ns) / 1e9
    return None
