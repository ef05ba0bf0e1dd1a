"""Reports that the collector has not yet committed: in memory to send, and on disk to survive."""

import logging
import sqlite3
import time
import uuid
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from seatrial_analysis.errors import InputError
from seatrial_proto.v1.agent_pb2 import Report

FORMAT_VERSION = 1
# Each start takes a block of numbers of its own, so none is reused after a power cut.
_SEQUENCES_PER_START = 1 << 32
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE spool (id TEXT NOT NULL, starts INTEGER NOT NULL);
    CREATE TABLE reports (sequence INTEGER PRIMARY KEY, report BLOB NOT NULL);
    INSERT INTO spool VALUES (lower(hex(randomblob(16))), 0);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""

log = logging.getLogger(__name__)


class Spool:
    def __init__(self, path: Path | None) -> None:
        """With no path, or no usable disk, it works in memory alone."""
        self.id = uuid.uuid4().hex
        self.pending: deque[Report] = deque()
        self._last_sequence = 0
        self._written_sequence = 0
        self._failing = False
        self._db: sqlite3.Connection | None = None
        if path:
            self._open(path)

    def append(self, report: Report) -> None:
        self._last_sequence += 1
        report.sequence = self._last_sequence
        self.pending.append(report)
        if self._db:
            # After a full disk, those that missed their turn go too.
            unwritten = self.after(self._written_sequence)
            rows = ((each.sequence, each.SerializeToString()) for each in unwritten)
            if self._write("INSERT OR REPLACE INTO reports VALUES (?, ?)", rows):
                self._written_sequence = report.sequence

    def after(self, sequence: int) -> list[Report]:
        """The pending reports with a higher number, oldest first."""
        newer = []
        for report in reversed(self.pending):
            if report.sequence <= sequence:
                break
            newer.append(report)
        return newer[::-1]

    def acknowledge(self, sequence: int) -> None:
        before = len(self.pending)
        while self.pending and self.pending[0].sequence <= sequence:
            self.pending.popleft()
        if self._db and (len(self.pending) < before or self._failing):
            self._write("DELETE FROM reports WHERE sequence <= ?", [(sequence,)])

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _open(self, path: Path, *, first_try: bool = True) -> None:
        try:
            self._db = db = sqlite3.connect(path)
            self._load(db, path)
        except sqlite3.OperationalError as error:
            # Its reports stay on disk, under its own id, for a start that can write again.
            self.close()
            log.error("cannot write the spool %s (%s): results wait in memory instead", path, error)
        except (sqlite3.DatabaseError, DecodeError) as error:
            self.close()
            if not first_try:
                raise
            aside = path.rename(path.with_suffix(f".damaged-{int(time.time())}"))
            log.error("the spool is damaged (%s); it is kept as %s, and a new one begins", error, aside)
            self._open(path, first_try=False)

    def _load(self, db: sqlite3.Connection, path: Path) -> None:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            self.close()
            raise InputError(f"the spool {path} is from a newer release: upgrade this agent")
        db.execute("PRAGMA journal_mode = WAL")
        if version == 0:
            db.executescript(_SCHEMA)
        rows = db.execute("SELECT report FROM reports ORDER BY sequence")
        reports = [Report.FromString(blob) for (blob,) in rows]
        with db:
            db.execute("UPDATE spool SET starts = starts + 1")
        # The count of starts is now synced. Reports need only outlive the process.
        db.execute("PRAGMA synchronous = NORMAL")
        self.id, starts = db.execute("SELECT id, starts FROM spool").fetchone()
        self.pending.extend(reports)
        self._last_sequence = self._written_sequence = starts * _SEQUENCES_PER_START

    def _write(self, statement: str, rows: Iterable[Sequence[object]]) -> bool:
        assert self._db
        try:
            with self._db:
                self._db.executemany(statement, rows)
        except sqlite3.Error as error:
            if not self._failing:
                log.error("cannot write the spool (%s): results wait in memory until it can be", error)
            self._failing = True
        else:
            self._failing = False
        return not self._failing
