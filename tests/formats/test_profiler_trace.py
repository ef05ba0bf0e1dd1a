import gzip
import io
import json
import re
import sys
from collections import Counter
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.trace import Call
from seatrial_formats.readers.kineto import events as gathering
from seatrial_formats.readers.kineto import operators, stream
from seatrial_formats.readers.kineto import trace as profiler_trace
from seatrial_formats.readers.kineto.trace import is_profiler_trace, read_profiler_trace
from tests.formats.trace_events import host, launched, mark, nccl_arguments, on_device, shaped

SEEDED = settings(
    derandomize=True, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck), database=None
)
JOB = {"distributedInfo": {"backend": "gloo", "rank": 1, "world_size": 2}}
STEP = [
    mark("ProfilerStep#7", 1000, 100),
    host("aten::mm", 1010, 20, **shaped([2, 3], [3, 4])),
    mark("gloo:all_reduce", 1040, 30, tid=2, **shaped([8])),
]
TEXT = json.dumps({**JOB, "traceEvents": STEP})


@pytest.fixture
def load(tmp_path):
    def read(content):
        (tmp_path / "rank.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_profiler_trace(str(tmp_path / "rank.json"))

    return read


@pytest.fixture
def read(load):
    return lambda events, **keys: load(json.dumps({**keys, "traceEvents": events}))


def microseconds(spans):
    return [(round(1e6 * a, 3), round(1e6 * b, 3)) for a, b in zip(spans.start_s, spans.end_s, strict=True)]


def calls_of(trace):
    return [trace.calls[index] for index in trace.call_of]


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        gzip.compress(TEXT.encode()),
        json.dumps({"traceEvents": STEP, **JOB}, indent=2).replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace('"pid": 1', '"pid": "CPU"').replace("cpu_op", "Operator"),
        TEXT.replace('"ts": 1010', '"ts": "1010"'),
        TEXT.replace(
            '"args": {}', '"args": {"Process Group Description": ,"at": "C:\\users\\x\x01", "a": NaN}'
        ),
        TEXT.encode().replace(b'"args": {}', b'"args": {"name": "\xff\xfe"}'),
    ],
    ids=["plain", "gzip", "keys-last", "bom", "utf-16", "old", "text-time", "invalid-json", "invalid-utf-8"],
)
def test_a_trace_reads_the_same_however_it_was_saved(load, content):
    trace = load(content)
    assert is_profiler_trace(trace.source)
    assert (trace.rank, trace.world_size, trace.backend, trace.on_gpu) == (1, 2, "gloo", False)
    assert (microseconds(trace.steps), trace.step_numbers) == ([(1000, 1100)], [7])
    assert microseconds(trace.compute) == [(1010, 1030)]
    assert calls_of(trace) == [Call("all-reduce", 32, "", 2, (0, 1))]
    assert [(each.name, each.flops, each.moved_bytes) for each in trace.operators] == [("aten::mm", 48, 104)]


def test_a_bare_list_on_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(json.dumps(STEP).encode()))))
    assert not is_profiler_trace("-")
    trace = read_profiler_trace("-")
    assert (trace.source, trace.rank, trace.step_numbers) == ("standard input", None, [7])


def test_a_table_is_no_profiler_trace(tmp_path):
    (tmp_path / "a.json").write_text("[rank],step\n0,1\n")
    assert not any(is_profiler_trace(str(tmp_path / name)) for name in ("a.json", "absent", "."))


@SEEDED
@given(
    names=st.lists(st.text(st.sampled_from('}{,"\\ ]:é'), max_size=8), max_size=30),
    chunk=st.integers(1, 300),
    batch=st.integers(16, 900),
    indent=st.sampled_from([None, 1]),
)
def test_no_event_is_lost_wherever_chunks_and_batches_end(names, chunk, batch, indent):
    events = [host(name, 1, 1, nested=[{}, {"a": name}]) for name in names]
    text = json.dumps({"n": 1.5e30, "traceEvents": events, "deviceProperties": [{}, {}]}, indent=indent)
    reader = stream.TraceStream((text[at : at + chunk] for at in range(0, len(text), chunk)), "t")
    with mock.patch.object(stream, "_BATCH_CHARACTERS", batch):
        assert [event.name for each in reader.batches() for event in each] == names
    assert reader.header == {"deviceProperties": [{}, {}]}


