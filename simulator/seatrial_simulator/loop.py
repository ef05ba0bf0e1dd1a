"""An event loop for a pretend fleet, in which timers that are due at about one moment go off together.

Waking the process, and gRPC's threads, for one node at a time costs more than that node's own work.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVarTuple

SLOT_S = 0.1
# Shorter waits, such as those of a fast clock, stay exact.
LEAST_ROUNDED_S = 0.5

Arguments = TypeVarTuple("Arguments")


class _Loop(asyncio.SelectorEventLoop):
    def call_at(
        self,
        when: float,
        callback: Callable[[*Arguments], object],
        *args: *Arguments,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        if when - self.time() > LEAST_ROUNDED_S:
            when = SLOT_S * round(when / SLOT_S)  # to the nearest, so that a period keeps its length
        return super().call_at(when, callback, *args, context=context)


def run(main: Coroutine[Any, Any, None]) -> None:
    """In place of `asyncio.run`."""
    with asyncio.Runner(loop_factory=_Loop) as runner:
        runner.run(main)
