import json
import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.conclusions.queue_sizing import queue_sizing
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions
from seatrial_analysis.profile.sections.job_mix import job_mix
from seatrial_formats.readers.jobs.history import JobColumns, read_jobs

FIELDS = ["JobID", "JobName", "AllocTRES", "ReqTRES", "Submit", "Start", "Elapsed", "State"]
MONDAY_S = 1_736_121_600


def at(seconds):
    return (datetime(2025, 1, 6) + timedelta(seconds=seconds)).isoformat()


def tres(gpus):
    return f"cpu=8,gres/gpu:a100={gpus},gres/gpu={gpus},gres/gpumem=80G,gres/gpuutil=93,node=1"


ROWS = [
    ["10", "träin", tres(8), tres(8), at(0), at(60), "1-02:00:00", "COMPLETED"],
    ["10.batch", "batch", tres(8), "", at(60), at(60), "1-02:00:00", "COMPLETED"],
    ["11_1", "sweep", tres(1), tres(1), at(5), at(5), "00:30:00", "CANCELLED by 123"],
    ["11_1.0", "python", tres(1), "", at(5), at(5), "00:30:00", "FAILED"],
    ["11_[2-9%2]", "sweep", "", tres(1), at(5), "None", "00:00:00", "CANCELLED by 123"],
    ["12+0", "mixed", tres(2), tres(2), at(9), at(10), "01:00:00", "OUT_OF_MEMORY"],
    ["12+1", "mixed", tres(4), tres(4), at(9), at(10), "01:00:00", "OUT_OF_MEMORY"],
    ["13", "copy", "cpu=1,node=1", "cpu=1,node=1", at(20), at(20), "10:00", "RUNNING"],
]
EXPECTED = [
    (8, 93_600, "COMPLETED"),
    (1, 1800, "CANCELLED"),
    (1, 0, "CANCELLED"),
    (6, 3600, "OUT_OF_MEMORY"),
    (0, 600, "RUNNING"),
]


def parsable(rows, delimiter="|", end="", fields=FIELDS):
    return "".join(delimiter.join(row) + end + "\n" for row in [fields, *rows])


