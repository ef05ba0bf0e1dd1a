from dataclasses import replace

import numpy as np
import pytest

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.models.evidence import Job, JobsEvidence, ModelRuns, Prices, Rank
from seatrial_analysis.models.judge import judge_jobs
from seatrial_analysis.outcomes import COMPUTING, MEAN_POWER_W, POSITION, PULSE_AGE_S, Ending, Outcome
from seatrial_analysis.results import Purpose, TaskState
from seatrial_analysis.stats.outliers import Rule

PER_NODE = 2


def ranks(*outcomes):
    return [
        Rank(
            f"n{n // PER_NODE}",
            Device(f"GPU-{n}", DeviceKind.GPU, "H100", f"gpu{n % PER_NODE}"),
            replace(o, rank=n),
        )
        for n, o in enumerate(outcomes)
    ]


def succeeded(gpus, task=1, step_s=1.0, slow=None, network="IB", purpose=Purpose.MEASURE):
    """Ranks compute for 0.8 of a step, and `slow` gives some of them more."""
    compute = 0.8 * step_s * np.random.default_rng(task).normal(1, 0.005, (gpus, 30))
    for rank, factor in (slow or {}).items():
        compute[rank] *= factor
    seconds = compute.max(axis=0) + 0.2 * step_s if slow else np.full(30, step_s)
    outcome = Outcome(0, Ending.FINISHED, details={"nccl_network": network}, figures={MEAN_POWER_W: 500.0})
    return Job(
        task,
        TaskState.SUCCEEDED,
        gpus,
        purpose,
        ranks(*[outcome] * gpus),
        seconds=seconds,
        compute_seconds=compute,
    )


def failed(*outcomes):
    outcomes = [Outcome(0, each, each.value) if isinstance(each, Ending) else each for each in outcomes]
    return Job(1, TaskState.FAILED, len(outcomes), ranks=ranks(*outcomes))


def hung(position, pulse_age_s=0, computing=False):
    return Outcome(
        0,
        Ending.HUNG,
        "no progress",
        figures={POSITION: position, COMPUTING: computing, PULSE_AGE_S: pulse_age_s},
    )


def model(*jobs, configuration="bf16", batch_size=10, peak_tflops=100):
    return ModelRuns("M", configuration, "H100", 10**9, batch_size, 4e12, 5e12, 1000, peak_tflops, jobs)


def judge(*jobs, models=None, known_slow=(), rdma=("mlx5_0/1",), **options):
    nodes = {f"n{n}": NodeRecord(f"n{n}", Inventory(rdma_ports=rdma)) for n in range(8)}
    evidence = JobsEvidence(models or [model(*jobs)], **options)
    return judge_jobs(evidence, "models", nodes, rule=Rule.ROBUST, known_slow=known_slow, run_stopped=False)


def named(judgement):
    return {f.subject: (f.state, f.kind) for f in judgement.remarks.findings}


LOST, STOPPED, CRASHED = Ending.PEER_FAILED, Ending.STOPPED, Ending.CRASHED
CUT_OFF, OFFLINE = Ending.UNREACHABLE, Ending.OFFLINE


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ([LOST, LOST, LOST, CRASHED, STOPPED, STOPPED], {"n1": ("faulty", "crash")}),
        ([CRASHED, CRASHED, Ending.DEVICE_ERROR, LOST], {"n1": ("faulty", "device_error")}),
        ([CRASHED] * 6, {"fleet": ("warning", "crash")}),
        ([LOST] * 4, {"fleet": ("warning", "crash")}),
        ([hung(9), hung(9), hung(9), hung(8, computing=True)], {"n1": ("faulty", "hang")}),
        ([hung(9), hung(9), hung(9), hung(8)], {"fleet": ("warning", "hang")}),
        ([hung(9, 100), hung(9), hung(8), hung(9)], {"n0": ("faulty", "hang")}),
        ([hung(8, computing=True), hung(9)] * 2, {"fleet": ("warning", "hang")}),
        ([hung(9)] * 4, {"fleet": ("warning", "hang")}),
        ([hung(8), CRASHED, OFFLINE, OFFLINE], {"n1": ("untested", "offline")}),
        ([STOPPED, STOPPED, Ending.BUSY, LOST], {"n1": ("untested", "busy")}),
        ([Ending.SETUP] * 4, {"fleet": ("untested", "setup")}),
        ([STOPPED] * 4 + [CUT_OFF] * 2, {"n2": ("untested", "unreachable")}),
        ([STOPPED] * 2 + [CUT_OFF] * 4, {"n0": ("untested", "unreachable")}),
        ([STOPPED] * 2 + [CUT_OFF] * 2, {"fleet": ("untested", "unreachable")}),
    ],
)
def test_a_failure_names_its_cause_and_never_a_victim(outcomes, expected):
    assert named(judge(failed(*outcomes))) == expected


def test_a_failure_with_no_culprit_that_does_not_repeat_is_a_note():
    judgement = judge(failed(*[LOST] * 4), succeeded(4, task=2))

    assert named(judgement) == {} and "another try" in judgement.remarks.notes[0].text


def test_an_exception_that_follows_a_model_from_node_to_node_accuses_none():
    def on(node, task, **details):
        job = failed(*[Outcome(0, CRASHED, "RuntimeError: shapes differ", details=details)] * PER_NODE)
        return replace(job, task=task, ranks=[replace(rank, node=node) for rank in job.ranks])

    assert named(judge(on("n0", 1, raised="true"), on("n1", 2, raised="true"))) == {
        "fleet": ("warning", "crash")
    }
    assert set(named(judge(on("n0", 1), on("n1", 2)))) == {"n0", "n1"}


