import gzip
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from seatrial_analysis.errors import InputError
from seatrial_cli.main import app
from seatrial_cli.trace_files import read_steps


def trace_text(rank, compute_ms):
    events = []
    for step in range(4):
        at = step * 100_000
        for category, name, start, length in (
            ("user_annotation", f"ProfilerStep#{step}", at, 100_000),
            ("cpu_op", "aten::mm", at, compute_ms * 1000),
            ("user_annotation", "gloo:all_reduce", at + compute_ms * 1000, (100 - compute_ms) * 1000),
        ):
            thread = 2 if name.startswith("gloo") else 1
            events.append(
                {
                    "ph": "X",
                    "cat": category,
                    "name": name,
                    "pid": 1,
                    "tid": thread,
                    "ts": start,
                    "dur": length,
                }
            )
    info = {"backend": "gloo", "rank": rank, "world_size": 2}
    return json.dumps({"distributedInfo": info, "traceEvents": events})


def analyze(*paths):
    result = CliRunner().invoke(app, ["analyze", "trace", "--json", *map(str, paths)], catch_exceptions=False)
    document = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "abnormal": 1, "incomplete": 3}[document["verdict"]]
    return document


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.pt.trace.json").write_text(trace_text(0, 40))
    (tmp_path / "b.pt.trace.json.gz").write_bytes(gzip.compress(trace_text(1, 90).encode()))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "._a.pt.trace.json").write_bytes(b"\0\5")
    (tmp_path / "loss.csv").write_text("step,loss\n1,2\n")
    return tmp_path


def test_a_folder_gives_its_traces_once_each_and_nothing_else(folder):
    document = analyze(folder, folder / "a.pt.trace.json")
    assert [(rank["rank"], rank["collectives"]) for rank in document["ranks"]] == [(0, 4), (1, 4)]
    assert (document["verdict"], document["findings"][0]["subject"]) == ("abnormal", "rank1")
    assert document["slowdown"] == pytest.approx(100 / 75)
    assert sum(document["budget"].values()) == pytest.approx(document["step_s"]) == 0.1
    assert [section["key"] for section in document["sections"]] == ["bottlenecks", "communication"]


def test_the_terminal_shows_the_ranks_and_the_finding(folder):
    result = CliRunner().invoke(app, ["analyze", "trace", str(folder)], catch_exceptions=False)
    assert all(words in result.stdout for words in ("Bottlenecks", "waiting", "WARNING  rank1", "ABNORMAL"))


def test_one_rank_on_standard_input_is_incomplete_and_its_waiting_unknown():
    command = [sys.executable, "-m", "seatrial_cli", "analyze", "trace", "-", "--json"]
    result = subprocess.run(command, input=gzip.compress(trace_text(1, 90).encode()), capture_output=True)
    document = json.loads(result.stdout)
    assert (result.returncode, document["ranks"][0]["waiting_s"], document["slowdown"]) == (3, None, None)
    assert [finding["subject"] for finding in document["findings"]] == ["fleet"]


def test_what_cannot_be_read_as_one_job_is_refused_by_name(folder):
    (folder / "empty").mkdir()
    (folder / "unnamed").write_text(trace_text(0, 40))
    for names, words in (
        (["unnamed", "loss.csv"], r"unnamed is a profiler trace, and .*loss.csv is not"),
        (["empty"], "empty: this folder holds no"),
        (["unnamed", "absent"], "absent: no such file"),
    ):
        with pytest.raises(InputError, match=words):
            read_steps([str(folder / name) for name in names])


@pytest.mark.parametrize(
    ("name", "ranks", "verdict"),
    [
        ("trace_filter", [(0, 10), (1, 10)], "pass"),
        ("nccl_parser_config", [(0, 21)], "incomplete"),
        ("rank_unavailable", [(0, 0)], "incomplete"),
        ("cpu_only", [(34, 10)], "incomplete"),
    ],
)
def test_real_traces_give_their_counts_and_accuse_nobody(shared_data, name, ranks, verdict):
    document = analyze(shared_data / "traces/profiler" / name)
    assert [(rank["rank"], rank["collectives"]) for rank in document["ranks"]] == ranks
    assert document["verdict"] == verdict


def test_a_real_table_of_operations_is_told_from_a_trace(shared_data):
    document = analyze(shared_data / "traces/operations/trace-ST.csv.gz")
    assert (document["findings"], document["slowdown"]) == ([], pytest.approx(1.18, rel=0.05))
