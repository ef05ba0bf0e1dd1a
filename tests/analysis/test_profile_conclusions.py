"""Bottlenecks, sensitivity, sizing and topology, against figures worked out by hand."""

import math

import pytest
from pytest import approx

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.conclusions.catalogue import conclude
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Fabric, Questions
from seatrial_analysis.profile.steps import Operator, Recorded
from seatrial_analysis.profile.usage import Spread
from tests.profiles import H100, calls, fed, history, job, rows, scaled, section_of, usage, values


def section(key, steps=None, *, run=None, telemetry=None, jobs=None, **questions):
    return section_of(conclude(Inputs(Questions(**questions), jobs, steps, run, telemetry)), key)


def savings(steps, **given):
    return {row["key"]: row["saved_s"] for row in rows(section("bottlenecks", steps, **given), "bottlenecks")}


LINK_BOUND = job(compute_s=1.0, transfer_s=0.7, collectives=[calls(1.3, 0.7)])
BLOCKING = job(compute_s=1.0, transfer_s=0.07, collectives=[calls(0.07, 0.07, size=10**9)])


def test_a_link_bound_job_ranks_the_interconnect_over_its_longer_compute():
    assert list(savings(LINK_BOUND).items()) == [("interconnect", approx(0.7)), ("compute", approx(0.4))]


def test_a_loader_that_sets_the_pace_leaves_nothing_to_gain_from_compute():
    assert list(savings(job(compute_s=1.0, data_s=0.4)).items()) == [("data", approx(0.4)), ("compute", 0)]
    assert next(iter(savings(job(compute_s=1.0, data_s=0.02)))) == "compute"


def test_a_loader_with_no_workers_adds_to_the_step():
    assert savings(job(compute_s=1.0, data_s=0.4, loads_in_step=True)) == approx({"compute": 1, "data": 0.4})


def test_imbalance_is_not_counted_as_compute():
    saved = savings(job(compute_s=1.0, imbalance_s=1.1, bubble_s=0.2))
    assert saved == approx({"imbalance": 1.1, "compute": 1.0, "bubble": 0.2})


def test_a_checkpoint_outside_the_window_counts_and_the_profiler_does_not():
    recorded = Recorded(5, 6.0, unprofiled_step_s=1.05, checkpoint_s=30.0, checkpoint_every_steps=100)
    saved = savings(job(compute_s=1.0, host_idle_s=0.2, recorded=[recorded]))
    assert saved == approx({"compute": 1.0, "checkpoint": 0.3, "host": 0.05})


def test_one_rank_of_many_does_not_blame_the_link():
    found = section(
        "bottlenecks", job(transfer_s=1.0, collectives=[calls(1, 1)], sees_waits=False, compute_s=0.1)
    )
    assert "waiting for untraced ranks" in found.summary[0]
    assert "Trace every rank" in rows(found, "bottlenecks")[0]["remedy"]


@pytest.mark.parametrize(
    ("transfer_s", "exposed_s", "after_s"),
    [(2.0, 2.0, 1.0), (2.0, 1.4, 0.4), (1.0, 0.4, 0.05), (0.3, 0.0, 0.0)],
    ids=["blocking", "still queued", "only the last call is left", "hidden"],
)
def test_a_doubled_link_shortens_the_hidden_transfer_too(transfer_s, exposed_s, after_s):
    steps = job(compute_s=1.0, transfer_s=exposed_s, collectives=[calls(transfer_s, exposed_s)])
    assert values(section("sensitivity", steps))["interconnect_step_s"] == approx(1 + after_s, abs=1e-3)


def test_a_doubled_link_does_nothing_for_tiny_messages():
    steps = job(compute_s=1.0, transfer_s=0.5, collectives=[calls(0.5, 0.5, size=8)])
    assert values(section("sensitivity", steps))["interconnect_step_s"] == approx(1.5)


@pytest.mark.parametrize(("hidden_s", "step_s"), [(0.1, 0.5), (0.6, 0.5 + 0.6 - 1 / 3)])
def test_doubled_compute_exposes_what_no_longer_fits_behind_it(hidden_s, step_s):
    steps = job(compute_s=1.0, collectives=[calls(hidden_s, 0.0)])
    assert values(section("sensitivity", steps))["compute_step_s"] == approx(step_s)


