"""What a release has stored must open, whole, in every later one. Each release adds its dump."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.rig import named

RELEASED = Path(__file__).with_name("released")


def open_store(rig, dump):
    with closing(sqlite3.connect(rig.folder / "old.db")) as db:
        db.executescript(dump)
    rig.collector("--store", "old.db")


def test_the_runs_of_0_1_0_read_and_judge_as_they_did(rig):
    open_store(rig, (RELEASED / "0.1.0.sql").read_text())

    for result in (rig.json("show", 1), rig.json("show", 1, "--rule", "robust")):
        assert named(result) == {"sim0002/gpu0": ("faulty", "crash"), "sim0001/gpu1": ("warning", "slow")}
        assert [point["gpus"] for point in result["stages"][2]["models"][0]["points"]] == [2, 4]
    assert [cluster.name for cluster in rig.client().clusters()] == ["hall"]
    health = rig.client().alerts()
    assert [(alert.finding.kind, alert.comment) for alert in health.alerts] == [("xid", "RMA 1")]
    assert [period.reason for period in health.maintenance] == ["repair"]
    assert [event.code for event in rig.client().node("n1").log_events] == [119]


def test_the_runs_baselines_and_profiles_of_0_2_0_read_and_judge_as_they_did(rig):
    open_store(rig, gzip.decompress((RELEASED / "0.2.0.sql.gz").read_bytes()).decode())

    for result in (rig.json("show", 1), rig.json("show", 1, "--rule", "sigma")):
        assert named(result) == {"sim0001": ("warning", "link"), "storage:shared": ("warning", "starved")}
        assert result["stages"][3]["storage"][0]["knee"]["max_gpus"] == 2
    same = rig.json("compare", RELEASED / "0.2.0-baseline.json.gz", 1)
    assert (same["verdict"], {each["change"] for each in same["fleet"]}) == ("pass", {0})
    profile = RELEASED / "0.2.0-profile.json.gz"
    figures = rig.json("compare", profile, profile)["figures"]
    assert round(next(each["before"] for each in figures if each["key"] == "step_s"), 3) == 1.1
