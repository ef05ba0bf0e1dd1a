"""Reads a stage's iterations: millions of small rows, which SQLite joins into blocks.

Python would spend most of its time on handing the interpreter lock over and back, once for each row.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seatrial_proto.iterations import RECORD_BYTES, RECORD_FIELDS

Records = NDArray[Any]  # of RECORD_FIELDS

_RECORD = np.dtype(RECORD_FIELDS)
_AMONG = "assignment IN (SELECT value FROM json_each(:among))"
_ROWS_PER_BLOCK = 4096
_OF_STAGE = "run = :run AND stage = :stage AND rowid > :after"
_LAST_ROW = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Block:
    """The records of some thousand rows, in the order in which they came."""

    records: Records
    assignments: NDArray[np.int64]  # of each row
    counts: NDArray[np.int64]  # of each row's records

    def by_assignment(self) -> Iterator[tuple[int, Records]]:
        owners = np.repeat(self.assignments, self.counts)
        order = np.argsort(owners, kind="stable")
        assignments, starts = np.unique(owners[order], return_index=True)
        return zip(assignments.tolist(), np.split(self.records[order], starts[1:]), strict=True)


def read_blocks(db: Connection, run: int, stage: int, only: Collection[int] | None = None) -> Iterator[Block]:
    """Of those assignments, or of all."""
    raw = _joins_blobs(db)
    records = "CAST(group_concat(records, '') AS BLOB)" if raw else "group_concat(hex(records), '')"
    wanted = _OF_STAGE if only is None else f"{_OF_STAGE} AND {_AMONG}"
    find_last = (
        f"SELECT rowid FROM iterations WHERE {wanted} ORDER BY rowid LIMIT 1 OFFSET {_ROWS_PER_BLOCK - 1}"
    )
    join = f"""SELECT {records}, group_concat(assignment), group_concat(length(records)) FROM iterations
        WHERE {wanted} AND rowid <= :last"""
    values = {"run": run, "stage": stage, "after": 0, "among": json.dumps(list(only or ()))}
    while values["after"] != _LAST_ROW:
        (values["last"],) = db.execute(find_last, values).fetchone() or (_LAST_ROW,)
        joined, assignments, sizes_bytes = db.execute(join, values).fetchone()
        if joined:
            yield Block(
                np.frombuffer(joined if raw else bytes.fromhex(joined), _RECORD),
                np.fromstring(assignments, np.int64, sep=","),
                np.fromstring(sizes_bytes, np.int64, sep=",") // RECORD_BYTES,
            )
        values["after"] = values["last"]


def records_by_assignment(blocks: Iterable[Block]) -> dict[int, Records]:
    """An assignment that has sent none has an empty array."""
    packed: dict[int, bytearray] = defaultdict(bytearray)
    for block in blocks:
        for assignment, records in block.by_assignment():
            packed[assignment] += records.tobytes()
    joined = {assignment: np.frombuffer(each, _RECORD) for assignment, each in packed.items()}
    return defaultdict(lambda: np.empty(0, _RECORD), joined)


def _joins_blobs(db: Connection) -> bool:
    """An older SQLite ends what it has joined at the first zero byte."""
    return bool(db.execute("SELECT CAST(group_concat(x'0001') AS BLOB) = x'0001'").fetchone()[0])