def test_the_roofline_splits_compute_whatever_the_names():
    operators = [
        Operator("aten::mm", "thin", "bf16", 1, 0.6, 1e10, 1e10),
        Operator("aten::mm", "square", "bf16", 1, 0.4, 1e14, 1e10),
    ]
    steps = job(compute_s=1.0, operators=operators, device_model=H100)
    figures = values(section("sensitivity", steps))
    assert (figures["compute_step_s"], figures["memory_step_s"]) == approx((0.8, 0.7))
    assert next(iter(savings(steps))) == "memory-bandwidth"


def test_what_the_trace_does_not_show_gets_no_figure():
    found = section("sensitivity", job(1, compute_s=1.0, sees_data=False), target_gpus=64)
    assert not {"memory_step_s", "storage_step_s", "target_interconnect_step_s"} & set(values(found))
    assert len(found.to_collect) == 3


@pytest.mark.parametrize(("busy", "step_s"), [(None, 1.5), (0.0, 1.5), (0.9, 2.85), (1.0, 3.0)])
def test_faster_storage_does_not_speed_up_decoding(busy, step_s):
    steps = job(compute_s=1.0, data_s=2.0, recorded=[Recorded(5, 15.0, loader_busy_share=busy)])
    assert values(section("sensitivity", steps))["storage_step_s"] == approx(step_s)


def test_at_scale_the_bus_factor_grows_and_the_network_limits():
    def step_s(**fabric):
        found = section("sensitivity", BLOCKING, target_gpus=64, fabric=Fabric(**fabric))
        return values(found)["target_step_s"]

    assert step_s(domain_gpus=72) == approx(1 + 0.07 * (63 / 64) / (7 / 8), abs=1e-3)
    # Each GPU all-reduces an eighth of 10 GB among 8 nodes, at 1.25 GB/s.
    assert step_s(link_gbit_s=10) == approx(1 + 2 * 7 / 8, abs=1e-3)


def test_measured_scaling_beats_the_model():
    run = usage(models=scaled({8: 800, 64: 3200}))
    assert values(section("sensitivity", BLOCKING, run=run, target_gpus=64))["target_step_s"] == approx(2.14)


def test_past_the_knee_storage_is_worth_doubling():
    figures = values(section("sensitivity", BLOCKING, run=usage(storage=fed(16, 2.0)), target_gpus=64))
    assert (figures["target_step_s"], figures["target_storage_step_s"]) == approx((4.28, 2.14))
    assert figures["target_compute_step_s"] == approx(4.28)


def test_a_run_alone_is_ranked_and_sized_by_its_scaling():
    run = usage(models=scaled({1: 100, 4: 400, 16: 400 * 2**0.5}))
    assert next(iter(savings(None, run=run))) == "interconnect"
    assert values(section("sizing", run=run, target_throughput=300))["gpus"] == 3
    assert values(section("sizing", run=run, target_throughput=800))["gpus"] == 64


def test_a_throughput_past_the_peak_cannot_be_reached():
    found = section("sizing", run=usage(models=scaled({1: 100, 8: 500, 16: 450})), target_throughput=600)
    assert "cannot be reached" in found.summary[0]
    assert values(found) == {"most_throughput": approx(500)}


def test_sizing_gives_the_fewest_gpus_their_links_and_storage():
    steps = job(
        compute_s=1.0, collectives=[calls(0.1, 0.0)], recorded=[Recorded(5, 5.0, requested_bytes=10**9)]
    )
    found = section(
        "sizing", steps, run=usage(storage=fed(16, 3.2)), samples_per_step=80, target_throughput=635
    )
    figures = values(found)
    assert (figures["gpus"], figures["storage_nodes"]) == (64, 16)
    assert (figures["storage_b_s"], figures["fed_throughput"]) == approx((12.8e9, 160))
    assert figures["interconnect_b_s"] == approx(2e9 * 63 / 64)
    assert figures["network_b_s"] == approx(2e9 * 7 / 8 / 8)
    assert any("cannot be reached with today's storage" in line for line in found.summary)


