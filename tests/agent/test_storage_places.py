import asyncio
import sys
import time
from unittest.mock import AsyncMock, Mock

import psutil
import pytest

from seatrial_agent.launcher import Refusal
from seatrial_agent.storage import cleanup
from seatrial_agent.storage.allowance import Allowance, allowance_for
from seatrial_agent.storage.cleanup import Cleanup
from seatrial_agent.storage.launcher import StorageLauncher
from seatrial_agent.storage.ledger import Entry, Ledger
from seatrial_agent.supervisor import Supervisor
from seatrial_analysis.errors import InputError
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.storage.readings import PROBLEM, Problem
from seatrial_analysis.telemetry import Frame
from seatrial_cli.agent_folders import allow_storage_here, storage_allowed_here
from seatrial_workloads.protocol import Alive, Finished, Loaded, Release, Spec, Warm
from seatrial_workloads.storage.folder_store import FolderStore


def spec_of(workload="checkpoint", **settings):
    settings = {"iterations": 1, "iteration_seconds": 1.0} | settings
    return Spec(workload, settings, "cpu", "cpu-0", [0], stall_timeout_s=5)


def written(ledger, location, name="place"):
    FolderStore(location / name, location).write("data", [b"ours"])
    ledger.add(entry := Entry(str(location / name), str(location), "", time.time(), used=True))
    return entry


def test_the_narrowest_allowance_gives_the_profile():
    allowances = [Allowance.parse(text) for text in ("s3://data", "s3://data/tests/?profile=site", "/mnt/a")]

    assert allowance_for("s3://data/tests/x", allowances) == Allowance("s3://data/tests", "site")
    assert allowance_for("s3://data/tests-2", allowances) == Allowance("s3://data")
    assert allowance_for("s3://database", allowances) is None
    assert allowance_for("/mnt", allowances) is None
    with pytest.raises(InputError, match="profile=NAME") as caught:
        Allowance.parse("s3://data?secret=hush")
    assert "hush" not in str(caught.value)


def test_the_automatic_agents_list_keeps_what_was_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SEATRIAL_HOME", str(tmp_path))
    assert storage_allowed_here() == []
    allow_storage_here(["/mnt/a"])
    allow_storage_here(["/mnt/b c/", "s3://data"])
    assert storage_allowed_here() == ["/mnt/b c", "s3://data", "/mnt/a"]


def test_no_worker_starts_unless_its_place_is_allowed_and_recorded(tmp_path):
    (tmp_path / "ledger").touch()
    launcher = StorageLauncher(None, "node", lambda: [Allowance("/mnt/a")], Ledger(tmp_path / "ledger"))

    def launch(location):
        asyncio.run(launcher.launch([spec_of(location=location)], None, 0))

    with pytest.raises(Refusal, match="--allow-storage '/mnt/a b'") as caught:
        launch("/mnt/a b")
    assert caught.value.failure.details == {PROBLEM: Problem.NOT_ALLOWED}
    with pytest.raises(InputError, match=r"'\.\.'"):
        launch("/mnt/a/../b")
    with pytest.raises(InputError, match="cannot record"):
        launch("/mnt/a")


def test_a_ledger_survives_a_torn_line(tmp_path):
    entry = written(ledger := Ledger(tmp_path / "ledger"), tmp_path)
    with (tmp_path / "ledger/place.jsonl").open("a") as file:
        file.write('{"version": 1, "pla')
    (tmp_path / "ledger/other.jsonl").write_text('{"version": 2}\n')

    assert [each.place for each in ledger.entries()] == [entry.place]


def test_a_place_on_a_mount_that_is_away_is_removed_when_it_is_back(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cleanup, "FIRST_RETRY_S", 0.1)
    (mount := tmp_path / "mount").mkdir()
    written(ledger := Ledger(tmp_path / "ledger"), mount)
    (mount / "place/notes.txt").touch()
    mount.rename(tmp_path / "away")
    mount.mkdir()

    async def scenario():
        running = asyncio.create_task((cleaning := Cleanup(ledger)).run())
        while "trying again" not in caplog.text:
            await asyncio.sleep(0.02)
        assert f"cannot clean {mount}/place" in cleaning.notes()[0].text
        (tmp_path / "away").replace(mount)
        while ledger.entries():
            await asyncio.sleep(0.02)
        assert cleaning.notes() == []
        running.cancel()

    asyncio.run(scenario())
    assert [path.name for path in (mount / "place").iterdir()] == ["notes.txt"]
    assert "that Seatrial did not create" in caplog.text