def test_a_trace_cut_anywhere_is_called_cut_off(load):
    for end in range(1, len(TEXT)):
        with pytest.raises(InputError, match=r"rank\.json: the trace is cut off"):
            load(TEXT[:end])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("rank,step\n", "not JSON"),
        ('{"verdict": "pass"}', 'no list "traceEvents"'),
        ('{"traceEvents": []}', "no operators"),
        ('[{"ph": "X", "cat": "v8", "name": "Compile", "ts": 1, "dur": 1}]', "not a PyTorch profiler trace"),
        ("[1, 2]", "not a PyTorch profiler trace"),
        ("[" * 5000, "invalid JSON"),
        (TEXT.replace('"dur": 20', '"dur" 20'), "invalid JSON near character"),
        (TEXT.replace('"ts": 1010', '"ts": "soon"'), "event.ts"),
        (TEXT.replace('"rank": 1', '"rank": 2'), "rank 2 in a job of 2"),
        (TEXT.replace('"rank": 1', '"rank": "one"'), "distributedInfo.rank"),
        (TEXT + TEXT, "its own file"),
        (gzip.compress(TEXT.encode())[:-20], "cut short"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "gzip",
)
def test_a_refusal_names_the_file_and_the_cause(load, content, cause):
    with pytest.raises(InputError, match=r"rank\.json: .*" + re.escape(cause)):
        load(content)


def test_limits_are_stated(load, monkeypatch):
    monkeypatch.setattr(stream, "MAX_VALUE_CHARACTERS", 100_000)
    with pytest.raises(InputError, match="limit of 100,000 characters"):
        load('{"a": "' + "x" * 300_000 + '"}')
    monkeypatch.setattr(profiler_trace, "MAX_TRACE_BYTES", 400)
    for content in (TEXT, gzip.compress(TEXT.encode())):
        with pytest.raises(InputError, match="limit of 400 bytes"):
            load(content)


@settings(SEEDED, max_examples=150)
@given(st.data())
def test_any_odd_value_gives_a_trace_or_a_clear_error(read, data):
    events = [
        *STEP,
        mark("nccl:all_reduce", 1050, 9, **shaped([4])),
        *launched("ncclKernel_AllReduce", 1051, 1060, 5, 1, **nccl_arguments("allreduce", 4)),
        *launched("gemm", 1011, 1020, 5, 2),
    ]
    events = json.loads(json.dumps(data.draw(st.lists(st.sampled_from(events), min_size=1, max_size=8))))
    odd = st.sampled_from(
        [None, -1, 0, 2**63 - 1, 2**70, 1e19, float("nan"), "", "x", [], [[-1]], [[[1]]], {}]
    )
    event = data.draw(st.sampled_from(events))
    target = data.draw(st.sampled_from([each for each in (event, event["args"]) if each]))
    target[data.draw(st.sampled_from(sorted(target)))] = data.draw(odd)
    with suppress(InputError):
        trace = read(events)
        assert len(trace.call_of) == len(trace.collectives.start_s)
        assert (trace.compute.end_s >= trace.compute.start_s).all()


def test_times_since_1970_keep_their_microseconds(read):
    trace = read([host("aten::add", 1_682_725_898_236_567 + 3 * n, 1) for n in range(50)])
    assert trace.compute.end_s - trace.compute.start_s == pytest.approx(np.full(50, 1e-6), rel=1e-3)


