"""The reader against traces that torch writes, and its FLOPs against torch's own counter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.profiler import profile
from torch.utils import flop_counter

from seatrial_analysis.profile.operator_costs import Cost, Input, cost_of
from seatrial_analysis.profile.trace import Call
from seatrial_formats.readers.kineto.trace import read_profiler_trace


@pytest.fixture(scope="module")
def gloo(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("gloo"), Path(__file__).with_name("gloo_traces.py")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, script, str(n), folder], env=environment) for n in range(2)]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return lambda name: read_profiler_trace(str(folder / name))


def overlap(one, other):
    return ((one.start_s[:, None] < other.end_s) & (other.start_s < one.end_s[:, None])).any()


def test_a_gloo_job_profiled_with_no_options(gloo):
    trace = gloo("bare-1.json")
    assert (trace.rank, trace.world_size, trace.backend, trace.step_numbers) == (1, 2, "gloo", [])
    assert (trace.calls, len(trace.call_of)) == ([Call("all-reduce", None, "0", 2, (0, 1))], 5)
    assert len(trace.data_waits.start_s) == 6  # the last finds the end
    assert len(trace.compute.start_s) > 0
    assert not overlap(trace.compute, trace.data_waits)
    assert all(each.flops is None and each.name != "aten::stack" for each in trace.operators)


def test_a_gloo_job_profiled_with_every_option(gloo):
    trace = gloo("full-0.json.gz")
    assert (trace.step_numbers, len(trace.data_waits.start_s)) == ([1, 2, 3], 3)
    assert [trace.calls[n].size_bytes for n in trace.call_of] == [4 * (16 * 8 + 8)] * 3
    assert sum(each.flops or 0 for each in trace.operators) == 3 * 2 * (2 * 4 * 16 * 8)
    assert trace.peak_memory_bytes is None


@pytest.mark.parametrize("rank", [0, 1])
def test_gloos_kinds_and_sizes(gloo, rank):
    trace = gloo(f"kinds-{rank}.json")
    found = [(trace.calls[n].kind, trace.calls[n].size_bytes) for n in trace.call_of]
    assert found == [
        ("broadcast", 32),
        ("all-gather", 64),
        ("all-to-all", 32),
        ("send-recv", 32),
        ("barrier", 0),
    ]


def ones(*shape):
    return torch.ones(shape, requires_grad=True)


def autocast_product():
    with torch.autocast("cpu", torch.bfloat16):
        return ones(4, 8) @ ones(8, 2)


@pytest.fixture
def operators_of(tmp_path):
    def profiled(work):
        with profile(record_shapes=True) as profiler:
            work()
        profiler.export_chrome_trace(str(tmp_path / "trace.json"))
        return read_profiler_trace(str(tmp_path / "trace.json")).operators

    return profiled


WORK = {
    "linear": lambda: functional.linear(ones(3, 5, 7), ones(4, 7), ones(4)),
    "bmm": lambda: ones(3, 5, 7) @ ones(3, 7, 2),
    "baddbmm": lambda: torch.baddbmm(ones(3, 5, 2), ones(3, 5, 7), ones(3, 7, 2)),
    "conv1d": lambda: functional.conv1d(torch.ones(2, 3, 20), ones(4, 3, 5), stride=3),
    "conv2d": lambda: functional.conv2d(ones(2, 3, 11, 9), ones(4, 3, 3, 2), ones(4), (2, 1), 1, (1, 2)),
    "conv3d": lambda: functional.conv3d(ones(1, 2, 5, 5, 5), ones(3, 2, 2, 2, 2)),
    "grouped": lambda: functional.conv2d(ones(2, 4, 8, 8), ones(6, 2, 3, 3), groups=2).detach() * ones(1),
    "transposed": lambda: functional.conv_transpose2d(ones(2, 3, 5, 5), ones(3, 4, 3, 3), None, 2, 1, 1),
    "autocast": autocast_product,
}


@pytest.mark.parametrize("name", WORK)
def test_flops_forward_and_backward_are_those_of_torchs_counter(operators_of, name):
    with flop_counter.FlopCounterMode(display=False) as counter:
        WORK[name]().sum().backward()
    operators = operators_of(lambda: WORK[name]().sum().backward())
    assert sum(each.flops or 0 for each in operators) == counter.get_total_flops() > 0
    assert {each.dtype for each in operators if each.flops} == {"bf16" if name == "autocast" else "fp32"}


def test_a_grouped_convolutions_backward_is_twice_its_forward(operators_of):
    # Torch's counter multiplies the weights' gradient by the groups.
    found = operators_of(
        lambda: functional.conv2d(ones(2, 4, 8, 8), ones(8, 1, 3, 3), groups=4).sum().backward()
    )
    flops = {each.name: each.flops for each in found}
    assert flops["aten::convolution_backward"] == 2 * flops["aten::convolution"] == 4 * (2 * 8 * 6 * 6) * 9


def test_fused_attention_is_counted_by_torchs_formulas(operators_of):
    query, key = (2, 4, 8, 16), (2, 4, 12, 16)
    attend = functional.scaled_dot_product_attention
    found = operators_of(lambda: attend(ones(*query), ones(*key), ones(*key)).sum().backward())
    forward = flop_counter.sdpa_flop_count(query, key, key)
    backward = flop_counter.sdpa_backward_flop_count(query, query, key, key)
    assert sorted(each.flops for each in found if each.flops) == [forward, backward]
    tokens_first = [Input((2, tokens, 4, 16), "c10::Half") for tokens in (8, 8, 12, 12)]
    assert cost_of("aten::_flash_attention_forward", tokens_first[1:]).flops == forward
    assert cost_of("aten::_efficient_attention_backward", tokens_first).flops == backward
    assert cost_of("aten::_flash_attention_forward", [Input((16, 4, 16), "c10::Half")] * 3) == Cost()


def test_an_fp8_product():
    left, right = Input((16, 32), "c10::Float8_e4m3fn"), Input((32, 64), "c10::Float8_e4m3fn")
    cost = cost_of("aten::_scaled_mm", [left, right, Input((), "float"), Input((), "float")])
    assert (cost.dtype, cost.flops) == ("fp8", 2 * 16 * 32 * 64)


def test_bytes_count_each_tensor_once_and_no_view(operators_of):
    a, b, out = (torch.ones(10, 10) for _ in range(3))
    found = operators_of(lambda: (a + b, torch.mul(a, b, out=out), a.relu(), a.t(), out.copy_(a)))
    moved = {each.name: each.moved_bytes for each in found if each.moved_bytes}
    assert moved == {"aten::add": 1200, "aten::mul": 1200, "aten::relu": 800, "aten::copy_": 800}


def test_causal_attention_counts_half(operators_of):
    shape, attend = (2, 4, 8, 16), functional.scaled_dot_product_attention
    found = operators_of(lambda: attend(*(ones(*shape) for _ in range(3)), is_causal=True).sum().backward())
    scores = 2 * 4 * 8 * 8 // 2  # each is in two products forward, and five backward
    assert sorted(each.flops for each in found if each.flops) == [2 * scores * 16 * 2, 2 * scores * 16 * 5]
