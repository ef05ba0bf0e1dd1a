import json
import subprocess
import sys
from pathlib import Path

import pytest

from seatrial_cli.trace_files import read_steps
from seatrial_formats.readers.kineto.trace import read_profiler_trace

MIB = 1 << 20


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Their folder, and each one's exit status."""
    folder, script = tmp_path_factory.mktemp("jobs"), Path(__file__).with_name("jobs.py")
    done = subprocess.run([sys.executable, script], cwd=folder, stdout=subprocess.PIPE, check=True)
    return folder, json.loads(done.stdout)


def test_two_gloo_ranks_write_a_trace_each(jobs):
    folder, statuses = jobs

    for rank in range(2):
        assert statuses[f"rank{rank}"] == 0, (folder / f"rank{rank}/log").read_text()
        trace = read_profiler_trace(str(folder / f"traces/rank{rank}.pt.trace.json.gz"))
        assert (trace.rank, trace.world_size, trace.backend) == (rank, 2, "gloo")
        assert list(trace.step_numbers) == list(range(5, 25))
        # DDP's own, and none of the recorder's.
        assert [trace.calls[index].kind for index in trace.call_of] == ["all-reduce"] * 20
        assert (len(trace.data_waits.start_s), len(trace.checkpoints.start_s)) == (20, 1)
        recorded = trace.recorded
        # Once, though it also came through a pipe. The worker is up to two batches ahead.
        assert recorded.requested_bytes == pytest.approx(40 * MIB, abs=9 * MIB)
        assert 0 <= recorded.loader_busy_share <= 1
        assert recorded.checkpoint_bytes == (folder / f"rank{rank}/model.pt").stat().st_size
        assert recorded.checkpoint_every_steps == 20
    steps = read_steps([str(folder / "traces")])
    assert (steps.world_size, len(steps.recorded)) == (2, 2)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ends before the window", "ended after 2 steps, and the window is steps 4 to 6"),
        ("ends in the warm-up", "ended after 3 steps"),
        ("ends in the window", "ended after 5 steps"),
        ("ends in the window of a thread", "ended after 5 steps"),
        ("is dropped in the window", "ended after 5 steps"),
        ("profiler all along", "another profiler is active"),
        ("profiler warming up", "another profiler is active"),
        ("profiler from the warm-up on", "another profiler started"),
        ("profiler within a step", "another profiler started"),
        ("profiler from the window on", "another profiler started"),
        ("profiler of a thread in the warm-up", "another profiler started"),
        ("profiler of a thread", "another profiler started"),
        ("call from a thread", "from another thread"),
        ("full folder", "as on a full disk"),
        ("fork", "from a forked process"),
    ],
)
def test_a_mishap_gives_one_warning_even_where_warnings_are_errors(jobs, name, cause):
    folder, statuses = jobs
    log = (folder / name / "log").read_text()

    assert statuses[name] == 0 and "Traceback" not in log, log
    (warning,) = (line for line in log.splitlines() if "seatrial_recorder is off" in line)
    assert cause in warning
    # Only the child of a fork turns off.
    assert len(list((folder / name / "traces").iterdir())) == (name == "fork")