def test_a_cpu_does_not_compute_while_it_loads_saves_or_waits(read):
    trace = read(
        [
            mark("ProfilerStep#1", 0, 1000),
            mark("seatrial::data", 0, 100),
            mark("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 10, 80),
            host("aten::stack", 20, 50),
            host("aten::linear", 100, 100),
            host("aten::addmm", 110, 80),
            host("autograd::engine::evaluate_function: Sync", 200, 300, tid=2),
            host("c10d::allreduce_", 220, 10, tid=2),
            host("aten::div_", 450, 20, tid=2),
            host("_c10d_functional::wait_tensor", 500, 100),
            mark("seatrial::checkpoint", 700, 200),
            host("aten::copy_", 710, 100),
            host("aten::pin_memory", 0, 900, tid=3),
            mark("enumerate(DataLoader)#prefetching", 300, 300, tid=3),
            mark("ProfilerStep#2", 1000, 5),
        ]
    )
    assert microseconds(trace.compute) == [(100, 200), (200, 220), (450, 500)]
    assert (microseconds(trace.data_waits), microseconds(trace.checkpoints)) == ([(0, 100)], [(700, 900)])
    assert trace.step_numbers == [1]
    seconds = {each.name: each.seconds for each in trace.operators if each.name.startswith("aten")}
    assert seconds == pytest.approx({"aten::linear": 20e-6, "aten::addmm": 80e-6, "aten::div_": 20e-6})
    assert sum(each.seconds for each in trace.operators) == pytest.approx(170e-6)


def test_a_cpu_computes_while_a_receive_is_pending(read):
    trace = read([host("c10d::recv_", 0, 10), mark("gloo:recv", 5, 100), host("aten::mm", 20, 50)])
    assert (microseconds(trace.compute), microseconds(trace.collectives)) == ([(20, 70)], [(5, 105)])
    assert [each.name for each in trace.operators] == ["aten::mm"]


def test_a_gpus_steps_are_those_of_its_work(read):
    events = [on_device("ProfilerStep#0", 900, 1000, cat="gpu_user_annotation")]
    for step in range(3):  # the host runs ahead of a device that is still busy with the step before
        events.append(mark(f"ProfilerStep#{step}", 100 * step, 100))
        events += launched("gemm", 100 * step, 900 + 1000 * step, 1000, 1 + step)
    assert microseconds(read(events).steps) == [(900, 1900), (1900, 2900), (2900, 3900)]


def test_a_gpu_that_waits_for_its_host_has_the_hosts_steps(read):
    events = [mark("ProfilerStep#0", 0, 1000), mark("ProfilerStep#1", 1000, 1000)]
    events += [*launched("gemm", 800, 800, 50, 1), *launched("gemm", 1800, 1800, 50, 2)]
    assert microseconds(read(events).steps) == [(0, 1000), (1000, 2000)]


def test_kernels_copies_and_memory_of_the_busiest_gpu(read):
    def allocated(device, size, kind=1):
        args = {"Device Type": kind, "Device Id": device, "Total Allocated": size}
        return {"ph": "i", "name": "[memory]", "args": args}

    at = 2e12
    events = [
        host("aten::mm", at, 10, **shaped([2, 3], [3, 4]), **{"External id": 5}),
        *launched("sm80_xmma_gemm_f32f32_tf32f32", at + 1, at + 20, 30, 1, device=1),
        on_device("reduce", at + 50, 10, cat="Kernel", device=1, correlation=2, **{"External id": 5}),
        on_device("stray", at + 60, 5, device=1),
        on_device("mistimed", 0, 5, device=1),
        on_device("elsewhere", at, 3),
        on_device("Memcpy HtoD (Pinned -> Device)", at + 70, 4, cat="gpu_memcpy", device=1, bytes=64),
        on_device("Memcpy DtoH (Device -> Pinned)", at + 80, 4, cat="Memcpy", device=1, bytes=8),
        *(allocated(1, 500), allocated(1, 200), allocated(0, 900), allocated(1, 999, kind=0)),
    ]
    devices = [{"id": n, "name": f"model {n}", "totalGlobalMem": 1000 + n} for n in range(2)]
    trace = read(events, deviceProperties=devices)
    assert (trace.device_model, trace.peak_memory_bytes, trace.memory_capacity_bytes) == (
        "model 1",
        500,
        1001,
    )
    assert (trace.to_device_bytes, trace.to_host_bytes, len(trace.host_copies.start_s)) == (64, 8, 2)
    found = [(each.name, each.dtype, each.calls, each.flops, each.seconds) for each in trace.operators]
    assert found == [("aten::mm", "tf32", 1, 48, pytest.approx(40e-6)), ("stray", None, 1, None, 5e-6)]
    assert "2 GPUs" in trace.remarks[0]
    assert "impossible times" in trace.remarks[1]


@pytest.mark.parametrize(
    ("name", "given", "taken", "dtype", "kind", "size_bytes"),
    [
        ("allreduce", 10, 10, "Float", "all-reduce", 40),
        ("_allgather_base", 10, 20, "BFloat16", "all-gather", 40),
        ("all_gather", 10, 10, "Half", "all-gather", 40),
        ("_reduce_scatter_base", 20, 10, "Float8_e4m3fn", "reduce-scatter", 20),
        ("all_to_allv", 10, 30, "Long", "all-to-all", 80),
        ("recv", 0, 10, "Byte", "send-recv", 10),
        ("reduce", 10, 10, "Double", "reduce", 80),
        ("barrier", 1, 1, "Float", "barrier", 0),
        ("broadcast", 10, 10, "Unheard", "broadcast", None),
    ],
)
def test_nccl_sizes_are_those_of_nccl_tests(read, name, given, taken, dtype, kind, size_bytes):
    kernel = on_device("ncclDevKernel_Generic", 5, 9, **nccl_arguments(name, given, taken, dtype=dtype))
    trace = read([kernel, on_device(f"nccl:{name}", 5, 9, cat="gpu_user_annotation")])
    assert calls_of(trace) == [Call(kind, size_bytes, "0", 2, (0, 1))]
    assert len(trace.compute.start_s) == 0


@pytest.mark.parametrize(
    ("listed", "configured", "ranks"),
    [
        ("[1, 3, 5, ..., 11]", None, (1, 3, 5, 7, 9, 11)),
        ("[1, 3, 4, ..., 11]", None, ()),
        ("[1, 3, 4, ..., 11]", [1, 3, 4, 8, 9, 11], (1, 3, 4, 8, 9, 11)),
    ],
)
def test_a_shortened_list_of_ranks_is_filled_in_only_where_that_is_safe(read, listed, configured, ranks):
    kernel = on_device("ncclKernel", 5, 9, **nccl_arguments("allreduce", 1, size=6, ranks=listed, group="3"))
    groups = [{"pg_name": "3", "pg_size": 6, "ranks": configured}]
    trace = read([kernel], distributedInfo={"world_size": 12, "pg_config": groups})
    assert trace.calls[0].group_ranks == ranks


def test_a_kernel_without_arguments_takes_those_of_its_launch(read):
    events = [
        host("record_param_comms", 0, 10, **nccl_arguments("all_to_all", 10)),
        *launched("ncclKernel_SendRecv", 2, 50, 5, 1),
        host("c10d::_allgather_base_", 20, 10, **shaped([64], [16])),
        mark("nccl:_all_gather_base", 21, 8, **shaped([16])),
        *launched("ncclKernel_AllGather", 22, 60, 5, 2),
        on_device("ncclKernel_ReduceScatter_RING_LL_Sum_float", 70, 5),
    ]
    expected = [
        Call("all-to-all", 40, "0", 2, (0, 1)),
        Call("all-gather", 256, "", 4),
        Call("reduce-scatter"),
    ]
    assert calls_of(read(events)) == expected


def test_many_shapes_are_bounded_and_their_totals_hold(read, monkeypatch):
    events = [host("aten::mm", 10 * n, 5, **shaped([n, 1], [1, 1])) for n in range(1, 41)]
    monkeypatch.setattr(operators, "MAX_OPERATORS", 5)
    kept = read(events).operators
    assert (len(kept), sum(each.flops for each in kept)) == (6, 40 * 41)
    monkeypatch.setattr(gathering, "MAX_SIGNATURES", 10)
    trace = read(events)
    assert sum(each.calls for each in trace.operators) == 40
    assert "distinct shapes" in trace.remarks[0]


def test_the_recorders_key(read):
    key = {"format": 1, "rank": 3, "world_size": 4, "host": "gpu7", "steps": 2, "seconds": 1, "later": 0}
    trace = read(STEP, seatrial=key | {"peak_memory_bytes": 9, "energy_j": None})
    assert (trace.rank, trace.world_size, trace.host, trace.peak_memory_bytes) == (3, 4, "gpu7", 9)
    assert (trace.recorded.steps, trace.recorded.seconds, trace.recorded.energy_j) == (2, 1.0, None)
    for change, cause in [
        ({"format": 2, "steps": "new"}, "upgrade Seatrial"),
        ({"steps": "2"}, "steps"),
        ({"seconds": float("nan")}, "seconds is nan"),
        ({"checkpoint_bytes": -1}, "checkpoint_bytes is -1"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(STEP, seatrial=key | change)


def test_real_traces(shared_data):
    paths = (shared_data / "traces" / "profiler").glob("*/*.gz")
    traces = {path.name.partition(".")[0]: read_profiler_trace(str(path)) for path in paths}
    assert {name: (each.rank, each.on_gpu, len(each.call_of)) for name, each in traces.items()} == {
        "nccl_data": (0, True, 21),
        "sampled_rank-0": (0, True, 10),
        "sampled_rank-1": (1, True, 10),
        "rank_not_found": (None, False, 0),
        "rank-34": (34, False, 10),
    }
    nccl = traces["nccl_data"]
    longest = calls_of(nccl)[np.argmax(nccl.collectives.end_s - nccl.collectives.start_s)]
    assert longest == Call("all-reduce", 4 * 2_049_000, "0", 2, (0, 1))
    assert np.bincount(np.searchsorted(nccl.steps.end_s, nccl.collectives.start_s)).tolist() == [7, 7, 7]
    kinds = Counter(call.kind for call in calls_of(traces["sampled_rank-0"]))
    assert kinds == {"all-to-all": 4, "all-reduce": 4, "all-gather": 2}
    assert "ProfilerActivity.CUDA" in traces["rank_not_found"].remarks[0]


def test_the_groups_descriptions_are_kept(read):
    groups = [{"pg_name": "1", "pg_desc": "mesh_tp", "pg_size": 2}, {"pg_name": "2", "pg_size": 2}]
    trace = read(STEP, distributedInfo={"rank": 0, "world_size": 4, "pg_config": groups})
    assert trace.described_groups == {"mesh_tp": 2}