def test_a_count_that_was_cut_short_does_not_pass_because_a_smaller_one_ran():
    cut_short = failed(*[Ending.INTERRUPTED] * 2, STOPPED, STOPPED)

    assert named(judge(cut_short, succeeded(2, task=2))) == {"n0": ("untested", "interrupted")}
    assert named(judge(cut_short, succeeded(4, task=2))) == {}


def test_a_worker_that_freezes_while_joining_is_named():
    waiting, frozen = (replace(hung(1, age_s), ending=CUT_OFF) for age_s in (0, 119))

    assert named(judge(failed(waiting, waiting, waiting, frozen))) == {"n1": ("faulty", "hang")}
    assert named(judge(failed(*[CUT_OFF] * 4, STOPPED, STOPPED))) == {"fleet": ("untested", "unreachable")}


def test_figures():
    prices = Prices("EUR", gpu_hour=2, kwh=0.2, co2_kg_per_kwh=0.5)
    _, point = judge(succeeded(2), succeeded(8, task=2, step_s=1.25), prices=prices).models[0].points

    assert point.throughput.value == 64 and point.tokens_per_s == 64_000
    assert (point.score.value, point.ideal, point.efficiency) == pytest.approx((np.log2(3.2), 2, 0.8))
    assert (point.mfu.value, point.hfu.value) == pytest.approx((0.32, 0.4))
    assert (point.latency_s.value, point.joules_per_sample.value) == (1.25, 62.5)
    hours = 1e6 / 64 / 3600
    assert point.cost_per_million_samples.value == pytest.approx(hours * (8 * 2 + 4 * 0.2))
    assert point.co2_kg_per_million_samples.value == pytest.approx(hours * 4 * 0.5)


def test_what_is_unknown_is_not_guessed():
    (point,) = judge(models=[model(succeeded(2), peak_tflops=None)]).models[0].points

    assert (point.mfu, point.hfu, point.cost_per_million_samples, point.on_pareto_front) == (None,) * 4


def test_the_pareto_front_spans_a_models_configurations():
    fast = model(succeeded(2), succeeded(4, task=2, step_s=1.1))
    slow = model(succeeded(2, task=3), configuration="small batch", batch_size=8)

    results = judge(models=[fast, slow]).models
    assert [point.on_pareto_front for result in results for point in result.points] == [True, True, False]


@pytest.mark.parametrize(
    ("gpus", "slow"),
    [(2, {1: 1.3}), (4, {2: 1.3, 3: 1.3}), (16, {5: 1.3}), (16, dict.fromkeys(range(7, 16), 1.3))],
)
def test_a_straggler_is_named_with_the_throughput_that_it_costs(gpus, slow):
    judgement = judge(succeeded(gpus, slow=slow))

    assert set(named(judgement)) == {f"n{rank // PER_NODE}/gpu{rank % PER_NODE}" for rank in slow}
    assert judgement.models[0].points[0].straggler_cost == pytest.approx(1 - 1 / 1.24, abs=0.015)
    assert judgement.unconfirmed_tasks == (1,)


def test_a_straggler_needs_confirming_and_is_reported_once():
    first = succeeded(8, slow={5: 1.3})
    again, normal = (succeeded(8, 2, slow=slow, purpose=Purpose.CONFIRM) for slow in ({5: 1.3}, None))

    assert named(judge(first, again)) == {"n2/gpu1": ("warning", "straggler")}
    assert judge(first, again).unconfirmed_tasks == ()
    assert named(judge(first, normal)) == named(judge(first, known_slow={"n2/gpu1"})) == {}
    assert named(judge(succeeded(8, slow={5: 1.04}))) == named(judge(succeeded(8, slow={5: 0.7}))) == {}


@pytest.mark.parametrize(
    ("telemetry", "kind", "cause"),
    [
        ({}, "straggler", "unexplained"),
        ({"thermal_samples": 30, "mean_sm_clock_mhz": 1150}, "straggler", "heat"),
        ({"thermal_samples": 30, "mean_sm_clock_mhz": 1490}, "straggler", "unexplained"),
        ({"set_clock_samples": 30, "mean_sm_clock_mhz": 1150}, "straggler", "low_clocks"),
        ({"shared_samples": 30}, "busy", "other_process"),
    ],
)
def test_a_straggler_is_set_beside_the_other_ranks(telemetry, kind, cause):
    job, usual = succeeded(8, slow={5: 1.3}), Conditions(samples=30, mean_sm_clock_mhz=1500)
    seen = [replace(usual, **telemetry) if n == 5 else usual for n in range(8)]
    job = replace(job, ranks=ranks(*(Outcome(0, Ending.FINISHED, conditions=each) for each in seen)))
    (finding,) = judge(job).remarks.findings
    assert (finding.subject, finding.kind, finding.cause) == ("n2/gpu1", kind, cause)


def test_poor_scaling_is_a_finding_unless_a_straggler_explains_it():
    base, options = succeeded(2), {"minimum_efficiency": 0.9}

    assert named(judge(base, succeeded(8, 2, step_s=1.3), **options)) == {
        "fleet": ("warning", "poor_scaling")
    }
    assert set(named(judge(base, succeeded(8, 2, slow={5: 1.4}), **options))) == {"n2/gpu1"}


def test_sockets_on_nodes_with_rdma_are_a_configuration_finding():
    job = succeeded(4, network="Socket")

    assert named(judge(job)) == {"fleet": ("warning", "configuration")}
    assert named(judge(job, rdma=())) == named(judge(job, sockets_chosen=True)) == {}
    assert named(judge(succeeded(PER_NODE, network="Socket"))) == {}