def fixed(rows, widths, fields=FIELDS):
    def cell(text, width):
        raw = text.encode()
        return (raw if len(raw) <= width else raw[: width - 1] + b"+").rjust(width).decode() + " "

    lines = [fields, ["-" * width for width in widths], *rows]
    return "".join("".join(map(cell, row, widths)) + "\n" for row in lines)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")

    def read(*texts, **columns):
        paths = [folder / f"jobs{index}.txt" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_jobs([str(path) for path in paths], JobColumns(**columns))

    return read


def listed(history):
    names = [history.outcome_names[index] for index in history.outcomes]
    return list(zip(history.gpus.tolist(), history.duration_s.tolist(), names, strict=True))


FORMS = {
    "-P": parsable(ROWS),
    "-p": parsable(ROWS, end="|"),
    "|#": parsable(ROWS, "|#"),
    "commas": parsable(ROWS, ","),
    "tabs": parsable(ROWS, "\t"),
    "quoted": parsable([[f'"{cell}"' for cell in row] for row in ROWS], ","),
    "fixed": fixed(ROWS, [12, 10, 90, 10, 19, 19, 10, 10]).replace("cpu=8,gre+", "gres/gpu=1"),
    "fixed, stripped": fixed(ROWS, [12, 10, 90, 90, 19, 19, 10, 10]).replace(" \n", "\n"),
    "pasted": "$ sacct -P -o JobID,AllocTRES\nsacct: warning: x\n" + parsable(ROWS),
    "latin-1": parsable(ROWS).encode("latin-1"),
    "joined": parsable(ROWS) + parsable(ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_sacct_gives_the_same_jobs(read, form):
    history = read(FORMS[form])
    assert listed(history) == EXPECTED
    assert history.started.tolist() == [True, True, False, True, True]
    assert (history.submit_s[0], history.start_s[0], history.has_calendar) == (MONDAY_S, MONDAY_S + 60, True)


@given(st.text("ab |\n", max_size=8), st.integers(0, len(FIELDS) - 1), st.sampled_from(["", "|"]))
def test_a_name_may_hold_delimiters_and_line_ends(read, name, place, end):
    def moved(row, text):
        rest = [row[0], *row[2:]]
        return [*rest[:place], text, *rest[place:]]

    text = parsable([moved(row, f"x{name}") for row in ROWS], end=end, fields=moved(FIELDS, "JobName"))
    assert listed(read(text)) == EXPECTED


@pytest.mark.parametrize("form", ["-P", "-p", "fixed"])
def test_a_cut_anywhere_in_the_last_row_is_named(read, form):
    text = FORMS[form].rstrip()
    for cut in range(2, len(text.splitlines()[-1].lstrip())):
        with pytest.raises(InputError, match=r"jobs0.txt, line \d+: .*cut off"):
            read(text[:-cut])


@pytest.mark.parametrize(
    ("field", "value", "gpus"),
    [
        ("AllocTRES", "cpu=2,gres/gpu:a100=2,gres/gpu:h100=4", 6),
        ("AllocTRES", "cpu=2,gres/gpumem=4G,gres/gpuutil=50", 0),
        ("AllocTRES", "cpu=2,gres/gpu=4,m+", 4),
        ("AllocTRES", "cpu=2,gres/gpu=1+", np.nan),
        ("AllocTRES", "billing=8+", np.nan),
        ("AllocGRES", "gpu:v100:4,mps:100", 4),
        ("AllocGRES", "gpu:2", 2),
        ("AllocGRES", "", 0),
    ],
)
def test_gpus_are_counted_once_and_unknown_is_not_zero(read, field, value, gpus):
    np.testing.assert_equal(read(f"JobID|{field}|Elapsed\n1|{value}|01:00\n").gpus, [gpus])


def test_cut_ids_are_told_apart_or_refused(read):
    rows = [["12345678_1001", "gpu", "gres/gpu=1", "01:00"], ["12345678_1001.0", "", "gres/gpu=1", "01:00"]]
    rows.append(["12345678_1002", *rows[0][1:]])
    assert len(read(fixed(rows, [12, 10, 12, 10], ["JobID", "Partition", "AllocTRES", "Elapsed"])).gpus) == 2
    with pytest.raises(InputError, match="JobID%30"):
        read(fixed(rows, [12, 10, 12, 10], ["JobID", "Account", "AllocTRES", "Elapsed"]))


def test_overlapping_exports_keep_the_furthest_record_and_each_requeue(read):
    def row(job, submit, start, elapsed, state):
        return [job, "x", tres(1), tres(1), at(submit), start, elapsed, state]

    early = [row("1", 0, at(1), "10:00", "RUNNING"), row("2", 0, "Unknown", "00:00", "PENDING")]
    late = [row("1", 0, at(1), "20:00", "REQUEUED"), row("1", 2000, at(2001), "05:00", "COMPLETED")]
    late.append(row("2", 0, at(900), "01:00", "FAILED"))
    for texts in ((early, late), (late, early)):
        found = listed(read(*map(parsable, texts)))
        assert found == [(1, 1200, "REQUEUED"), (1, 300, "COMPLETED"), (1, 60, "FAILED")]


def test_epochs_are_read_and_relative_times_refused(read):
    history = read(f"JobID|AllocTRES|Start|End\n1|gres/gpu=2|{MONDAY_S}|{MONDAY_S + 90}\n")
    assert history.duration_s[0] == 90
    with pytest.raises(InputError, match="SLURM_TIME_FORMAT"):
        read("JobID|AllocTRES|Start|End\n1|gres/gpu=2|Ystday 12:00|12:00:00\n")


def test_sacct_json_streams_and_a_cut_is_named(read):
    def job(number):
        gpus = [{"type": "gres", "name": name, "count": 4} for name in ("gpu", "gpu:a100")]
        times = {"elapsed": 60, "submission": MONDAY_S, "start": {"set": True, "number": MONDAY_S + 5}}
        state = {"current": ["FAILED"] if number % 2 else "FAILED"}
        return {"job_id": number, "state": state, "time": times, "tres": {"allocated": gpus}}

    text = json.dumps({"meta": {}, "jobs": [job(number) for number in range(1, 501)]}, indent=2)
    assert listed(read(text)) == [(4, 60, "FAILED")] * 500
    with pytest.raises(InputError, match="cut off or damaged in job 500"):
        read(text[:-50])


OFFSETS_S = [7, 4_001, 90_002, 400_003, 900_005, 2_000_011]


@pytest.mark.parametrize("per_s", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("origin_s", [0, MONDAY_S])
def test_the_unit_of_numbers_is_worked_out_and_said(read, per_s, origin_s):
    history = read(
        "num_gpus,duration_s,submit_time\n" + "".join(f"1,9,{(origin_s + s) * per_s}\n" for s in OFFSETS_S)
    )
    assert history.submit_s - origin_s == pytest.approx(OFFSETS_S, abs=1e-3)
    assert history.has_calendar == bool(origin_s)
    assert "--time-unit" in history.remarks[0]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("GPUs;Duration (min);Submitted\n2;1,5;06.01.2025 00:00\n", {}),
        ("gpus,runtime,submit\n2,00:01:30,2025-01-06 00:00:00\n", {}),
        ("gpus;start;end\n2;7 Jan 2025 03:30;January 7, 2025 03:31:30\n", {}),
        ("gpus,runtime\n2,1m 30s\n", {}),
        ("gpus,start,end\n2,1/13/2025 11:59:00 PM,1/14/2025 12:00:30 AM\n", {}),
        ("gpus,start,end\n2,2025-03-30T01:59:00+01:00,2025-03-30T03:00:30+02:00\n", {}),
        ("gpus,start,end,duration\n2,2025-01-06T00:00:00,2025-01-06T00:01:30,90000\n", {}),
        ("gpus,start_ms,end_ms\n2,0,90000\n", {}),
        ("n,a,b\n2,1,2.5\n", {"gpus": "n", "start": "a", "end": "b", "time_unit": "min"}),
        ("n,t\n2,0.025\n", {"gpus": "n", "duration": "t", "duration_unit": "h"}),
    ],
)
def test_tables_spell_ninety_seconds_many_ways(read, text, columns):
    assert listed(read(text, **columns)) == [(2, pytest.approx(90), "UNKNOWN")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("[  1.0] NVRM: Xid 79\n", "not a job history"),
        ('{"traceEvents": []}', "not from sacct"),
        ("gpus,throughput\n1,2\n", "no column 'duration'"),
        ("gpus,duration,state\n1,20,FAILED\n1,2", "line 3: .*cut off"),
        ("gpus,duration\n1,20\n-1,20\n", "line 3: the GPU count is -1"),
        ("gpus,duration,submit\n1,20,01/02/2025 10:00\n", "day or the month"),
        ("gpus,duration\n1,10:00\n1,soon\n", "line 3: 'soon'"),
    ],
)
def test_bad_files_are_named_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=f"jobs0.txt.*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("field", "last", "is_flagged"),
    [
        ("AllocTRES", "cpu=8,gres/gpu=51", True),
        ("AllocTRES", "cpu=8,gres/gpu=51\n", False),
        ("AllocTRES", "cpu=8,gres/gpu=512,node=64", False),
        ("Elapsed", "10:00", True),
        ("Elapsed", "10:00:00", False),
        ("State", "COMPLETED", False),
    ],
)
def test_a_last_cell_that_may_be_cut_is_flagged_and_still_read(read, field, last, is_flagged):
    history = read(f"JobID|ReqTRES|{field}\n1|gres/gpu=8|{last}")
    assert len(history.gpus) == 1
    assert any("may be cut off" in remark for remark in history.remarks) == is_flagged