def test_a_job_grows_by_whole_copies_of_its_model():
    tensor = calls(0.1, 0.1, ranks=4, groups=[range(4), range(4, 8)])
    steps = job(16, compute_s=0.9, transfer_s=0.1, collectives=[tensor], pipeline_stages=2)
    assert values(section("sizing", steps, samples_per_step=16, target_throughput=25))["gpus"] == 32


@pytest.mark.parametrize(
    ("collectives", "fabric", "shares"),
    [
        (calls(1, 1, ranks=64), Fabric(), (56 / 63, 7 / 63, 0)),
        (calls(1, 1, ranks=64), Fabric(domain_gpus=72), (1, 0, 0)),
        (calls(1, 1, ranks=64, size=None), Fabric(domains_per_leaf=4), (56 / 63, 7 / 63 * 0.75, 7 / 63 / 4)),
        (calls(1, 1, ranks=64, kind="all-to-all"), Fabric(), (7 / 63, 7 / 63, 49 / 63)),
        (calls(1, 1, ranks=64, kind="all-to-all"), Fabric(rails=0), (7 / 63, 56 / 63, 0)),
        (calls(1, 1, ranks=8, groups=[range(0, 64, 8)]), Fabric(), (0, 1, 0)),
        (calls(1, 1, ranks=2, kind="send-recv", groups=[(0, 1), (0, 8), (0, 9)]), Fabric(), (1 / 3,) * 3),
    ],
)
def test_where_traffic_goes(collectives, fabric, shares):
    steps = job(64, compute_s=1.0, transfer_s=1.0, collectives=[collectives])
    figures = values(section("topology", steps, fabric=fabric))
    assert [figures[f"{place}_share"] for place in ("domain", "rail", "spine")] == approx(shares)


def test_only_exposed_traffic_over_the_spine_is_at_risk():
    def found(exposed_s):
        steps = job(64, compute_s=1.0, transfer_s=exposed_s, collectives=[calls(0.1, exposed_s, ranks=64)])
        return section("topology", steps, fabric=Fabric(oversubscription=3), target_gpus=1024)

    figures = values(found(0.1))
    assert (figures["at_risk_s"], figures["target_at_risk_s"]) == approx((0, 0.2), abs=0.01)
    assert "hold the spine to 1:1" in found(0.1).summary[0]
    assert "the fabric fits" in found(0.0).summary[0]


def test_past_jobs_weigh_by_gpu_hours():
    jobs = history((1, 200), (8, 75), (16, 12.5), (math.nan, 1), (0, 5))
    figures = values(section("topology", jobs=jobs, fabric=Fabric()))
    assert figures["jobs_in_domain_share"] == approx(0.8)
    assert figures["jobs_rail_share"] == approx(200 / 800 / 15)


def test_telemetry_alone_gives_what_it_can():
    readings = usage(
        utilization=Spread(0.4, 0.4, 0.9, 1), nvlink_sent_b_s=3e9, rdma_sent_b_s=16e9, storage_read_b_s=1e9
    )
    found = {each.key: each for each in conclude(Inputs(Questions(target_gpus=64), telemetry=readings))}
    assert values(found["bottlenecks"]) == {"telemetry_no_kernel_share": approx(0.6)}
    assert values(found["topology"]) == {"telemetry_domain_share": 0.75}
    assert values(found["sizing"])["storage_b_s"] == 4e9
    assert all(each.to_collect for each in found.values())


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        (Fabric, {"domain_gpus": 0}, "GPUs of a domain"),
        (Fabric, {"rails": 9}, "rails"),
        (Fabric, {"oversubscription": math.nan}, "oversubscription"),
        (Questions, {"target_gpus": 10**9}, "target GPUs"),
        (Questions, {"target_throughput": math.inf}, "target throughput"),
        (Questions, {"dtype": "int3"}, "bf16"),
    ],
)
def test_an_impossible_question_is_refused(kind, given, cause):
    with pytest.raises(InputError, match=cause):
        kind(**given)
