import gzip
import io

import numpy as np
import pytest

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.operations.typical_step import steps_from_operations
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.operations import read_operations
from tests.pipelines import COLUMNS, Job

HEADER = "rank,step,optype,start_ts,duration\n"


@pytest.fixture
def read(tmp_path):
    def read(*contents, decimal=None):
        paths = [tmp_path / f"ops{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_operations([str(path) for path in paths], decimal)

    return read


def csv_of(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [COLUMNS, *(row.values() for row in rows)])


def test_one_file_and_one_for_each_rank_read_alike(read):
    rows = Job(stages=2, slow_ranks={1: 2}).rows()
    whole = steps_from_operations(read(gzip.compress(csv_of(rows).encode())))
    parts = steps_from_operations(read(*(csv_of(r for r in rows if r["rank"] == rank) for rank in range(4))))
    assert [finding.subject for finding in whole.findings] == ["rank1"]
    assert (parts.findings, parts.budget) == (whole.findings, whole.budget)
    assert parts.source.endswith("ops0.csv and 3 more files")


@pytest.mark.parametrize(
    "text",
    [
        "rank,step,optype,start_ts,duration,stage\n3,7,forward,1.5,0.25,2\n",
        "Job 12\n\nGlobal Rank;Iteration;Op;Start;Dur;PP rank\r\n3;7;Forward;1,5;0,25;2\r\n",
        "rank,step,op_type,Start (ms),duration_us,stage\n3,7,forward,1500,250000,2\n",
        "rank\tstep\tname\tstart_time\tend_time\tstage\n3.0\t7\tforward\t1.5\t1.75\t2\n",
        "rank,step,optype,start [µs],duration [µs],stage\n3,7,forward,1500000,250000,2\n",
        "rank,step,optype,start (min),duration [msec],stage\n3,7,forward,0.025,250,2\n",
        "rank,step,optype,start,duration,stage\n,,,ms,(us),\n3,7,forward,1500,250000,2\n",
    ],
)
def test_usual_spellings_and_units(read, text):
    table = read(text)
    found = np.concatenate(
        [table.rank, table.step, table.start_s, table.duration_s, table.stage, table.chunk]
    )
    assert found == pytest.approx([3, 7, 1.5, 0.25, 2, -1])
    assert table.types == ["forward"]


def test_repeated_and_empty_rows_are_left_out_with_a_remark(read):
    table = read(HEADER + "0,0,forward,0,1\n0,0,backward,1,\n0,0,forward,0,1\n")
    assert len(table.rank) == 1
    assert "line 3 was left out: it has no 'duration'" in table.remarks[0]
    assert "1 row left out, for repeating" in table.remarks[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER + "0,0,forward,0,1\n0,0,back", "line 3: .*cut short"),
        pytest.param(gzip.compress(HEADER.encode() * 50)[:-12], "cut short", id="cut-gzip"),
        ("unit,value\na,1\n", "no column 'rank'"),
        ("rank,team\n1,red\n", "no column 'step', 'optype', 'start_ts' and 'duration'"),
        ('{"traceEvents": []}', "JSON"),
        (HEADER, "no rows"),
        (HEADER + "0,0,forward,0,-1\n", "line 2: the operation ends before it starts"),
        (HEADER + "0.5,0,forward,0,1\n", "line 2: 0.5 in column 'rank'"),
        (HEADER + "0,0,forward,1700000000000000,1\n", "name its unit"),
        ("stage," + HEADER + "0,0,0,forward,0,1\n1,0,0,forward,1,1\n", "rank 0 has stage 0 and also 1"),
        ("stage," + HEADER + "0,0,0,forward,0,1\n,1,0,forward,1,1\n", "rank 1 has no stage"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"ops0\.csv.*{cause}"):
        read(content)


def test_an_unknown_unit_is_remarked_on(read):
    (remark,) = read("rank,step,optype,start,duration (cycles)\n0,0,forward,0,1\n").remarks
    assert "read as seconds: 'cycles'" in remark


def test_a_doubtful_decimal_mark_can_be_stated(read):
    text = HEADER + '0,0,forward,0,"1,250"\n'
    with pytest.raises(InputError, match="--decimal"):
        read(text)
    assert [read(text, decimal=mark).duration_s[0] for mark in DecimalMark] == [1250, 1.25]


def test_a_pipe_may_use_the_ranks_other_names(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"global_{HEADER}3,0,fwd,0,1\n".encode())))
    assert read_operations(["-"]).rank.tolist() == [3]
