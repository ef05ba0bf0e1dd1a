"""In this process. What could crash it is in jobs.py."""

import copy
import gzip
import json
import pickle
import warnings

import numpy as np
import pytest
import torch

from seatrial_formats.readers.kineto.trace import read_profiler_trace
from seatrial_recorder import Recorder

TRACE = "rank0.pt.trace.json.gz"
MIB = 1 << 20


def loop(recorder, steps):
    for _ in range(steps):
        torch.ones(8, 8) @ torch.ones(8, 8)
        recorder.step()


def test_the_window_holds_its_steps_and_no_others(tmp_path):
    recorder = Recorder(tmp_path, start=np.int64(6), steps=3, samples_per_step=64, model_flops_per_sample=1e9)
    batches = recorder.batches(range(6))

    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            for _ in batches:
                loop(recorder, 1)

    assert [path.name for path in tmp_path.iterdir()] == [TRACE] and len(batches) == 6
    trace = read_profiler_trace(str(tmp_path / TRACE))
    assert (list(trace.step_numbers), trace.rank, trace.world_size) == ([6, 7, 8], 0, 1)
    assert [(each.calls, each.flops) for each in trace.operators if each.flops == 3 * 1024] == [(3, 3 * 1024)]
    assert len(trace.data_waits.start_s) >= 3
    recorded = trace.recorded
    assert (recorded.steps, recorded.samples_per_step, recorded.model_flops_per_sample) == (3, 64, 1e9)
    assert recorded.unprofiled_step_s > 0 and recorded.peak_memory_bytes > MIB
    assert recorded.requested_bytes is recorded.loader_busy_share is recorded.checkpoint_s is None
    assert not torch.autograd._profiler_enabled() and not torch.cuda.is_initialized()


def test_checkpoints_count_also_after_the_window(tmp_path):
    recorder = Recorder(tmp_path / "traces", start=2, steps=3)
    (saves := tmp_path / "saves").mkdir()
    (saves / "another rank's").write_bytes(bytes(5 * MIB))

    for number in range(3):
        loop(recorder, 4)
        with recorder.checkpoint(saves):
            (saves / f"model{number}").write_bytes(bytes(MIB))
        if number < 2:
            with recorder.checkpoint(saves / "optimizer"):
                (saves / "optimizer").write_bytes(bytes(3 * MIB))

    trace = read_profiler_trace(str(tmp_path / "traces" / TRACE))
    assert len(trace.checkpoints.start_s) == 2
    assert trace.recorded.checkpoint_every_steps == 4
    assert trace.recorded.checkpoint_bytes == pytest.approx(3 * MIB, rel=0.01)
    with gzip.open(tmp_path / "traces" / TRACE) as file:
        assert json.load(file)["seatrial"]["format"] == 1


def test_no_other_file_is_replaced(tmp_path):
    (tmp_path / TRACE).write_text("an earlier job's")
    recorder = Recorder(tmp_path, start=0, steps=1)
    with pytest.warns(RuntimeWarning, match=f"{TRACE} is an earlier trace of this rank") as given:
        loop(recorder, 3)
    assert len(given) == 1
    own = tmp_path / "rank0-2.pt.trace.json.gz"
    assert list(read_profiler_trace(str(own)).step_numbers) == [2]

    own.write_text("a later job's")
    with recorder.checkpoint():
        pass

    assert {path.read_text() for path in tmp_path.iterdir()} == {"an earlier job's", "a later job's"}


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((None,), {}, "the folder must be a path"),
        (("s3://bucket/traces",), {}, "the folder must be a path"),
        (("traces", 5), {}, "only the folder"),
        ((), {"strat": 5}, "strat is unknown"),
        ((), {"start": "5"}, "start must be"),
        ((), {"steps": 0}, "steps must be"),
        ((), {"samples_per_step": float("nan")}, "samples_per_step must be"),
        (("file/traces",), {}, "cannot write into .*file/traces"),
    ],
)
def test_wrong_arguments_give_one_warning(tmp_path, monkeypatch, arguments, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()

    with pytest.warns(RuntimeWarning, match=cause) as given, Recorder(*arguments, **options) as recorder:
        for _ in recorder.batches(range(120)):
            with recorder.checkpoint("file"):
                recorder.step()

    assert len(given) == 1 and [path.name for path in tmp_path.iterdir()] == ["file"]


def test_the_jobs_own_exceptions_pass_through(tmp_path):
    recorder, error = Recorder(tmp_path, start=2, steps=2), OSError("the job's own")
    loop(recorder, 2)

    def failing():
        yield 1
        raise error

    with pytest.raises(OSError) as in_loader:
        list(recorder.batches(failing()))
    with pytest.raises(OSError) as in_checkpoint, recorder.checkpoint(tmp_path):
        raise error
    loop(recorder, 2)

    assert in_loader.value is in_checkpoint.value is error
    assert read_profiler_trace(str(tmp_path / TRACE)).recorded.checkpoint_s is None


@pytest.mark.filterwarnings("ignore:.*an earlier trace")
def test_a_trainer_that_holds_one_can_be_copied(tmp_path):
    recorder = Recorder(tmp_path, start=2, steps=2)
    loop(recorder, 3)

    twin, batches = pickle.loads(pickle.dumps(copy.deepcopy((recorder, recorder.batches([1, 2])))))
    loop(recorder, 1)
    loop(twin, 4)

    assert list(batches) == [1, 2] and len(list(tmp_path.iterdir())) == 2
