import asyncio
from contextlib import closing, contextmanager
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.health.records import Maintenance
from seatrial_collector.health.ledger import Ledger
from seatrial_collector.store.health import HealthJournal, HealthReader
from seatrial_collector.store.opening import connect_writer
from seatrial_collector.store.writer import Writer

HOT = Finding("n1/gpu0", State.FAULTY, Kind.THERMAL, "hot", Action.CHECK_COOLING, uuid="GPU-0", serial="165")
WARM = replace(HOT, state=State.WARNING, reason="warm")
WAIT_S = 60


@contextmanager
def opened(path):
    """A ledger, and what it has told. On leaving, its changes are committed."""
    connection, told = connect_writer(path), []

    async def commit():
        running = asyncio.create_task(writer.run())
        await writer.committed()
        running.cancel()

    with closing(Writer(connection)) as writer:
        tell = lambda alert, what: told.append((alert.id, what))  # noqa: E731
        yield Ledger(HealthJournal(writer), HealthReader(connection), WAIT_S, tell), told
        asyncio.run(commit())


def play(ledger, *spans, start_s=0):
    """Each span is its seconds, and what holds during them."""
    for seconds, *findings in spans:
        for now_s in range(start_s, start_s := start_s + seconds):
            ledger.observe("n1", findings, now_s)


def test_a_finding_opens_at_once_and_clears_only_after_a_whole_wait(tmp_path):
    with opened(tmp_path / "db") as (ledger, told):
        play(ledger, (1, HOT), (WAIT_S,), (1, HOT), (WAIT_S,))
        assert (told, ledger.holding("n1")) == ([(1, "opened")], [])

        ledger.observe("n1", [], 2 * WAIT_S + 2)
        assert (told[1:], ledger.open_alerts()) == ([(1, "cleared")], ())


@given(st.integers(1, 30), st.integers(1, 400))
def test_a_fault_that_comes_and_goes_settles_into_one_finding(tmp_path_factory, on_s, off_s):
    with opened(tmp_path_factory.mktemp("ledger") / "db") as (ledger, told):
        play(ledger, *[(on_s, HOT), (off_s,)] * 12)

    assert len([what for _, what in told if what == "opened"]) <= 4


def test_it_worsens_at_once_and_is_unacknowledged_then_but_mellows_only_after_the_wait(tmp_path):
    with opened(tmp_path / "db") as (ledger, told):
        play(ledger, (1, WARM))
        ledger.acknowledge([1], "ana", "seen", undo=False)
        play(ledger, (1, replace(WARM, reason="warmer")), start_s=1)
        assert ledger.open_alerts()[0].acknowledged_by == "ana"

        play(ledger, (1, HOT), (WAIT_S, WARM), start_s=2)
        assert (ledger.open_alerts()[0].finding, ledger.open_alerts()[0].acknowledged_at) == (HOT, None)

        play(ledger, (1, WARM), start_s=3 + WAIT_S)
        assert ledger.open_alerts()[0].finding == WARM
        assert told == [(1, "opened"), (1, "worsened")]


def test_nothing_clears_unseen(tmp_path):
    with opened(tmp_path / "db") as (ledger, _):
        play(ledger, (1, HOT))
        for now_s in (1000, 2000, 3000):
            ledger.observe("n1", [], now_s, unseen=lambda _: True)

        assert [alert.finding for alert in ledger.open_alerts()] == [HOT]


def test_a_graver_remedy_takes_the_acknowledgement_back(tmp_path):
    with opened(tmp_path / "db") as (ledger, told):
        play(ledger, (1, replace(HOT, kind=Kind.XID, action=Action.RESET)))
        ledger.acknowledge([1], "ana", "tonight", undo=False)
        play(ledger, (1, replace(HOT, kind=Kind.ROW_REMAP, action=Action.REPLACE)), start_s=1)

        assert (told, ledger.open_alerts()[0].acknowledged_at) == ([(1, "opened"), (1, "worsened")], None)


def test_a_restart_keeps_numbers_history_and_maintenance_until_it_expires(tmp_path):
    with opened(tmp_path / "db") as (ledger, _):
        play(ledger, (1, HOT), (2 * WAIT_S,), (1, HOT))
        ledger.set_maintenance("n1", Maintenance("n1", 1.0))
        ledger.set_maintenance("n2", Maintenance("n2", 1.0, until=2.0))
        before = ledger.open_alerts()

    with opened(tmp_path / "db") as (ledger, told):
        play(ledger, (1, HOT))
        ledger.expire(0)
        assert (ledger.open_alerts(), told, list(ledger.maintenance)) == (before, [], ["n1"])
        assert [(alert.id, alert.earlier) for alert in before] == [(2, 1)]
