import sqlite3
from contextlib import closing

from tests.fake_nvml import FakeNvml
from tests.rig import kill, plan_text, wait_ended, wait_measuring


def test_a_backup_from_mid_run_restores_the_collector_and_its_nodes(rig, tmp_path):
    collector = rig.collector("--listen", "127.0.0.1:0")
    rig.agent("a", "--join", rig.state / "join.toml", fake=FakeNvml(tmp_path / "a", gpus=3), pretend=True)
    rig.wait_online("a")
    client = rig.client()
    first = wait_ended(client, client.start_run(plan_text("matmul")).id)
    wait_measuring(client, client.start_run(plan_text("matmul", iterations=100)).id)

    assert rig.seatrial("backup", "copy.db").returncode == 0
    assert "exists" in rig.refused("backup", "copy.db")
    kill(collector)
    rig.collector("--listen", rig.addresses[0], "--store", "copy.db")

    restored = rig.client()
    assert restored.run(1) == first
    assert wait_ended(restored, 2).judgement.verdict == "pass"


def test_a_second_collector_on_a_store_is_refused(rig):
    rig.collector()

    other_home = {"SEATRIAL_HOME": str(rig.folder / "other")}
    line = rig.refused("collector", "--store", rig.state / "seatrial.db", environment=other_home)
    assert "another collector is using the store" in line


def test_a_newer_or_foreign_store_is_refused_untouched(rig):
    collector = rig.collector("--store", "newer.db")
    collector.terminate()
    collector.wait()
    for name, statement, cause in (
        ("newer.db", "UPDATE _sqlite_migrations SET name = name || '_from_the_future'", "newer release"),
        ("foreign.db", "CREATE TABLE recipes (name)", "some other program's"),
    ):
        with closing(sqlite3.connect(rig.folder / name)) as db, db:
            db.execute(statement)
        before = (rig.folder / name).read_bytes()

        assert cause in rig.refused("collector", "--store", name)
        assert (rig.folder / name).read_bytes() == before


def test_deleting_a_run_gives_its_space_back(rig):
    rig.json("simulate", "--nodes", 4, "--plan", "quick")

    def pages():
        with closing(sqlite3.connect(rig.state / "seatrial.db")) as db:
            return db.execute("PRAGMA page_count").fetchone()[0]

    before = pages()
    rig.seatrial("delete", 1)
    assert pages() < before / 2
