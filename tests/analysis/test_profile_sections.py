"""A profile's descriptive sections, against figures worked out by hand."""

from pytest import approx

from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions
from seatrial_analysis.profile.report import Basis
from seatrial_analysis.profile.sections.catalogue import describe
from seatrial_analysis.profile.steps import Operator, Recorded
from seatrial_analysis.profile.usage import Spread
from tests.profiles import H100, calls, fed, job, rows, section_of, usage, values

OPERATORS = [Operator("aten::mm", "8x8", "bf16", 4, 0.6, 494.5e12, 335e9), Operator("x", "", None, 1, 0.2)]
STEPS = job(compute_s=0.8, host_idle_s=0.2, operators=OPERATORS, device_model=H100)


def section(key, steps=None, *, run=None, telemetry=None, **questions):
    return section_of(describe(Inputs(Questions(**questions), None, steps, run, telemetry)), key)


def test_mfu_is_from_the_model_and_hfu_from_the_operators():
    found = section("compute", STEPS, samples_per_step=80, model_flops_per_sample=39.56e12)
    figures = values(found)
    assert (figures["mfu"], figures["hfu"], figures["flops_known_share"]) == approx((0.4, 0.5, 0.75))
    assert (figures["peak_flop_s"], figures["peak_b_s"]) == approx((989e12, 3350e9))
    (row,) = rows(found, "roofline")
    assert (row["intensity"], row["flop_s"]) == approx((494.5e12 / 335e9, 494.5e12 / 0.6))
    assert row["bound"] == "compute"
    assert "at least" in found.summary[1]


def test_stages_of_a_pipeline_share_their_samples():
    steps = job(compute_s=1.0, pipeline_stages=4, recorded=[Recorded(5, 5.0, samples_per_step=32)])
    assert values(section("compute", steps))["throughput"] == 64


def test_an_unknown_card_has_no_peak():
    found = section("compute", STEPS, gpu_model="Unheard of")
    assert "achieved_flop_s" in values(found) and not {"peak_flop_s", "hfu"} & set(values(found))
    assert "Unheard of" in found.to_collect[0] and "--gpu-model" in found.to_collect[0]


def test_a_job_on_cpus_does_not_borrow_the_peak_of_its_nodes():
    steps = job(compute_s=1.0, on_gpu=False, operators=OPERATORS)
    assert "hfu" not in values(section("compute", steps, telemetry=usage(gpu_model=H100)))


def test_more_than_the_peak_is_a_wrong_input():
    found = section("compute", STEPS, samples_per_step=80, model_flops_per_sample=1e15)
    assert "mfu" not in values(found) and "MFU would be 1011%" in found.to_collect[0]


def test_fp32_that_outruns_its_peak_is_tf32():
    steps = job(compute_s=1.0, device_model=H100, operators=[Operator("mm", "", "fp32", 1, 1.0, 247.25e12)])
    assert values(section("compute", steps))["hfu"] == approx(0.5)


def test_memory():
    steps = job(compute_s=1.0, operators=OPERATORS, peak_memory_bytes=76, memory_capacity_bytes=80)
    found = section("memory", steps, gpu_model=H100, telemetry=usage(memory_activity=Spread(0.7, 0.7, 1, 1)))
    assert values(found)["pressure"] == 0.95 and "little is left" in found.summary[0]
    assert values(found)["bandwidth_share"] == approx(0.1)
    assert "not a share of its bandwidth" in found.figures[-1].assumptions[0]
    assert "to_device_bytes" not in values(found)


def test_collectives_have_the_bandwidths_of_nccl_tests():
    collectives = [calls(0.5, 0.1), calls(0.3, 0.3, kind="all-gather", size=None)]
    found = section("communication", job(compute_s=1.0, transfer_s=0.4, collectives=collectives))
    assert (values(found)["all_reduce_bytes"], values(found)["overlap"]) == approx((1e9, 0.5))
    sized, unsized = rows(found, "collectives")
    assert (sized["algbw_b_s"], sized["busbw_b_s"]) == approx((2e9, 3.5e9))
    assert (unsized["algbw_b_s"], rows(found, "kinds")[1]["bytes"]) == (None, None)


def test_waits_that_cannot_be_seen_are_not_zero():
    steps = job(compute_s=1.0, transfer_s=1.0, collectives=[calls(1, 1)], sees_waits=False, sees_data=False)
    assert "stall_s" not in values(section("communication", steps))
    assert "data_stall_s" not in values(section("storage", steps))
    assert "load_balance" not in values(section("efficiency", steps))


def test_storage_from_the_recorder_and_from_a_run():
    reads = {"requested_bytes": 10**9, "fetched_bytes": 25 * 10**7}
    recorded = Recorded(
        5, 5.0, **reads, checkpoint_s=25.0, checkpoint_bytes=10**9, checkpoint_every_steps=100
    )
    found = section(
        "storage", job(compute_s=0.9, data_s=0.1, recorded=[recorded]), run=usage(storage=fed(8, 1))
    )
    figures = values(found)
    assert (figures["ingest_b_s"], figures["cache_hit_share"]) == approx((1.6e9, 0.75))
    assert (figures["data_stall_share"], figures["checkpoint_share"]) == approx((0.1, 0.2))
    assert (figures["run_checkpoint_bytes"], figures["run_checkpoint_s"]) == (8e9, 4)
    assert next(each for each in found.figures if each.key == "ingest_b_s").basis is Basis.MODELLED


def test_each_loss_goes_to_its_own_factor():
    steps = job(compute_s=0.6, imbalance_s=0.2, transfer_s=0.1, bubble_s=0.1, data_s=0.5, host_idle_s=0.5)
    expected = {"efficiency": 0.3, "load_balance": 0.75, "communication": 0.8, "host": 0.5}
    assert values(section("efficiency", steps)) == approx(expected)


def test_energy_is_measured_by_the_recorder_or_modelled_from_power():
    def sample_j(steps, **given):
        found = section("efficiency", steps, samples_per_step=80, **given)
        return next((each.value, each.basis) for each in found.figures if each.key == "sample_j")

    power = usage(power_w=Spread(500, 500, 600, 700))
    recorded = [Recorded(5, 5.0, energy_j=3000)] * 8
    assert sample_j(job(compute_s=1.0, recorded=recorded), telemetry=power) == (60, Basis.MEASURED)
    assert sample_j(job(compute_s=1.0), telemetry=power) == (50, Basis.MODELLED)


def test_a_noisy_or_single_step_is_given_room():
    def noise(step_noise):
        found = section("compute", job(compute_s=1.0, step_noise=step_noise), samples_per_step=8)
        return next(each.noise for each in found.figures if each.key == "throughput")

    assert [noise(each) for each in (0.001, 0.1, None)] == approx([0.012, 0.1, 0.05])