@pytest.fixture
def new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def test_seconds_survive_the_clock_change_and_keep_local_hours(read, new_york):
    def export(*starts):
        rows = [
            [str(job), "x", tres(8), "", start, start, "10:00:00", "COMPLETED"]
            for job, start in enumerate(starts)
        ]
        return read(parsable(rows))

    assert "SLURM_TIME_FORMAT=%s" in export("2025-11-01T20:00:00", "2025-11-02T05:00:00").remarks[0]
    inputs = Inputs(Questions(), export("1762041600", "1762077600"))
    assert "EDT and EST; set TZ" in inputs.history.remarks[0]
    assert [each.value for each in queue_sizing(inputs).figures if each.key == "queue_no_wait_gpus"] == [8]
    (hours,) = (table for table in job_mix(inputs).tables if table.key == "arrivals_by_hour")
    assert [row[0] for row in hours.rows if row[1]] == ["05:00", "20:00"]


def test_colour_codes_and_lines_above_json_change_nothing(read):
    plain = fixed(ROWS, [12, 8, 90, 90, 19, 19, 10, 16])
    assert listed(read(plain.replace("COMPLETED", "\x1b[01;31m\x1b[KCOMPLETED\x1b[m\x1b[K"))) == EXPECTED
    gpus = [{"type": "gres", "name": "gpu", "count": 4}]
    job = {"job_id": 1, "state": {"current": "FAILED"}, "time": {"elapsed": 60}, "tres": {"allocated": gpus}}
    text = "sacct: warning: old cluster\n" + json.dumps({"jobs": [job]}, indent=2)
    assert listed(read(text)) == [(4, 60, "FAILED")]


def test_a_row_of_units_counts_and_a_state_has_one_spelling(read):
    history = read("gpus,duration,state\n,min,\n1,2,Failed.\n1,3,\uff26AILED\n")
    assert listed(history) == [(1, 120, "FAILED"), (1, 180, "FAILED")]


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("gpus,duration\n1,1:30\n", "1:30 in duration read as minutes and seconds"),
        ("JobID|AllocTRES|Elapsed\n7.0|gres/gpu=1|00:01:00\n", "added .0 to the job IDs"),
    ],
)
def test_what_a_spreadsheet_may_have_changed_is_remarked_on(read, text, remark):
    assert remark in read(text).remarks[-1]
