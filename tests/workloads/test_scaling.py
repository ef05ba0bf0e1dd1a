import json
import math
from dataclasses import replace

import pytest

from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import GPUS
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.catalogue import SCALING, Unsupported
from seatrial_workloads.models import MODELS
from tests.workloads.examples import CPU, H100

COUNTS = [8, 16, 32, 64, 128, 256, 512]
LLAMA = {"model": "llama-7b"}
LLAMA_70B = {
    "model_type": "llama",
    "vocab_size": 32_000,
    "hidden_size": 8192,
    "intermediate_size": 28_672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}


def shard_sizes(plans):
    return [None if isinstance(plan, Unsupported) else plan["shard_size"] for plan in plans.values()]


@pytest.mark.parametrize("model", MODELS)
def test_on_every_card_all_counts_that_fit_share_a_configuration_that_fits(model):
    for gpu in GPUS.values():
        plans = SCALING.plan_counts({"model": model}, replace(H100, model=gpu.name), 8, COUNTS)
        assert list(plans) == COUNTS
        fitting = [plan for plan in plans.values() if not isinstance(plan, Unsupported)]
        assert fitting or (model, gpu.memory_gb) == ("stable-diffusion", 16)
        facts = [SCALING.describe(plan) for plan in fitting]
        assert len({(each.model, each.configuration, each.batch_size) for each in facts}) <= 1
        assert all(each.estimated_memory_bytes < 0.9e9 * gpu.memory_gb for each in facts)
        assert all(gpu.peak_tflops(each.peak_dtype) for each in facts)
        assert all(SCALING.check(json.loads(json.dumps(plan))) == plan for plan in fitting)


def test_llama_is_sharded_within_a_node_and_replicated_across_nodes():
    plans = SCALING.plan_counts(LLAMA, H100, 8, COUNTS)
    assert shard_sizes(plans) == [8] * 7
    facts = SCALING.describe(plans[512])
    assert (facts.model, facts.configuration) == ("LLaMA-7B", "bf16, batch 2, sequence 2048, FSDP")
    assert (SCALING.scope, facts.tokens_per_sample, SCALING.work_per_step(plans[512], 512)) == (
        Scope.CLUSTER,
        2048,
        1024,
    )
    palm = 2048 * (6 * facts.parameters + 12 * 32 * 32 * 128 * 2048)
    assert facts.model_flops_per_sample == pytest.approx(palm, rel=0.02)
    assert 0.4 < SCALING.typical_value(plans[512], H100, 512) * palm / (512 * 989e12) < 0.5


def test_a_model_too_large_for_a_node_is_sharded_over_more():
    plans = SCALING.plan_counts({"config": LLAMA_70B}, H100, 8, [8, 16, 32, 48, 64, 512])
    assert shard_sizes(plans) == [None, None, 32, 48, 32, 32]
    assert SCALING.describe(plans[32]).model == "Custom llama 68.98B"
    assert plans[32]["activation_checkpointing"]  # no count fits without


def test_a_count_that_cannot_fit_is_refused_with_the_numbers():
    plans = SCALING.plan_counts(LLAMA, H100, 4, [1, 2, 4])
    assert shard_sizes(plans) == [None, None, 4]
    assert str(plans[2]) == (
        "LLaMA-7B at batch size 1, on each of 2 shards, needs about 75.3 GB, "
        "and NVIDIA H100 80GB HBM3 has 72.0 GB to use"
    )


def test_what_a_plan_sets_is_kept():
    assert shard_sizes(SCALING.plan_counts(LLAMA | {"shard_size": 16}, H100, 8, [8, 16, 32])) == [
        None,
        16,
        16,
    ]
    assert shard_sizes(SCALING.plan_counts(LLAMA | {"batch_size": 4}, H100, 8, [8, 64])) == [None, 64]
    assert "needs about" in str(SCALING.plan_counts(LLAMA | {"parallelism": "ddp"}, H100, 8, [8])[8])
    lean = {"activation_checkpointing": True, "compile": True, "iterations": 7}
    settings = SCALING.plan_counts(LLAMA | lean, H100, 8, [8])[8]
    assert SCALING.describe(settings).configuration.endswith(
        "batch 8, sequence 2048, FSDP, checkpointing, compiled"
    )
    assert settings["iterations"] == 7


def test_a_type_that_the_card_lacks_rules_out_every_count_and_a_mistake_is_an_error():
    plans = SCALING.plan_counts({"dtype": "bf16"}, replace(H100, model="Tesla T4"), 8, [8, 16])
    assert ["compute capability" in str(plan) for plan in plans.values()] == [True, True]
    with pytest.raises(InputError, match="scaling: model should be"):
        SCALING.plan_counts({"model": "gpt-5"}, H100, 8, [8])


def test_cpu_tasks_are_small_and_short_and_images_have_no_sequence():
    settings = SCALING.plan_counts({"model": "swin", "sequence_length": 64}, CPU, 1, [2])[2]
    facts = SCALING.describe(settings)
    assert (facts.model, facts.configuration) == ("Swin-B (small CPU configuration)", "fp32, batch 8, DDP")
    assert facts.tokens_per_sample is None
    assert math.isclose(settings["iterations"] * settings["iteration_seconds"], 3)
