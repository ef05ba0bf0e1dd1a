"""What a release has stored must open, whole, in every later one. Each release adds its dump."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig import named


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).with_name("released").glob("*.sql")), ids=lambda p: p.stem
)
def test_its_runs_read_and_judge_as_they_did(rig, dump):
    with closing(sqlite3.connect(rig.folder / "old.db")) as db:
        db.executescript(dump.read_text())
    rig.collector("--store", "old.db")

    for result in (rig.json("show", 1), rig.json("show", 1, "--rule", "robust")):
        assert named(result) == {"sim0002/gpu0": ("faulty", "crash"), "sim0001/gpu1": ("warning", "slow")}
        assert [point["gpus"] for point in result["stages"][2]["models"][0]["points"]] == [2, 4]
    assert [cluster.name for cluster in rig.client().clusters()] == ["hall"]
    health = rig.client().alerts()
    assert [(alert.finding.kind, alert.comment) for alert in health.alerts] == [("xid", "RMA 1")]
    assert [period.reason for period in health.maintenance] == ["repair"]
    assert [event.code for event in rig.client().node("n1").log_events] == [119]
