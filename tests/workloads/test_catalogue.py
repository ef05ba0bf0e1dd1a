import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import DTYPES, GPUS
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.catalogue import STORAGE, WORKLOADS, Unsupported

MATMUL, TRAIN = WORKLOADS["matmul"], WORKLOADS["train"]
SOAK, MEMORY, HOST_COPY = WORKLOADS["soak"], WORKLOADS["memory"], WORKLOADS["host-copy"]
CPU = Device("cpu-0", DeviceKind.CPU, "EPYC", memory_bytes=8 * 2**30, cores=(0,))


def gpu(model, **fields):
    return Device("GPU-0", DeviceKind.GPU, model, **fields)


H100, A100 = gpu("NVIDIA H100 80GB HBM3"), gpu("NVIDIA A100-SXM4-40GB")
V100, T4 = gpu("Tesla V100-SXM2-16GB"), gpu("Tesla T4")


def test_the_catalogue_and_the_worker_module_load_no_torch():
    code = """
import sys
import seatrial_workloads.worker
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.catalogue import WORKLOADS
device = Device("GPU-0", DeviceKind.GPU, "NVIDIA H200")
for workload in WORKLOADS.values():
    settings = workload.resolve({}, [device] * 2)
    workload.title(settings), workload.default_floor(settings, device)
    workload.typical_value(settings, device, 8), workload.work_per_step(settings, 8)
print(sorted({"torch", "transformers", "numpy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("workload", "parameters", "message"),
    [
        (MATMUL, {"dtpye": "bf16"}, "no parameter 'dtpye'; it has dtype, iteration_seconds, iterations"),
        (MATMUL, {"dtype": "int8"}, "dtype should be 'bf16', .* not 'int8'"),
        (MATMUL, {"iterations": "5"}, "iterations should be a valid integer"),
        (MATMUL, {"iterations": True}, "iterations should be a valid integer"),
        (MATMUL, {"iterations": 100_001}, "less than or equal to 100000"),
        (MATMUL, {"iteration_seconds": 0}, "iteration_seconds should be greater"),
        (MATMUL, {"warmup_seconds": float("nan")}, "warmup_seconds should be a finite number"),
        (MATMUL, {"dtype": "fp8", "k": 1000}, "multiples of 16"),
        (SOAK, {"hours": 1, "minutes": 30}, "soak: give hours or minutes, not both"),
        (SOAK, {"hours": 1, "iterations": 5, "iteration_seconds": 1}, "with hours = 1, give iterations or"),
        (SOAK, {"hours": 4, "iterations": 2}, "make iterations of 7.2e.03 s; one lasts 0.001 to 600 s"),
        (SOAK, {"minutes": 1, "iteration_seconds": 120}, "make 0.5 iterations"),
        (SOAK, {"hours": 0}, "hours should be greater"),
        (SOAK, {"hours": 169}, "less than or equal to 168"),
        (MEMORY, {"share": 95}, "share should be less than or equal to 1"),
        (MEMORY, {"buffer_mib": 64, "budget_mib": 100}, "two buffers of 64 MiB exceed budget_mib = 100"),
        (HOST_COPY, {"direction": "both"}, "direction should be 'to-device' or 'to-host'"),
        (TRAIN, {"model": "gpt\n4"}, "model should be 'bert-base'"),
        (TRAIN, {"batch_size": 0}, "batch_size should be greater"),
    ],
)
def test_a_bad_parameter_gets_one_clear_line(workload, parameters, message):
    with pytest.raises(InputError, match=message) as raised:
        workload.check(parameters)
    assert "\n" not in str(raised.value)


def test_check_adds_no_defaults_and_takes_whole_numbers_of_seconds():
    assert MATMUL.check({"warmup_seconds": 2}) == {"warmup_seconds": 2.0}


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_defaults_resolve_for_every_device_and_survive_the_journey_to_a_worker(workload):
    for device in (CPU, gpu("NVIDIA Future"), *map(gpu, GPUS)):
        devices = [device] * (2 if workload.name == "collectives" else 1)
        settings = workload.resolve({}, devices)
        assert {"iterations", "iteration_seconds", "warmup_seconds"} <= set(settings)
        assert workload.check(json.loads(json.dumps(settings))) == settings
        assert workload.resolve(settings, devices) == settings
        has_typical = device.model in GPUS and workload.name not in STORAGE  # that is the target's
        assert (workload.typical_value(settings, device, 1) is not None) == has_typical


@pytest.mark.parametrize("model", ["Tesla T4", "NVIDIA Future"])
@pytest.mark.parametrize("memory_gib", [8, 12, 16, 24, 32, 40, 48, 80])
def test_ecc_mode_does_not_change_the_settings(model, memory_gib):
    plain = gpu(model, memory_bytes=memory_gib * 2**30)
    with_ecc = replace(plain, memory_bytes=int(plain.memory_bytes * 0.93))
    assert TRAIN.resolve({}, [plain]) == TRAIN.resolve({}, [with_ecc])


@pytest.mark.parametrize(
    ("device", "title"),
    [
        (H100, "MatMul bf16 8192x8192x8192"),
        (V100, "MatMul fp16 8192x8192x8192"),
        (gpu("NVIDIA Future", compute_capability="12.0"), "MatMul bf16 8192x8192x8192"),
        (gpu("Quadro RTX 8000", compute_capability="7.5"), "MatMul fp16 8192x8192x8192"),
        (CPU, "MatMul fp32 512x512x512"),
    ],
)
def test_matmul_defaults_suit_the_device(device, title):
    assert MATMUL.title(MATMUL.resolve({}, [device])) == title


def test_size_fills_in_the_sides_that_are_not_given():
    settings = MATMUL.resolve({"size": 1000, "k": 500}, [H100])
    assert MATMUL.title(settings) == "MatMul bf16 1000x1000x500"
    assert MATMUL.work_per_step(settings, 8) == pytest.approx(0.001)


@pytest.mark.parametrize(
    ("workload", "parameters", "devices", "message"),
    [
        (MATMUL, {"dtype": "fp8"}, [A100], "fp8 needs compute capability 8.9, and .*A100.* has 8.0"),
        (MATMUL, {"dtype": "tf32"}, [V100], "tf32 needs compute capability 8.0"),
        (MATMUL, {"dtype": "tf32"}, [CPU], "tf32 needs a GPU"),
        (MATMUL, {"size": 65_536}, [T4], "needs about 25.8 GB, and Tesla T4 has 14.4 GB"),
        (MATMUL, {"size": 65_536}, [CPU], "needs about 51.5 GB"),
        (TRAIN, {"dtype": "bf16"}, [H100, T4], "Tesla T4 has 7.5"),
        (TRAIN, {"batch_size": 256}, [T4], "BERT-base at batch size 256 needs about"),
        (TRAIN, {"sequence_length": 1024}, [H100], "512 positions"),
        (TRAIN, {}, [], "at least one device"),
    ],
)
def test_what_a_device_cannot_do_is_refused(workload, parameters, devices, message):
    with pytest.raises(Unsupported, match=message):
        workload.resolve(parameters, devices)


@pytest.mark.parametrize("known", GPUS.values(), ids=GPUS)
def test_a_card_is_offered_the_types_that_it_has_a_peak_for_and_each_has_a_floor(known):
    device = gpu(known.name)
    for dtype in DTYPES:
        if known.peak_tflops(dtype) is None:
            with pytest.raises(Unsupported):
                MATMUL.resolve({"dtype": dtype}, [device])
        else:
            settings = MATMUL.resolve({"dtype": dtype}, [device])
            assert 0 < MATMUL.default_floor(settings, device) < MATMUL.typical_value(settings, device, 1)


@pytest.mark.parametrize("parameters", [{"size": 1024}, {"k": 256}, {"size": 8191}, {"size": 65_536}])
def test_the_floor_does_not_hold_for_an_inefficient_shape(parameters):
    assert MATMUL.default_floor(MATMUL.resolve(parameters, [H100]), H100) is None


def test_training_suits_the_weakest_device_of_the_job():
    alone, mixed = TRAIN.resolve({}, [H100] * 8), TRAIN.resolve({}, [H100, T4])
    assert (alone["dtype"], alone["batch_size"], TRAIN.work_per_step(alone, 8)) == ("bf16", 64, 512)
    assert (mixed["dtype"], mixed["batch_size"]) == ("fp16", 16)


def test_the_small_configuration_is_named_as_such():
    assert TRAIN.title(TRAIN.resolve({}, [CPU])) == "BERT-base (small CPU configuration)"
    assert TRAIN.title(TRAIN.resolve({}, [H100])) == "BERT-base"


def test_matmul_settings_have_only_the_keys_that_released_agents_accept():
    timing = {"iterations", "iteration_seconds", "warmup_seconds"}
    assert MATMUL.resolve({}, [H100]).keys() == {"dtype", "m", "n", "k"} | timing


@pytest.mark.parametrize(
    ("parameters", "device", "timing"),
    [
        ({}, H100, (300, 2)),
        ({}, CPU, (40, 0.2)),
        ({"minutes": 30}, H100, (900, 2)),
        ({"minutes": 1}, H100, (40, 1.5)),
        ({"hours": 4}, H100, (1000, 14.4)),
        ({"hours": 168}, CPU, (1008, 600)),
        ({"hours": 4, "iterations": 240}, H100, (240, 60)),
        ({"hours": 4, "iteration_seconds": 5}, H100, (2880, 5)),
    ],
)
def test_a_soaks_length_becomes_iterations(parameters, device, timing):
    resolved = SOAK.resolve(parameters, [device])
    assert (resolved["iterations"], resolved["iteration_seconds"]) == pytest.approx(timing)


@settings(derandomize=True, deadline=None)
@given(
    st.floats(0.01, 168 * 60),
    st.fixed_dictionaries(
        {}, optional={"iterations": st.integers(1, 100_000), "iteration_seconds": st.floats(0.001, 600)}
    ),
    st.sampled_from([CPU, H100]),
)
def test_a_soak_that_a_plan_accepts_lasts_that_long_and_a_worker_accepts_it(minutes, more, device):
    try:
        parameters = SOAK.check({"minutes": minutes} | more)
    except InputError:
        assert more
        return
    resolved = SOAK.resolve(parameters, [device])
    assert SOAK.check(resolved) == resolved
    each_s = resolved["iteration_seconds"]
    assert resolved["iterations"] * each_s == pytest.approx(60 * minutes, abs=0.51 * each_s)


def test_memory_counts_both_ways_and_has_a_floor_only_for_large_copies():
    resolved = MEMORY.resolve({}, [H100])
    assert MEMORY.work_per_step(resolved, 1) == pytest.approx(2.147, abs=0.001)
    assert MEMORY.default_floor(resolved, H100) == 1675 < MEMORY.typical_value(resolved, H100, 1)
    assert MEMORY.default_floor(MEMORY.resolve({"buffer_mib": 16}, [H100]), H100) is None


@pytest.mark.parametrize(
    ("workload", "parameters", "device", "title"),
    [
        (MEMORY, {"budget_mib": 64}, H100, "Memory, 1024 MiB copies"),
        (MEMORY, {}, CPU, "Memory, 128 MiB copies, a budget of 256 MiB of host RAM"),
        (MEMORY, {"budget_mib": 64}, CPU, "Memory, 32 MiB copies, a budget of 64 MiB of host RAM"),
        (MEMORY, {"buffer_mib": 512}, CPU, "Memory, 512 MiB copies, a budget of 1024 MiB of host RAM"),
        (HOST_COPY, {"direction": "to-host", "within_host": True}, H100, "Copy to host, 256 MiB"),
        (HOST_COPY, {}, CPU, "Copy to device, 32 MiB (between two host buffers)"),
    ],
)
def test_a_title_says_what_stands_in_on_a_cpu(workload, parameters, device, title):
    assert workload.title(workload.resolve(parameters, [device])) == title
