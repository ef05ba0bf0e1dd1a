"""A profile claims no more than its inputs show, and its verdict's line keeps what matters."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from seatrial_analysis.findings import Action, Finding, Kind, State, Verdict
from seatrial_analysis.profile.assembly import make_profile
from seatrial_analysis.profile.comparison import compare_profiles
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Fabric, Questions
from seatrial_analysis.profile.steps import Recorded
from seatrial_analysis.profile.usage import Spread
from tests.profiles import calls, fed, history, job, rows, scaled, section_of, usage, values


def profile(steps=None, *, run=None, jobs=None, **questions):
    return make_profile(Inputs(Questions(**questions), jobs, steps, run))


def part(made, key):
    return section_of(made.sections, key)


def ranked(steps):
    return {row["key"]: row for row in rows(part(profile(steps), "bottlenecks"), "bottlenecks")}


def waiting(data_s, *, fetched=0, busy=0.04, usual_s=None, **given):
    recorded = Recorded(
        5, 5.0, usual_s, 64, requested_bytes=10**9, fetched_bytes=fetched, loader_busy_share=busy
    )
    return job(compute_s=1.0, data_s=data_s, recorded=[recorded], collectives=[calls(0.1, 0.0)], **given)


@pytest.mark.parametrize("data_s", [0.14, 2.0])
def test_cached_reads_never_blame_the_storage(data_s):
    assert "storage" not in ranked(waiting(data_s))["data"]["remedy"]
    figures = values(part(profile(waiting(data_s)), "sensitivity"))
    assert figures["storage_step_s"] == figures["step_s"]
    assert "faster storage" in ranked(waiting(data_s, fetched=10**9))["data"]["remedy"]


@pytest.mark.parametrize(
    ("steps", "paced"),
    [
        (waiting(0.14), False),
        (waiting(1.0, step_noise=0.5), False),
        (waiting(1.0, step_noise=None), False),
        (waiting(1.0, usual_s=1.0), False),
        (waiting(1.0, usual_s=2.0), True),
        (waiting(0.14, busy=0.95), True),
    ],
    ids=["modest", "in one step", "one step traced", "not in the usual step", "steady", "workers flat out"],
)
def test_the_loader_caps_other_savings_only_on_evidence(steps, paced):
    assert ranked(steps)["compute"]["saved_s"] == approx(0 if paced else 0.9)


@pytest.mark.parametrize(("fetched", "run"), [(0, None), (None, None), (0, usage(storage=fed(16, 2.0)))])
def test_only_reads_that_reached_the_storage_give_it_a_limit(fetched, run):
    made = profile(waiting(2.0, fetched=fetched), run=run, target_gpus=512)
    assert values(part(made, "sensitivity"))["target_step_s"] == approx(3.0)
    assert "fed_throughput" not in values(part(made, "sizing"))


def test_a_step_that_storage_limits_is_labelled():
    made = profile(waiting(2.0, fetched=10**9), target_gpus=512, fabric=Fabric())
    _, starved, kept_up = part(made, "sensitivity").summary
    assert "On 512 GPUs with today's storage" in starved and "it is 3 s" in kept_up.replace(".00", "")
    assert "with storage that keeps up" in part(made, "topology").summary[0]
    assert "cannot be reached with today's storage" in made.summary


def test_the_verdict_keeps_the_replays_misfit_and_relates_two_sizes():
    submit_s = np.arange(4) * 7200.0
    jobs = replace(history(*[(8, 1)] * 4), submit_s=submit_s, start_s=submit_s + 3000)
    made = profile(waiting(0.0), jobs=jobs, target_wait_s=60, target_throughput=1000)
    assert "likely too low" in made.summary
    assert "The 16 are for this one job and the 8 for" in made.summary and "sum, 24" in made.summary
    assert "The 64 of --target-gpus" in profile(waiting(0.0), target_throughput=1000, target_gpus=64).summary


def test_a_verdict_that_is_no_pass_opens_with_why():
    slow = Finding("rank3", State.WARNING, Kind.STRAGGLER, "computes for twice as long", Action.RETEST)
    assert profile(job(compute_s=1.0, findings=[slow])).summary.startswith("rank3: computes for twice")
    unsized = profile(job(compute_s=1.0), target_throughput=10).summary
    assert unsized.startswith("No size for the target throughput.") and "--samples-per-step" in unsized


def test_a_trace_with_no_compute_is_incomplete():
    made = profile(job(host_idle_s=1.0))
    assert made.verdict is Verdict.INCOMPLETE
    assert made.summary.count("shows no compute") == 1


def test_cpu_ranks_choose_no_fabric():
    made = profile(waiting(0.0, on_gpu=False), target_gpus=512, fabric=Fabric(oversubscription=2))
    fit = part(made, "topology")
    assert fit.summary[0].startswith("No fabric is recommended: the trace is of 8 CPU ranks")
    assert not any("GPU" in text for text in (*fit.summary[1:], *(each.label for each in fit.figures)))
    assert not {"link_gbit_s", "tolerated_oversubscription"} & {*values(fit), *values(part(made, "sizing"))}
    assert "far from the 8" in made.summary


@pytest.mark.parametrize("simulated", [True, False])
def test_advice_from_a_simulated_run_says_so_in_each_sentence(simulated):
    run = usage(models=scaled({8: 800, 16: 1600}), storage=fed(16, 2.0), simulated=simulated)
    sentences = part(profile(run=run, target_throughput=6400), "sizing").summary
    assert "16 storage nodes" in sentences[-1]
    assert {"simulated" in each for each in sentences} == {simulated}


def test_a_storage_run_is_summed_up_by_its_storage_and_its_energy_adds_up():
    busy, power_w = Spread(1, 1, 1, 1), Spread(500, 500, 500, 500)
    run = usage(storage=fed(16, 2.0), utilization=busy, power_w=power_w, energy_j=6 * 500 * 600.0)
    made = profile(run=run, target_throughput=5000)
    assert all(words in made.summary for words in ("No size", "waited for data", "It feeds so many"))
    assert "kernel" not in made.summary and "MJ" not in made.summary
    energy = part(made, "efficiency").summary[0]
    assert "6 of the 16 counted" in energy.replace(".00", "") and "task's own devices" in energy


@pytest.mark.parametrize(("stated", "notes"), [(64, 1), (512, 0), (None, 0)])
def test_a_batch_that_contradicts_the_recorder_gets_a_note(stated, notes):
    made = profile(waiting(0.0), samples_per_step=stated)
    assert sum("the recorder counted 512" in str(each) for each in made.notes) == notes


def test_a_size_that_includes_a_straggler_says_so_in_the_verdict():
    slow = Finding("rank3", State.WARNING, Kind.STRAGGLER, "is slow", Action.RETEST)
    steps = job(compute_s=1.0, imbalance_s=1.0)
    asked = {"samples_per_step": 8, "target_throughput": 8}
    made = profile(replace(steps, findings=[slow]), **asked)
    assert (values(part(made, "sizing"))["gpus"], values(part(made, "sizing"))["balanced_throughput"]) == (
        16,
        16,
    )
    assert "needs 16 GPUs. That includes waiting for a straggler" in made.summary
    assert "straggler" not in profile(steps, **asked).summary


def test_congestion_spares_what_was_traced_inside_a_domain():
    def fit(world):
        steps = job(world, compute_s=1.0, transfer_s=0.5, collectives=[calls(0.5, 0.5, ranks=world)])
        return profile(steps, target_gpus=1024, fabric=Fabric(oversubscription=2))

    # Each GPU sends 2 GB, and 127 of each 1,023 bytes leave its domain, at 50 GB/s.
    port_s = 2 * 1023 / 1024 * 127 / 1023 / 50
    assert values(part(fit(8), "topology"))["target_at_risk_s"] == approx(port_s)
    assert "Recommendation: the fabric fits" in fit(8).summary
    assert "Recommendation: hold the spine to 1:1" in fit(16).summary


def test_a_target_scale_is_answered_or_is_untested():
    assert profile(job(compute_s=1.0), target_gpus=64).summary.startswith("Step on 64 GPUs: 1 s (modelled).")
    made = profile(jobs=history((8, 1)), target_gpus=64)
    assert made.verdict is Verdict.INCOMPLETE
    assert made.summary.startswith("No projection to the target GPUs.")
    assert profile(jobs=history((8, 1)), target_gpus=64, fabric=Fabric()).verdict is Verdict.PASS


def test_an_empty_history_is_named_once():
    assert profile(jobs=history()).summary.count("history has no jobs") == 1


def test_a_usual_step_that_is_not_the_traced_one_is_explained():
    saving = Recorded(5, 5.0, checkpoint_s=10.0, checkpoint_every_steps=100)
    said = part(profile(job(compute_s=1.0, recorded=[saving])), "bottlenecks").summary
    assert "of a 1.1 s step" in said[0]
    assert said[-1].startswith("The traced step took 1 s")


def test_a_comparison_shows_that_two_sizes_are_for_other_scales():
    made = (profile(job(compute_s=1.0), samples_per_step=8, target_gpus=gpus) for gpus in (64, 16))
    labels = {(each.section, each.key): each.label for each in compare_profiles(*made).figures}
    assert labels["sizing", "throughput"] == "Throughput on 16 GPUs (A: Throughput on 64 GPUs)"
    assert labels["compute", "throughput"] == "Throughput"


def test_a_knee_alone_sizes_the_storage_for_a_target_scale():
    made = profile(run=usage(storage=fed(16, 2.0), storage_read_b_s=1e9), target_gpus=512)
    assert [(each.key, each.value) for each in part(made, "sizing").figures] == [
        ("storage_b_s", 64e9),
        ("storage_nodes", 128),
    ]
    assert "That takes 128 storage nodes like lustre's." in made.summary


def test_the_jobs_own_reads_come_before_those_of_the_knees_training():
    run, asked = usage(storage=fed(16, 2.0)), Questions(target_gpus=512)
    steps = job(compute_s=1.0, recorded=[Recorded(5, 5.0, requested_bytes=5 * 10**9)])
    telemetry = usage(storage_read_b_s=1e9 * usage().gpus)

    for inputs in (Inputs(asked, None, steps, run), Inputs(asked, run=run, telemetry=telemetry)):
        sized = values(part(make_profile(inputs), "sizing"))
        assert (sized["storage_b_s"], sized["storage_nodes"]) == approx((512e9, 1024))


def test_a_withheld_knee_sizes_nothing_though_no_storage_nodes_were_given():
    (result,) = fed(16, 2.0)
    withheld = replace(result, storage_nodes=None, knee=replace(result.knee, sizing_withheld=True))

    assert values(part(profile(run=usage(storage=(withheld,)), target_gpus=512), "sizing")) == {}


def test_a_knee_that_its_run_would_not_size_from_sizes_nothing():
    (result,) = fed(16, 2.0)
    run = usage(storage=(replace(result, knee=replace(result.knee, gpus_per_storage_node=None)),))
    made = profile(waiting(0.5, fetched=10**9), run=run, target_gpus=512)
    assert "storage_nodes" not in values(part(made, "sizing"))
    assert "lustre" not in " ".join(part(made, "sizing").summary)
    assert "That may be its hosts' limit" in profile(run=run).summary