def test_stuck_cleaners_hold_nothing_up_and_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(cleanup, "CLEANER_COMMAND", (sys.executable, "-c", "import time; time.sleep(60)"))
    monkeypatch.setattr(cleanup, "PATIENCE_S", 0.1)
    ledger, others = Ledger(tmp_path / "ledger"), psutil.Process().children()

    async def scenario():
        first = Cleanup(ledger)
        for name in ("one", "two"):
            await first.clear([written(ledger, tmp_path, name)])
        await Cleanup(ledger).clear([written(ledger, tmp_path, "after-a-restart")])
        cleaners = [child for child in psutil.Process().children() if child not in others]
        await first.close()
        return cleaners

    (cleaner,) = asyncio.run(scenario())
    cleaner.wait(30)
    assert len(ledger.entries()) == 3


def test_a_cleaner_that_makes_progress_is_awaited_and_keeps_a_worker_from_being_warm(tmp_path, monkeypatch):
    slowly = """
import os, time, seatrial_workloads.storage.cleaner as cleaner
cleaner._PROGRESS_SECONDS = 0
os.unlink = lambda *a, real=os.unlink, **k: (time.sleep(0.1), real(*a, **k))
cleaner.main()
"""
    monkeypatch.setattr(cleanup, "CLEANER_COMMAND", (sys.executable, "-c", slowly))
    entry = written(ledger := Ledger(tmp_path / "ledger"), tmp_path)
    for number in range(30):
        (tmp_path / f"place/{number}.seatrial").touch()
    inner, listener = AsyncMock(), Mock()
    inner.launch.return_value = Mock(pids=list)
    launcher = StorageLauncher(inner, "node", lambda: [Allowance(str(tmp_path))], ledger)

    async def scenario():
        clearing = asyncio.create_task(launcher.cleanup.clear([entry]))
        while len(list((tmp_path / "place").iterdir())) > 29:
            await asyncio.sleep(0.02)
        monkeypatch.setattr(cleanup, "PATIENCE_S", 2.0)  # less than the rest takes
        crew = await launcher.launch([spec_of(location=str(tmp_path))], listener, 0)
        crew.on_event(0, Warm(1.0))
        while not (listener.on_event.called or clearing.done()):
            await asyncio.sleep(0.02)
        assert not (tmp_path / "place").exists()
        while not listener.on_event.called:
            await asyncio.sleep(0.02)

    asyncio.run(scenario())


@pytest.mark.parametrize("told", [True, False])
def test_a_finished_worker_is_held_until_the_collector_says_or_for_a_limited_time(told):
    supervisor = Supervisor([spec_of()], Frame(0.0), together=False)
    supervisor.crew = crew = Mock()
    supervisor.hold(True)
    for event in (Loaded(), Warm(1.0), Finished()):
        supervisor.on_event(0, event)

    def pass_time(ticks):
        for _ in range(ticks):
            supervisor.on_event(0, Alive())
            supervisor.tick()

    pass_time(100)
    assert not (crew.send.called or supervisor.done)
    supervisor.hold(False) if told else pass_time(900)
    crew.send.assert_called_once_with(0, Release())
    assert [outcome.ending for outcome in supervisor.news.outcomes] == [Ending.FINISHED]


@pytest.mark.parametrize(("workload", "warm"), [("checkpoint", True), ("storage-read", False)])
def test_a_slow_writer_is_hung_only_once_it_falls_silent(workload, warm):
    class Crew:
        def send(self, *_):
            pass

        kill = send

        def log(self, rank):
            return ""

    supervisor = Supervisor([spec_of(workload)], Frame(0.0), together=False)
    supervisor.crew = Crew()
    supervisor.on_event(0, Loaded())
    if warm:
        supervisor.on_event(0, Warm(1.0))
        supervisor.go({0: 1})
    for _ in range(1000):
        supervisor.on_event(0, Alive())
        supervisor.tick()
    assert supervisor.news.outcomes == []

    for _ in range(10):
        supervisor.tick()
    assert [outcome.ending for outcome in supervisor.news.outcomes] == [Ending.HUNG]
