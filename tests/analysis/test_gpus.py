import pytest

from seatrial_analysis.gpus import DTYPES, GPUS, find_gpu


def test_only_the_exact_name_matches():
    assert find_gpu("NVIDIA H20").peak_tflops("bf16") == 148
    assert find_gpu("NVIDIA H200").peak_tflops("bf16") == 989
    assert [find_gpu(name) for name in ("H200", "NVIDIA H200 NVL", "nvidia h200", "")] == [None] * 4


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("Tesla T4", "bf16"), ("Tesla T4", "tf32"), ("NVIDIA A100-SXM4-80GB", "fp8"), ("NVIDIA H200", "int4")],
)
def test_arithmetic_that_a_card_lacks_has_no_figures(name, dtype):
    gpu = find_gpu(name)
    assert (gpu.peak_tflops(dtype), gpu.sustained_tflops(dtype), gpu.floor_tflops(dtype)) == (None,) * 3


@pytest.mark.parametrize("gpu", GPUS.values(), ids=GPUS)
def test_floors_leave_a_wide_margin(gpu):
    assert gpu.unverified <= set(gpu.peaks_tflops) <= set(DTYPES)
    for dtype, peak in gpu.peaks_tflops.items():
        margin = 0.51 if dtype in gpu.unverified else 0.71
        assert 0.1 * peak < gpu.floor_tflops(dtype) < margin * gpu.sustained_tflops(dtype) < margin * peak


@pytest.mark.parametrize("name", ["Tesla T4", "NVIDIA L4"])
def test_a_low_power_card_at_a_quarter_of_its_peak_is_not_accused(name):
    gpu = find_gpu(name)
    assert all(gpu.floor_tflops(dtype) < peak / 4 for dtype, peak in gpu.peaks_tflops.items())


@pytest.mark.parametrize(
    ("name", "best_bf16_tflops"),
    [("NVIDIA A100-SXM4-80GB", 271.2), ("NVIDIA H100 80GB HBM3", 794.5), ("NVIDIA B200", 1745.0)],
)
def test_floors_lie_between_half_and_two_thirds_of_the_best_published_burst(name, best_bf16_tflops):
    assert 1 / 2 < find_gpu(name).floor_tflops("bf16") / best_bf16_tflops < 2 / 3
