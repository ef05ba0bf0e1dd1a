"""What keeps a large fleet's collector small."""

from contextlib import closing
from dataclasses import replace

from seatrial_collector.store.documents import dump
from seatrial_collector.store.opening import connect_writer
from seatrial_collector.store.reader import Reader
from seatrial_collector.store.writer import _chunks
from tests.collector.test_reproduction import ACCEPTANCE, begun


def test_any_number_of_rows_is_written_whole_by_a_few_statements():
    batches = [list(_chunks(range(rows))) for rows in range(700)]

    assert all([row for chunk in each for row in chunk] == [*range(n)] for n, each in enumerate(batches))
    assert len({len(chunk) for each in batches for chunk in each}) < 10


def test_a_stored_run_shares_only_the_inventories_that_have_not_changed(tmp_path):
    run = begun(ACCEPTANCE)
    now = {"a": run.nodes["a"].inventory, "b": replace(run.nodes["b"].inventory, devices=())}
    with closing(connect_writer(tmp_path / "db")) as db:
        db.execute("INSERT INTO runs VALUES (1, 0, '', ?)", (dump(run),))
        db.executemany("INSERT INTO run_nodes VALUES (1, ?, ?)", [(n, dump(r)) for n, r in run.nodes.items()])

        stored = Reader(db).run(1, now)

    assert stored.nodes == run.nodes and stored.nodes["a"].inventory is now["a"]
