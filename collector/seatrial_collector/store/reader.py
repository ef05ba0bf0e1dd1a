"""Reads from the store, beside its writer. Each reader sees one consistent moment."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection

from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Action, condemns_card
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.live import NodeResult
from seatrial_analysis.results import Cluster, Judgement, RunSummary
from seatrial_collector.security.records import Credential, Identity
from seatrial_collector.state import Node, Run, Task
from seatrial_collector.store.documents import load
from seatrial_collector.store.health import HealthReader
from seatrial_collector.store.iterations import Block, read_blocks
from seatrial_collector.store.opening import connect_reader
from seatrial_proto.iterations import RECORD_BYTES

# A stored result without this word condemns no card.
MAY_CONDEMN = json.dumps(Action.REPLACE)
_RECENT_RESULTS = 20
_AMONG = "assignment IN (SELECT value FROM json_each(?))"


@contextmanager
def reading(path: Path) -> Iterator["Reader"]:
    with closing(connect_reader(path)) as connection:
        connection.execute("BEGIN")
        yield Reader(connection)


class Reader:
    def __init__(self, connection: Connection) -> None:
        self._db = connection
        self.health = HealthReader(connection)

    def identity(self) -> Identity | None:
        row = self._db.execute("SELECT document FROM identity").fetchone()
        return load(Identity, row[0]) if row else None

    def credentials(self) -> list[Credential]:
        return [load(Credential, each) for (each,) in self._db.execute("SELECT document FROM credentials")]

    def nodes(self) -> list[Node]:
        return [load(Node, document) for (document,) in self._db.execute("SELECT document FROM nodes")]

    def clusters(self) -> list[Cluster]:
        return [load(Cluster, document) for (document,) in self._db.execute("SELECT document FROM clusters")]

    def durations(self) -> dict[str, float]:
        return dict(self._db.execute("SELECT key, seconds FROM durations"))

    def sequences(self) -> dict[tuple[str, str], int]:
        return {(node, spool): sequence for node, spool, sequence in self._db.execute("SELECT * FROM spools")}

    def last_run_id(self) -> int:
        """Also of a deleted run: a number is never used twice."""
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'runs'").fetchone()
        return int(row[0]) if row else 0

    def summaries(self) -> list[RunSummary]:
        return [
            load(RunSummary, each) for (each,) in self._db.execute("SELECT summary FROM runs ORDER BY id")
        ]

    def open_runs(self) -> list[Run]:
        numbers = self._db.execute("SELECT id FROM runs WHERE NOT ended ORDER BY id").fetchall()
        runs = [self.run(number) for (number,) in numbers]
        query = "SELECT assignment, sum(length(records)) FROM iterations WHERE run = ? GROUP BY assignment"
        for run in runs:
            sizes = dict(self._db.execute(query, (run.id,)))
            for task in run.tasks:
                for assignment in task.assignments:
                    assignment.iterations = sizes.get(assignment.id, 0) // RECORD_BYTES
        return runs

    def run(self, number: int, inventories: Mapping[str, Inventory] | None = None) -> Run:
        """`inventories` are in memory already, by node. The run shares those that equal its own."""
        row = self._db.execute("SELECT document FROM runs WHERE id = ?", (number,)).fetchone()
        if row is None:
            raise InputError(f"run {number} is not in the store")
        run = load(Run, row[0])
        nodes = self._db.execute(
            "SELECT node, document FROM run_nodes WHERE run = ? ORDER BY rowid", (number,)
        )
        run.nodes = {name: _sharing(load(NodeRecord, each), inventories or {}) for name, each in nodes}
        tasks = self._db.execute("SELECT document FROM tasks WHERE run = ? ORDER BY number", (number,))
        run.tasks = [load(Task, document) for (document,) in tasks]
        return run

    def judgement(self, run: int) -> Judgement | None:
        row = self._db.execute("SELECT document FROM judgements WHERE run = ?", (run,)).fetchone()
        return load(Judgement, row[0]) if row else None

    def recent_node_results(self, node: str | None = None) -> Iterator[tuple[str, NodeResult]]:
        """Of that node, or of all, oldest first. Of older runs, only what condemns a card is left."""
        query = f"""SELECT node, document, age <= :recent FROM (
            SELECT rowid AS id, row_number() OVER (PARTITION BY node ORDER BY run DESC) AS age
            FROM node_results WHERE {"node = :node" if node else "1"}
            ) JOIN node_results ON node_results.rowid = id
            WHERE age <= :recent OR instr(document, :word) ORDER BY run"""
        values = {"node": node, "recent": _RECENT_RESULTS, "word": MAY_CONDEMN}
        for name, document, is_recent in self._db.execute(query, values):
            result = load(NodeResult, document)
            if is_recent:
                yield name, result
            elif lasting := tuple(filter(condemns_card, result.findings)):
                yield name, NodeResult(result.run, result.judged_at, findings=lasting)

    def recent_frames(self, node: str, among: int) -> list[bytes]:
        """That node's, of the whole fleet's newest: an index by node would slow every write."""
        query = """SELECT frame FROM routine_frames
                WHERE id > (SELECT max(id) FROM routine_frames) - :among AND node = :node
            UNION ALL SELECT frame FROM task_frames
                WHERE rowid > (SELECT max(rowid) FROM task_frames) - :among
                AND assignment IN (SELECT id FROM assignments WHERE node = :node)"""
        return [frame for (frame,) in self._db.execute(query, {"node": node, "among": among})]

    def iteration_blocks(self, run: int, stage: int, only: Collection[int] | None = None) -> Iterator[Block]:
        return read_blocks(self._db, run, stage, only)

    def frame_counts(self, run: int, stage: int, assignments: Collection[int]) -> dict[int, int]:
        query = f"SELECT assignment, count(*) FROM task_frames WHERE run = ? AND stage = ? AND {_AMONG}"
        return dict(
            self._db.execute(f"{query} GROUP BY assignment", (run, stage, json.dumps(list(assignments))))
        )

    def task_frames(self, run: int, stage: int, assignments: Collection[int]) -> Iterator[tuple[int, bytes]]:
        """Each with its assignment's id, in the order in which they came."""
        query = f"SELECT assignment, frame FROM task_frames WHERE run = ? AND stage = ? AND {_AMONG}"
        return self._db.execute(f"{query} ORDER BY rowid", (run, stage, json.dumps(list(assignments))))


def _sharing(record: NodeRecord, inventories: Mapping[str, Inventory]) -> NodeRecord:
    known = inventories.get(record.name)
    return replace(record, inventory=known) if known == record.inventory else record
