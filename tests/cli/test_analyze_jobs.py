import json

import pytest
from typer.testing import CliRunner

from seatrial_analysis.errors import InputError
from seatrial_cli.main import app

# A Monday: one large job, then nineteen small ones that wait for it, one on CPUs and one that never starts.
SACCT = (
    "JobID|AllocTRES|ReqTRES|Submit|Eligible|Start|Elapsed|State\n"
    "1|gres/gpu=64||2025-01-06T09:00:00|2025-01-06T09:00:00|2025-01-06T09:00:00|10:00:00|COMPLETED\n"
    + "".join(
        f"2_{task}|gres/gpu=1||2025-01-06T14:00:00|2025-01-06T18:00:00|2025-01-06T19:00:00|00:06:00|FAILED\n"
        for task in range(19)
    )
    + "3|cpu=1||2025-01-07T09:00:00|2025-01-07T09:00:00|2025-01-07T09:00:00|00:06:00|COMPLETED\n"
    + "4||gres/gpu=512|2025-01-07T09:00:00|Unknown|Unknown|00:00:00|PENDING\n"
)


def run(text, *arguments):
    return CliRunner().invoke(app, ["analyze", "jobs", "-", *arguments], input=text, catch_exceptions=False)


def analyze(text, *arguments):
    result = run(text, "--json", *arguments)
    document = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "incomplete": 3}[document["verdict"]]
    tables = {
        t["key"]: {row[0]: row[1:] for row in t["rows"]} for s in document["sections"] for t in s["tables"]
    }
    return document, tables


def test_the_mix_is_by_count_and_by_gpu_hours():
    document, tables = analyze(SACCT)
    assert (document["verdict"], document["jobs"], document["gpu_hours"]) == (
        "pass",
        22,
        pytest.approx(641.9),
    )
    assert tables["sizes"] == {
        "1": pytest.approx([19, 0.95, 1.9, 1.9 / 641.9]),
        "33 to 64": pytest.approx([1, 0.05, 640, 640 / 641.9]),
    }
    assert [tables["durations"][name][0] for name in ("1 to 10 min", "6 to 24 h")] == [19, 1]
    assert [tables["arrivals_by_weekday"][day][0] for day in ("Monday", "Tuesday", "Sunday")] == [20, 2, 0]
    assert [tables["arrivals_by_hour"][hour][0] for hour in ("09:00", "14:00")] == [3, 19]
    assert tables["queueing"]["1"] == [19, 3600, 3600, 3600]
    assert {name: row[0] for name, row in tables["outcomes"].items()} == {
        "FAILED": 19,
        "COMPLETED": 2,
        "PENDING": 1,
    }
    assert "The long tail: 19 " in document["sections"][0]["summary"][-1]


def test_a_target_wait_is_sized_for():
    assert analyze(SACCT, "--target-wait", "1h")[0]["queue_gpus"] == 64
    assert analyze(SACCT, "--target-wait", "0", "--wait-percentile", "100")[0]["queue_gpus"] == 83
    assert "83 GPUs would start 100%" in run(SACCT, "--target-wait", "0s", "--wait-percentile", "100").stdout


def test_times_with_no_calendar_claim_no_weekday():
    document, tables = analyze("gpus,duration,submit\n1,60,0\n1,60,90000\n")
    assert (list(tables["arrivals_by_day"]), "arrivals_by_weekday" in tables) == (["1", "2"], False)
    assert "unknown moment" in document["notes"][0]["text"]


@pytest.mark.parametrize(
    ("text", "jobs", "gpu_hours"),
    [
        ("JobID|JobName|AllocCPUS|State|ExitCode\n1|a|4|COMPLETED|0:0\n", 1, None),
        ("JobID|AllocTRES|Elapsed\n1|cpu=4|01:00:00\n", 1, 0),
        ("JobID|AllocTRES|Elapsed\n1.extern|gres/gpu=1|01:00:00\n", 0, 0),
        ("gpus,duration_h\n2,1\n,5\n", 2, 2),
    ],
)
def test_what_is_unknown_is_no_pass(text, jobs, gpu_hours):
    document, _ = analyze(text)
    assert (document["verdict"], document["jobs"], document["gpu_hours"]) == ("incomplete", jobs, gpu_hours)


def test_a_target_that_cannot_be_sized_for_is_incomplete():
    assert analyze("gpus,duration\n1,60\n", "--target-wait", "30m")[0]["verdict"] == "incomplete"


@pytest.mark.parametrize(
    "option", ["--target-wait=30", "--target-wait=soon", "--wait-percentile=0.95", "--wait-percentile=nan"]
)
def test_doubtful_options_are_refused(option):
    with pytest.raises(InputError, match=option.split("=")[0]):
        run(SACCT, option)
