"""The right to keep a node under load, which lasts only while the collector is heard. Real time."""

import asyncio
import time
from collections.abc import Callable


class Lease:
    def __init__(self, on_lapse: Callable[[], None], on_renewal: Callable[[float], None]) -> None:
        self.duration_s = 60.0
        self.until_s = 0.0
        self._on_lapse = on_lapse
        self._on_renewal = on_renewal
        self._timer: asyncio.TimerHandle | None = None

    def renew(self) -> None:
        # A thawed agent may read a stale message before its timer fires. The lapse must count first.
        if self._timer and time.monotonic() > self.until_s:
            self._on_lapse()
        self.close()
        self.until_s = time.monotonic() + self.duration_s
        self._timer = asyncio.get_running_loop().call_later(self.duration_s, self._lapse)
        self._on_renewal(self.until_s)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _lapse(self) -> None:
        self._timer = None
        self._on_lapse()
