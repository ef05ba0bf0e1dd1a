import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.live import NodeResult
from seatrial_analysis.standing import Standing, brought_along, condemned_cards
from seatrial_collector.state import Node
from seatrial_collector.store.documents import dump
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.opening import connect_writer
from seatrial_collector.store.reader import Reader
from seatrial_collector.store.writer import Writer

WRONG = Finding("a/gpu0", State.FAULTY, Kind.CORRUPT, "a wrong product", Action.REPLACE, uuid="GPU-1")


def test_a_condemned_card_outlasts_any_number_of_later_runs(tmp_path):
    old = {1: (WRONG, replace(WRONG, kind=Kind.SLOW)), 2: (replace(WRONG, kind=Kind.SLOW),)}
    rows = [
        (node, run, dump(NodeResult(run, 0, findings=old.get(run, ()))))
        for node in "ab"
        for run in range(1, 31)
    ]
    with closing(connect_writer(tmp_path / "db")) as db:
        db.executemany("INSERT INTO node_results VALUES (?, ?, ?)", rows)

        results = [result for _, result in Reader(db).recent_node_results("a")]
        assert len(list(Reader(db).recent_node_results())) == 2 * len(results)

    assert [each.run for each in results] == [1, *range(11, 31)]
    assert results[0].findings == (WRONG,)


def test_a_condemned_card_is_no_better_in_another_node():
    standing = Standing()
    standing.add(NodeResult(1, 0, findings=(WRONG,)))
    cards = [Device(f"GPU-{number}", DeviceKind.GPU, "H100", f"gpu{number + 4}") for number in (1, 2)]
    condemned = condemned_cards([standing])

    assert brought_along("b", cards, condemned, []) == [replace(WRONG, subject="b/gpu5")]
    assert brought_along("a", cards, condemned, standing.open_findings(cards)) == []


@pytest.mark.parametrize(("simulated", "kept"), [(False, {"GPU-1": WRONG}), (True, {})])
def test_a_real_card_stays_condemned_when_its_node_is_forgotten(tmp_path, simulated, kept):
    db, standing = connect_writer(tmp_path / "db"), Standing()
    db.execute("INSERT INTO node_results VALUES ('a', 1, ?)", [dump(NodeResult(1, 0, findings=(WRONG,)))])

    async def forget(writer):
        Journal(writer, 1 << 20).delete_node(Node("a", Inventory(simulated=simulated)))
        running = asyncio.create_task(writer.run())
        await writer.committed()
        running.cancel()

    with closing(Writer(db)) as writer:
        asyncio.run(forget(writer))
        for _, result in Reader(db).recent_node_results():
            standing.add(result)
        assert list(Reader(db).recent_node_results("a")) == []

    assert condemned_cards([standing]) == kept
