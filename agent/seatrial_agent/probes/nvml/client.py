"""Keeps the NVML child: starts it, holds it to its deadlines, and replaces it when it hangs or dies."""

import asyncio
import time
from typing import Any

from seatrial_agent.probes.child import Child, ChildEnded
from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_analysis.inventory import DriverProblem

# Children stuck in the kernel outlive SIGKILL. A second gets its chance, as the first may never return.
_MOST_ABANDONED = 2
_LONGEST_TICK_S = 0.5


class NvmlClient:
    def __init__(self, *, poll_timeout_s: float, start_timeout_s: float) -> None:
        self._poll_timeout_s = poll_timeout_s
        self._start_timeout_s = start_timeout_s
        self._lock = asyncio.Lock()
        self._child: Child | None = None
        self._start_left_s: float | None = None  # None once the child has started
        self._reply_owed = False  # to a caller that was cancelled
        self._abandoned: list[Child] = []
        self._failure: DriverFailure | None = None
        self._failed_at_s = 0.0
        self._closed = False
        self._waited_s = 0.0  # in whole ticks, for the card that is being read
        self._tick_began_s: float | None = None

    @property
    def waiting_s(self) -> float:
        """As with the deadline, a pause of our own counts as one tick."""
        if self._tick_began_s is None:
            return 0.0
        return self._waited_s + min(time.monotonic() - self._tick_began_s, _LONGEST_TICK_S)

    async def ask(self, ask: str, *, retry_after_s: float = 0.0, **arguments: object) -> Any:
        """The child's answer. Raises DriverFailure, at once if the last is younger than `retry_after_s`."""
        asked_at_s = time.monotonic()
        async with self._lock:
            # Callers that queued behind a hang share it, and do not each sit through their own.
            if self._failure is not None and asked_at_s < self._failed_at_s + retry_after_s:
                raise DriverFailure(self._failure.problem, self._failure.detail)
            try:
                answer = await self._exchange({"ask": ask, **arguments})
            except DriverFailure as failure:
                self._failure, self._failed_at_s = failure, time.monotonic()
                raise
            self._failure = None
            return answer

    async def stop_child(self) -> None:
        """The next request starts a new one, which lists the cards afresh."""
        async with self._lock:
            await self._discard_child()

    async def close(self) -> None:
        self._closed = True
        if self._child is not None:  # do not sit out a hang
            self._child.interrupt()
        await self.stop_child()

    async def _exchange(self, request: dict[str, object]) -> Any:
        if self._child is not None and not self._child.alive:
            await self._discard_child()
        child = self._child or self._spawn()
        try:
            await self._await_start(child)
            if self._reply_owed:
                await self._await_reply(child)
            self._reply_owed, self._waited_s = True, 0.0
            child.send(request)
            reply = await self._await_reply(child)
        except TimeoutError:
            limit_s = self._poll_timeout_s if self._start_left_s is None else self._start_timeout_s
            where = f" while {child.last_remark}" if child.last_remark else ""
            await self._discard_child()
            raise DriverFailure(DriverProblem.HUNG, f"NVML hung for {limit_s:g} s{where}") from None
        except ChildEnded as ending:
            await self._discard_child()
            problem = DriverProblem.FAILED if ending.crashed else DriverProblem.UNASKED
            raise DriverFailure(problem, f"the NVML process {ending}") from None
        self._reply_owed = False
        return reply["answer"]

    def _spawn(self) -> Child:
        if self._closed:
            raise DriverFailure(DriverProblem.UNASKED, "the agent has closed NVML")
        self._abandoned = [child for child in self._abandoned if child.alive]
        if len(self._abandoned) >= _MOST_ABANDONED:
            raise DriverFailure(DriverProblem.HUNG, "NVML hung in the kernel, where it cannot be killed")
        try:
            self._child = Child("seatrial_agent.probes.nvml.server")
        except OSError as error:
            raise DriverFailure(DriverProblem.UNASKED, f"the NVML process did not start: {error}") from None
        self._start_left_s, self._reply_owed = self._start_timeout_s, False
        return self._child

    async def _await_start(self, child: Child) -> None:
        if self._start_left_s is None:
            return
        hang = self._failure if self._failure and self._failure.problem is DriverProblem.HUNG else None
        # After a hang, callers hear of it again soon, while the new child keeps its whole time to start.
        wait_s = min(self._start_left_s, self._poll_timeout_s) if hang else self._start_left_s
        try:
            await self._receive(child, wait_s)
        except TimeoutError:
            self._start_left_s -= wait_s
            if hang and self._start_left_s > 0:
                raise DriverFailure(hang.problem, hang.detail) from None
            raise
        self._start_left_s = None

    async def _await_reply(self, child: Child) -> dict[str, Any]:
        """The deadline is for each card: many that answer slowly are no hang."""
        tick_s = min(_LONGEST_TICK_S, self._poll_timeout_s)
        doing: str | None = None  # at the end of the last tick
        try:
            while True:
                self._tick_began_s = time.monotonic()
                try:
                    return await self._receive(child, tick_s)
                except TimeoutError:
                    moved_on, doing = doing not in (None, child.last_remark), child.last_remark
                    self._waited_s = 0.0 if moved_on else self._waited_s + tick_s
                    if self._waited_s >= self._poll_timeout_s:
                        raise
        finally:
            self._tick_began_s = None

    async def _receive(self, child: Child, timeout_s: float) -> dict[str, Any]:
        reply = await child.receive(timeout_s)
        if "problem" in reply:
            await self._discard_child()
            raise DriverFailure(DriverProblem(reply["problem"]), reply["detail"])
        return reply

    async def _discard_child(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            self._abandoned.append(child)
            await child.kill()
