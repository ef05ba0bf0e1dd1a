"""Gives each storage worker a place of its own where the agent allows one, and has it removed afterwards."""

import asyncio
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from seatrial_agent.launcher import Crew, Exit, Launcher, Listener, Refusal
from seatrial_agent.storage.allowance import Allowance, allowance_for
from seatrial_agent.storage.cleanup import Cleanup
from seatrial_agent.storage.ledger import Entry, Ledger, process_mark
from seatrial_analysis.errors import InputError
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.storage.readings import PROBLEM, Problem
from seatrial_workloads.protocol import Alive, Event, Failed, Go, Meet, Release, Spec, Warm
from seatrial_workloads.storage.locations import check_location

_POLL_S = 0.1


class StorageLauncher:
    def __init__(
        self, inner: Launcher, node: str, allowances: Callable[[], Sequence[Allowance]], ledger: Ledger
    ) -> None:
        """`allowances` is asked afresh for each assignment."""
        self._inner, self._node, self._allowances, self._ledger = inner, node, allowances, ledger
        self.cleanup = Cleanup(ledger)

    async def launch(self, specs: Sequence[Spec], listener: Listener, until_s: float) -> Crew:
        from seatrial_workloads.catalogue import STORAGE

        if not any(spec.workload in STORAGE for spec in specs):
            return await self._inner.launch(specs, listener, until_s)
        allowances = self._allowances()
        entries = {spec.rank: self._admit(spec, allowances) for spec in specs}
        tenancy = _Tenancy(entries, listener, self._ledger, self.cleanup)
        try:
            for entry in entries.values():
                await asyncio.to_thread(self._ledger.add, entry)
        except OSError as error:
            for entry in entries.values():
                self._ledger.remove(entry)
            raise InputError(f"it cannot record what it would have to remove: {error}") from None
        try:
            tenancy.begin(
                await self._inner.launch([_in(entries[s.rank], s) for s in specs], tenancy, until_s)
            )
        except Exception:
            await self.cleanup.clear(entries.values())
            raise
        return tenancy

    def _admit(self, spec: Spec, allowances: Sequence[Allowance]) -> Entry:
        if "location" not in spec.settings:
            raise InputError("it names no storage location")
        location = check_location(spec.settings["location"])
        if (allowance := allowance_for(location, allowances)) is None:
            message = (
                f"the agent does not allow writing to {location}: "
                f"start it with --allow-storage {shlex.quote(location)}"
            )
            raise Refusal(Failed(Ending.SETUP, message, {PROBLEM: Problem.NOT_ALLOWED}))
        # Another worker would only join it.
        if (stuck_s := self.cleanup.stuck_seconds(location)) > spec.stall_timeout_s:
            message = f"an earlier worker was killed {stuck_s:.0f} s ago, and still waits for {location}"
            raise Refusal(Failed(Ending.HUNG, message))
        place = f"{location.rstrip('/')}/seatrial-{self._node[:64]}-{secrets.token_hex(8)}"
        return Entry(place, allowance.root, allowance.profile, time.time())


def _in(entry: Entry, spec: Spec) -> Spec:
    return replace(
        spec,
        settings=spec.settings | {"location": entry.location},
        storage_place=entry.place,
        storage_root=entry.root,
        storage_profile=entry.profile,
    )


class _Tenancy:
    """Stands between a crew and its listener, as both, for as long as the workers have their places."""

    _crew: Crew

    def __init__(
        self, entries: dict[int, Entry], listener: Listener, ledger: Ledger, cleanup: Cleanup
    ) -> None:
        self._entries, self._listener, self._ledger, self._cleanup = entries, listener, ledger, cleanup
        self._unreached: list[Entry] = []
        self._closed = False

    def begin(self, crew: Crew) -> None:
        self._crew = crew
        workers = [process_mark(pid) for pid in crew.pids()]
        for entry in self._entries.values():
            entry.workers = workers
            self._ledger.update(entry)

    def on_event(self, rank: int, event: Event) -> None:
        if not (entry := self._entries[rank]).used:
            if isinstance(event, Alive | Warm):
                entry.used = True
                self._ledger.update(entry)
            elif isinstance(event, Failed) and event.details.get(PROBLEM) not in (None, Problem.IO_ERROR):
                self._unreached.append(entry)
        if isinstance(event, Warm) and self._cleanup.is_removing(entry.location):
            # Its work would be measured too. The worker is idle, and shows life.
            asyncio.get_running_loop().call_later(_POLL_S, self.on_event, rank, event)
        elif not self._closed:
            self._listener.on_event(rank, event)

    def on_exit(self, rank: int, exit: Exit) -> None:
        self._listener.on_exit(rank, exit)

    def send(self, rank: int, command: Meet | Go | Release) -> None:
        self._crew.send(rank, command)

    def kill(self, rank: int) -> None:
        self._crew.kill(rank)

    def pids(self) -> list[int]:
        return self._crew.pids()

    def log(self, rank: int) -> str:
        return self._crew.log(rank)

    def extend(self, until_s: float) -> None:
        self._crew.extend(until_s)

    async def close(self) -> None:
        killed_s = time.monotonic()  # closing waits for a worker that is stuck
        await self._crew.close()
        self._closed = True
        await self._cleanup.clear(self._entries.values(), unreached=self._unreached, killed_s=killed_s)
