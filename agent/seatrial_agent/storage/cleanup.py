"""Has child processes remove each place in the ledger, and tries again until they have."""

import asyncio
import contextlib
import json
import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from seatrial_agent.health.probe import THIS_NODE
from seatrial_agent.storage.ledger import Entry, Ledger, process_mark, still_runs
from seatrial_analysis.findings import Note
from seatrial_analysis.storage.readings import Problem
from seatrial_analysis.wording import count

CLEANER_COMMAND = (sys.executable, "-P", "-m", "seatrial_workloads.storage.cleaner")
# How long an assignment's last report waits for a cleaner that removes nothing. That goes on after it.
PATIENCE_S = 30.0
# systemd and `agent --stop` wait for 30 s.
SHUTDOWN_PATIENCE_S = 15.0
FIRST_RETRY_S, _LONGEST_RETRY_S = 15.0, 3600.0
_GIVE_UP_AFTER_S = 30 * 86_400.0
_PLACES_AT_ONCE = 16  # so that a cleaner's answers fit in its pipe
_POLL_S, _IDLE_POLL_S = 0.02, 1.0

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Turn:
    """Of a place whose workers have been ended."""

    since_s: float
    due_s: float = 0.0
    failures: int = 0
    only_once: bool = False
    trouble: str = ""  # why the last try failed


@dataclass(slots=True)
class _Cleaner:
    process: subprocess.Popen[bytes]
    entries: list[Entry]
    said: bytes = b""
    heard_s: float = field(default_factory=time.monotonic)

    def listen(self) -> None:
        assert self.process.stdout
        os.set_blocking(self.process.stdout.fileno(), False)  # a child of its own may hold it open
        if news := self.process.stdout.read():
            self.said, self.heard_s = self.said + news, time.monotonic()


class Cleanup:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._turns = {entry: _Turn(time.monotonic()) for entry in ledger.entries()}
        self._cleaners: dict[str, _Cleaner] = {}
        self._last_moment_s = math.inf
        self._wanted = asyncio.Event()

    async def run(self) -> None:
        """Begins with what an earlier agent left."""
        while True:
            self._step()
            if not self._turns:
                self._wanted.clear()
                await self._wanted.wait()
            await asyncio.sleep(_IDLE_POLL_S)

    async def clear(
        self, entries: Iterable[Entry], *, unreached: Iterable[Entry] = (), killed_s: float | None = None
    ) -> None:
        """Returns when they are gone, or cannot be removed now. The `unreached` get no second try."""
        turns = {entry: _Turn(killed_s or time.monotonic()) for entry in entries}
        for entry in unreached:
            turns[entry].only_once = True
        self._turns |= turns
        self._wanted.set()
        await self._wait_for(list(turns))

    def stuck_seconds(self, location: str) -> float:
        """For how long a killed worker there has been unable to leave the kernel."""
        return max(
            (
                time.monotonic() - turn.since_s
                for entry, turn in self._turns.items()
                if entry.location == location and _occupied(entry)
            ),
            default=0.0,
        )

    def is_removing(self, location: str) -> bool:
        """Whether a cleaner loads that location, and is not stuck."""
        cleaner = self._cleaners.get(location)
        return cleaner is not None and time.monotonic() - cleaner.heard_s < PATIENCE_S

    def notes(self) -> list[Note]:
        if not (troubles := [turn.trouble for turn in self._turns.values() if turn.trouble]):
            return []
        places = count(len(troubles), "place")
        return [Note(THIS_NODE, f"storage test data stays in {places}, to be tried again: {troubles[0]}")]

    def hurry(self) -> None:
        self._last_moment_s = min(self._last_moment_s, time.monotonic() + SHUTDOWN_PATIENCE_S)

    async def close(self) -> None:
        self.hurry()
        for turn in self._turns.values():
            turn.due_s = 0.0
        await self._wait_for(list(self._turns))
        for cleaner in self._cleaners.values():
            cleaner.process.kill()
        for entry in self._turns:
            log.warning("%s stays until this agent starts again", entry.place)

    async def _wait_for(self, entries: Sequence[Entry]) -> None:
        while time.monotonic() < self._last_moment_s:
            self._step()
            if not any(self._ready(entry) and self.is_removing(entry.location) for entry in entries):
                return
            await asyncio.sleep(_POLL_S)

    def _ready(self, entry: Entry) -> bool:
        # A worker that is stuck in the kernel may yet create something when it comes back.
        turn = self._turns.get(entry)
        return turn is not None and turn.due_s <= time.monotonic() and not _occupied(entry)

    def _step(self) -> None:
        for location, cleaner in list(self._cleaners.items()):
            ended = cleaner.process.poll() is not None
            cleaner.listen()
            if ended:
                self._conclude(self._cleaners.pop(location))
        # One cleaner a location, counting those of earlier agents, so that stuck ones never pile up.
        taken = {*self._cleaners, *(entry.location for entry in self._turns if still_runs(entry.cleaner))}
        ready = [entry for entry in self._turns if entry.location not in taken and self._ready(entry)]
        for location in {entry.location for entry in ready}:
            self._start([entry for entry in ready if entry.location == location][:_PLACES_AT_ONCE])

    def _start(self, entries: list[Entry]) -> None:
        places = [json.dumps([entry.place, entry.root, entry.profile]) for entry in entries]
        try:
            process = subprocess.Popen(
                [*CLEANER_COMMAND, *places],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        except OSError as error:
            for entry in entries:
                self._put_off(entry, f"cannot start a cleaner for {entry.place}: {error.strerror}")
            return
        self._cleaners[entries[0].location] = _Cleaner(process, entries)
        for entry in entries:
            entry.cleaner = process_mark(process.pid)
            self._ledger.update(entry)

    def _conclude(self, cleaner: _Cleaner) -> None:
        process, answers = cleaner.process, {}
        assert process.stdout
        process.stdout.close()
        for line in cleaner.said.splitlines():
            with contextlib.suppress(ValueError, KeyError, TypeError):
                answer = json.loads(line)
                answers[answer["place"]] = answer
        for entry in cleaner.entries:
            silent = {"message": f"the cleaner of {entry.place} ended with status {process.returncode}"}
            answer = answers.get(entry.place, silent)
            never_made = answer.get("problem") == Problem.MISSING and not entry.used
            if answer.get("foreign"):
                log.warning(
                    "%s stays, with files that Seatrial did not create: %d", entry.place, answer["foreign"]
                )
            if "message" not in answer or never_made or self._turns[entry].only_once:
                self._forget(entry)
            elif time.time() - entry.made_at_s > _GIVE_UP_AFTER_S:
                log.error("%s; this was the last try, so remove it by hand", answer["message"])
                self._forget(entry)
            else:
                self._put_off(entry, answer["message"])

    def _put_off(self, entry: Entry, why: str) -> None:
        turn = self._turns[entry]
        wait_s = min(FIRST_RETRY_S * 2 ** min(turn.failures, 16), _LONGEST_RETRY_S)
        turn.due_s, turn.failures, turn.trouble = time.monotonic() + wait_s, turn.failures + 1, why
        log.warning("%s; trying again in %.0f s", why, wait_s)

    def _forget(self, entry: Entry) -> None:
        del self._turns[entry]
        self._ledger.remove(entry)


def _occupied(entry: Entry) -> bool:
    return any(still_runs(mark) for mark in entry.workers)
