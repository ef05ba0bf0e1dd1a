"""Iterations, from the rows of a real store into the evidence."""

from contextlib import closing

import pytest

from seatrial_analysis.outcomes import Ending
from seatrial_analysis.stats.outliers import Rule
from seatrial_collector.evidence.run import gather
from seatrial_collector.plans import parse_plan
from seatrial_collector.store import iterations
from seatrial_collector.store.opening import connect_writer
from seatrial_collector.store.reader import Reader
from seatrial_proto.iterations import pack
from tests.collector.test_reproduction import begun


@pytest.fixture(params=["this SQLite", "one that cannot join blobs"])
def db(request, tmp_path, monkeypatch):
    monkeypatch.setattr(iterations, "_ROWS_PER_BLOCK", 3)
    if request.param != "this SQLite":
        monkeypatch.setattr(iterations, "_joins_blobs", lambda _: False)
    with closing(connect_writer(tmp_path / "db")) as connection:
        connection.execute("BEGIN")
        yield connection


def store(db, assignment, *records, run=1, stage=0):
    """Each record is a rank, an index and a value."""
    blob = b"".join(pack(*each, 1.0, None, 0.0) for each in records)
    db.execute("INSERT INTO iterations VALUES (?, ?, ?, ?)", (run, stage, assignment, blob))


@pytest.mark.parametrize("rows", [0, 3, 7])
def test_each_assignment_gets_its_own_records_in_order(db, rows):
    large = 2**63 - 1
    for index in range(rows):
        store(db, large, (0, index, index), (1, index, index))
        store(db, large - 1, (0, index, -index))
        store(db, large, (0, index, 99), stage=1)
        store(db, large, (0, index, 99), run=2)

    def values(only):
        records = iterations.records_by_assignment(Reader(db).iteration_blocks(1, 0, only))
        return [records[each]["value"].tolist() for each in (large, large - 1)]

    doubled, negative = sorted(2 * [*range(rows)]), [-each for each in range(rows)]
    assert (values(None), values([large - 1]), values([])) == ([doubled, negative], [[], negative], [[], []])


def test_nothing_that_an_agent_sends_lands_in_another_cards_series(db):
    run = begun(parse_plan('[[stages]]\nworkload = "matmul"\nparameters = {iterations = 10}', "x"))
    first, second = (task.assignments[0] for task in run.tasks)
    for number, each in enumerate((first, second)):
        store(db, each.id, *((rank, index, 1 + rank + 2 * number) for rank in (0, 1) for index in range(10)))
        each.end(Ending.FINISHED, "")
    store(db, first.id, (2, 0, 99), (3, 0, 99), (2**32 - 1, 0, 99), (0, 10, 99), (1, 0, float("inf")))
    store(db, 7, (0, 0, 99))

    (group,) = gather(Reader(db), run, Rule.ROBUST, in_progress=False).stages[0].groups

    assert [unit.attempts[0].values.tolist() for unit in group.units] == [[n] * 10 for n in (1, 2, 3, 4)]
