"""The store's one writer: it gathers changes, and commits them in batches off the event loop.

A batch is a snapshot of everything that has changed, so the store is always a state that the collector
was once in. A batch that fails, as on a full disk, is tried until it succeeds.
"""

import asyncio
import contextlib
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from seatrial_analysis.errors import InputError

Row = Sequence[object]
Statement = tuple[str, Row]

RECLAIM_SPACE: Statement = ("PRAGMA incremental_vacuum", ())
_BATCH_INTERVAL_S = 1.0
_RETRY_INTERVAL_S = 0.5
# Each statement hands the interpreter lock over and back, so many rows share one.
_ROWS_PER_STATEMENT = 200

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.error: str | None = None
        # Each is called as a batch is cut, and returns what to do once that has committed.
        self.snapshots: list[Callable[[], Callable[[], None]]] = []
        self._connection = connection
        self._thread = ThreadPoolExecutor(1, "store")
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._changes: dict[Hashable, Callable[[], Iterable[Statement]]] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._wake = asyncio.Event()
        self._failed = asyncio.Event()

    def append(self, insert: str, row: Row) -> None:
        """`insert` is a statement up to its VALUES."""
        self._rows[insert].append(row)

    def change(self, key: Hashable, statements: Callable[[], Iterable[Statement]]) -> None:
        """Of the changes with one key, the last is written, as things stand when the batch is cut."""
        self._changes.pop(key, None)
        self._changes[key] = statements

    def hurry(self) -> None:
        self._wake.set()

    def committed(self) -> asyncio.Future[None]:
        """Done when all changes so far are on disk."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        self.hurry()
        return waiter

    async def settle(self) -> bool:
        """Like `committed`, but returns False instead of waiting for a store that cannot be written."""
        if self.error:
            return False
        failed = asyncio.ensure_future(self._failed.wait())
        waiter = self.committed()
        try:
            await asyncio.wait([waiter, failed], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        finally:
            failed.cancel()
        return waiter.done()

    def require_writable(self) -> None:
        if self.error:
            raise InputError(f"the collector cannot write its store ({self.error}): free some space")

    async def saved(self) -> None:
        if not await self.settle():
            raise InputError(f"the change waits until the store can be written ({self.error})")

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BATCH_INTERVAL_S):
                    await self._wake.wait()
            self._wake.clear()
            followers = [snapshot() for snapshot in self.snapshots]
            waiters, self._waiters = self._waiters, []
            if statements := self._cut():
                await self._commit_at_last(statements)
            for follower in followers:
                follower()
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()

    def _cut(self) -> list[Statement]:
        statements: list[Statement] = []
        for insert, rows in self._rows.items():
            marks = f"({','.join('?' * len(rows[0]))})"
            for chunk in _chunks(rows):
                statements.append((f"{insert} VALUES {','.join([marks] * len(chunk))}", [*chain(*chunk)]))
        for change in self._changes.values():
            statements += change()
        self._rows.clear()
        self._changes.clear()
        return statements

    async def _commit_at_last(self, statements: list[Statement]) -> None:
        while True:
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, statements)
                break
            except sqlite3.OperationalError as error:
                if self.error is None:
                    log.error("cannot write the store (%s): results wait with their agents", error)
                self.error = str(error)
                self._failed.set()
                await asyncio.sleep(_RETRY_INTERVAL_S)
        if self.error:
            log.info("the store can be written again")
            self.error = None
            self._failed.clear()

    def _commit(self, statements: list[Statement]) -> None:
        try:
            self._connection.execute("BEGIN IMMEDIATE")
            for statement, values in statements:
                self._connection.execute(statement, values).fetchall()
            self._connection.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")
        if any(each is RECLAIM_SPACE for each in statements):
            with contextlib.suppress(sqlite3.OperationalError):
                self._connection.executescript(RECLAIM_SPACE[0])  # `execute` frees one page


def _chunks(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Of few sizes: each size is a statement that stays compiled, with a copy of its last values."""
    start = 0
    while left := len(rows) - start:
        size = _ROWS_PER_STATEMENT if left >= _ROWS_PER_STATEMENT else 1 << (left.bit_length() - 1)
        yield rows[start : start + size]
        start += size
