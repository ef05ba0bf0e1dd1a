"""Projections from profiler traces of several layouts, against figures worked out by hand."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Verdict
from seatrial_analysis.profile.assembly import make_profile
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Fabric, Questions
from seatrial_analysis.profile.steps import Recorded
from seatrial_analysis.profile.timeline.typical_step import steps_from_traces
from seatrial_analysis.profile.trace import Call, RankTrace
from tests.analysis.rank_traces import spans
from tests.profiles import calls, job, section_of, values


def call(kind, size_bytes, ranks):
    return Call(kind, size_bytes, str(list(ranks)), len(ranks), tuple(ranks))


def traced(world, step_of, **given):
    """`step_of(rank)` lists milliseconds, each with a call, or with None for compute."""
    traces, none = [], spans([])
    for rank in range(world):
        work = step_of(rank) * 3
        edges_s = np.cumsum([0, *(ms for ms, _ in work)]) / 1000
        timed = list(zip(edges_s, edges_s[1:], (each for _, each in work), strict=False))
        made = [each for _, each in work if each]
        kinds, marks_s = list(dict.fromkeys(made)), edges_s[:: len(work) // 3]
        steps = spans(list(pairwise(marks_s)))
        compute, talk = (
            spans([(a, b) for a, b, each in timed if bool(each) is is_call]) for is_call in (False, True)
        )
        call_of = np.array([kinds.index(each) for each in made], np.int32)
        head = (f"r{rank}", rank, world, "nccl", True, steps, range(3))
        traces.append(RankTrace(*head, compute, talk, call_of, kinds, none, none, none, **given))
    return steps_from_traces(traces)


def pipeline(stages, copies, *, named=True, stages_inside=False, **given):
    """100 ms of compute, a send of 1 ms, and 40 ms to reduce 7 GB where there are copies."""
    world = stages * copies

    def step_of(rank):
        inner = stages if stages_inside else copies
        near, far = range(rank - rank % inner, rank - rank % inner + inner), range(rank % inner, world, inner)
        chain, peers = (near, far) if stages_inside else (far, near)
        send = call("send-recv", 10**6, chain) if named else Call("send-recv")
        return [(100, None), (1, send)] + [(40, call("all-reduce", 7 * 10**9, peers))] * (copies > 1)

    return traced(world, step_of, **given)


def profile(steps, **asked):
    return make_profile(Inputs(Questions(**asked), steps=steps))


def figures(key, steps, **asked):
    return values(section_of(profile(steps, **asked).sections, key))


ACTIVATIONS = call("all-reduce", 2 * 10**8, range(8))
DDP = job(
    16, compute_s=0.1, transfer_s=0.02, collectives=[calls(0.02, 0.02, ranks=16, size=4 * 10**9, count=1)]
)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(("stages", "copies"), [(4, 1), (2, 8), (4, 4)])
def test_stages_are_counted_from_the_traffic(stages, copies, named):
    assert pipeline(stages, copies, named=named).pipeline_stages == stages


def test_a_stages_data_parallel_group_grows():
    found = figures(
        "sizing", pipeline(2, 8), samples_per_step=64, target_gpus=1024, fabric=Fabric(link_gbit_s=100)
    )
    # 512 ranks in 64 nodes: each sends 2 x 7 GB x 63/512 over the network, at 12.5 GB/s.
    step_s = 0.101 + 14 * 63 / 512 / 12.5
    assert found["scaling_efficiency"] == approx(0.141 / step_s, rel=0.01)
    assert found["link_gbit_s"] == approx(14 * 63 / 512 * 8 / step_s / 0.1, rel=0.01)


def test_the_data_parallel_group_grows_where_it_counts_last():
    found = figures("sensitivity", pipeline(8, 2, stages_inside=True), target_gpus=64)
    # From 2 copies to 8, the bus factor goes from 1 to 2 x 7/8.
    assert found["target_step_s"] == approx(0.101 + 0.04 * 1.75, rel=0.01)


def test_a_pipeline_is_sized_in_whole_copies():
    found = profile(pipeline(4, 1), samples_per_step=4, target_throughput=41)  # four give 39.6
    sizing = section_of(found.sections, "sizing")
    assert values(sizing)["gpus"] == 8
    assert "1 data-parallel x 1 tensor-parallel x 4 pipeline stages" in sizing.summary[-1]
    assert any("best case" in line for line in sizing.summary)
    assert profile(pipeline(4, 1), samples_per_step=4, target_gpus=5).summary.startswith("8 GPUs should give")


def test_the_ranks_of_one_copy_see_the_same_samples():
    steps = pipeline(2, 8, recorded=Recorded(3, 0.423, samples_per_step=4))
    assert figures("compute", steps)["throughput"] == approx(4 * 8 / 0.141)
    assert figures("compute", steps, tensor_parallel=4)["throughput"] == approx(4 * 2 / 0.141)
    with pytest.raises(
        InputError, match="3 tensor-parallel x 2 pipeline stages does not divide the job's 16"
    ):
        profile(steps, tensor_parallel=3)


@pytest.mark.parametrize("target", [{"target_gpus": 64}, {"target_throughput": 500}])
def test_a_job_that_sends_in_an_unknown_layout_is_not_projected(target):
    steps = traced(8, lambda _: [(90, None), (5, Call("send-recv")), (5, Call("all-reduce"))])
    found = profile(steps, samples_per_step=8, fabric=Fabric(), **target)
    assert found.verdict is not Verdict.PASS and "--pipeline-parallel" in found.findings[0].evidence[0]
    assert not [key for each in found.sections for key in values(each) if key.startswith("target_")]
    assert not values(section_of(found.sections, "sizing"))
    assert profile(steps, samples_per_step=8, pipeline_parallel=2, **target).verdict is Verdict.PASS


def test_the_groups_own_names_tell_the_layout():
    named = {"default_pg": 8, "mesh_pp": 2, "mesh_tp": 4}
    steps = traced(8, lambda _: [(90, None), (5, Call("send-recv"))], described_groups=named)
    assert (steps.tensor_parallel, steps.pipeline_stages) == (4, 2)


def test_a_tensor_group_keeps_its_size():
    steps = traced(8, lambda _: [(5, None), (1, ACTIVATIONS)] * 20)
    assert figures("sensitivity", steps, target_gpus=512)["target_step_s"] == approx(0.12)
    assert figures("sizing", steps, samples_per_step=8, target_throughput=100)["gpus"] == 16  # 8 give 66.7
    as_data_s = figures("sensitivity", steps, target_gpus=512, tensor_parallel=1)["target_step_s"]
    assert as_data_s == approx(0.1 + 0.02 * (511 / 512) / (7 / 8), abs=0.002)


@pytest.mark.parametrize(
    "step",
    [
        [(30, None)] + [(3, None), (1, ACTIVATIONS)] * 20,
        ([(10, None)] + [(1, ACTIVATIONS)] * 4) * 8,
    ],
    ids=["none in the forward pass", "queued after each micro-batch"],
)
def test_equal_buckets_of_gradients_are_no_tensor_group(step):
    found = profile(traced(8, lambda _: step), samples_per_step=8, target_gpus=16)
    layout = section_of(found.sections, "sizing").summary[-1]
    assert "8 data-parallel x 1 tensor-parallel" in layout and "give --tensor-parallel" in layout


def test_the_stated_link_limits_the_traced_count_too():
    asked = {"samples_per_step": 16, "fabric": Fabric(link_gbit_s=25)}
    # Of 7.5 GB, a fifteenth leaves the node: 160 ms at 3.125 GB/s.
    assert figures("sizing", DDP, target_gpus=16, **asked)["throughput"] == approx(16 / 0.26, rel=1e-3)
    assert figures("sensitivity", DDP, target_gpus=16, **asked)["target_step_s"] == approx(0.26, rel=1e-3)
    assert figures("sizing", DDP, target_throughput=130, **asked)["gpus"] > 32


@pytest.mark.parametrize("noise", [0.9, 1 - 1e-12, 1 + 1e-12, 1.1])
def test_noise_does_not_decide_whether_calls_had_queued(noise):
    sharded = [
        calls(0.04, 0.002 * noise, kind=kind, size=10**9, count=20)
        for kind in ("all-gather", "reduce-scatter")
    ]
    steps = job(compute_s=0.3, transfer_s=0.004 * noise, collectives=sharded)
    found = figures("sensitivity", steps, target_gpus=512, fabric=Fabric(link_gbit_s=200))
    # Each kind takes 98.4 ms on the wire and 51.1 ms of hops. One call in 20 stays exposed.
    assert found["target_step_s"] == approx(0.3 + 2 * 0.1495 / 20, abs=0.002)


def test_streams_share_the_compute_that_hides_them():
    one = calls(0.3, 0.0)
    steps = job(compute_s=1.0, collectives=[one, replace(one, group="other")])
    assert figures("sensitivity", steps)["compute_step_s"] == approx(0.5 + 0.6 - 1 / 3)


def test_oversubscription_counts_once():
    asked = {"target_gpus": 512, "fabric": Fabric(domains_per_leaf=1, oversubscription=4, link_gbit_s=100)}
    wire_s = 8 * 63 / 512 / 12.5
    assert figures("topology", DDP, **asked)["target_at_risk_s"] == approx(3 * wire_s)
    assert figures("sensitivity", DDP, **asked)["target_step_s"] == approx(0.1 + 4 * wire_s, rel=1e-3)


def test_the_summary_opens_with_the_answer_to_a_target():
    def summary(**asked):
        return profile(DDP, samples_per_step=16, **asked).summary

    assert summary(target_throughput=133).startswith("133 samples/s needs 16 GPUs.")  # 16 / 0.12 s
    assert "samples/s cannot be reached" in summary(target_throughput=1e9)
    assert summary().startswith("The first bottleneck")
