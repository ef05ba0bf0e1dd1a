"""What the catalogue states of each model without torch, against the real modules."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from seatrial_workloads.catalogue import SCALING
from seatrial_workloads.models import architecture_of
from seatrial_workloads.sharding import allocate_weights, build_without_weights
from seatrial_workloads.training import wrap_blocks
from tests.workloads.examples import CONFIGS, CPU, EVERY_ARCHITECTURE, H100

PUBLISHED_PARAMETERS = {
    "bert-base": 109_514_298,
    "llama-7b": 6_738_415_616,
    "swin-t": 28_288_354,
    "swin": 87_768_224,
    "stable-diffusion": 859_520_964,
    "resnet-50": 25_557_032,
}


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def on_meta(settings):
    """The module, and the FLOPs of one sample's forward and backward pass."""
    architecture = architecture_of(settings)
    with torch.device("meta"):
        module = architecture.build().train()
    wrap_blocks(architecture.blocks(module), settings)
    with FlopCounterMode(display=False) as counter:
        architecture.loss(module, 1, settings.get("sequence_length", 0), "meta").backward()
    return module, counter.get_total_flops()


@pytest.mark.parametrize("model", PUBLISHED_PARAMETERS)
def test_a_full_size_model_has_the_published_parameters_and_the_flops_behind_mfu(model):
    settings = SCALING.resolve({"model": model}, [H100] * 8)
    module, flops = on_meta(settings)
    facts = SCALING.describe(settings)
    assert count(module) == facts.parameters == PUBLISHED_PARAMETERS[model]
    assert facts.model_flops_per_sample == facts.hardware_flops_per_sample == pytest.approx(flops, rel=0.02)


@pytest.mark.parametrize("parameters", EVERY_ARCHITECTURE.values(), ids=EVERY_ARCHITECTURE)
def test_every_architecture_has_the_blocks_and_the_flops_behind_hfu_that_we_state(parameters):
    settings = SCALING.resolve(parameters | {"activation_checkpointing": True}, [CPU])
    architecture, facts = architecture_of(settings), SCALING.describe(settings)
    module, flops = on_meta(settings)
    assert count(module) == facts.parameters
    stated = [block.parameters for block in architecture.costs(0).blocks]
    assert sorted(map(count, architecture.blocks(module))) == sorted(stated)
    # The first layer needs no gradient for its input, which shows in a model this shallow.
    assert facts.hardware_flops_per_sample == pytest.approx(flops, rel=0.07)
    assert 1.15 < facts.hardware_flops_per_sample / facts.model_flops_per_sample < 4 / 3


@pytest.mark.parametrize("parameters", EVERY_ARCHITECTURE.values(), ids=EVERY_ARCHITECTURE)
def test_the_memory_estimate_covers_what_is_kept_for_the_backward_pass(parameters):
    settings = SCALING.resolve(parameters, [CPU])
    architecture, length = architecture_of(settings), settings.get("sequence_length", 0)
    module = architecture.build().train()
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = architecture.loss(module, 4, length, "cpu")
    assert loss.isfinite()
    for weight in module.parameters():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    total = architecture.costs(length).total
    assert 0.9 < 4 * 4 * (total.fp32_values + total.narrow_values) / sum(kept.values()) < 2


@pytest.mark.parametrize("parameters", EVERY_ARCHITECTURE.values(), ids=EVERY_ARCHITECTURE)
def test_a_model_built_block_by_block_is_drawn_like_one_built_whole(parameters):
    architecture = architecture_of(SCALING.resolve(parameters, [CPU]))
    torch.manual_seed(0)
    whole, module = architecture.build(), build_without_weights(architecture, torch.device("cpu"))
    assert all(weight.is_meta for weight in module.parameters())
    real = 0
    for unit in allocate_weights(module, architecture, torch.device("cpu")):
        real = count(module) if unit is module else real + count(unit)
        assert sum(weight.numel() for weight in module.parameters() if not weight.is_meta) == real
    assert count(module) == count(whole)
    assert all(map(torch.equal, module.buffers(), whole.buffers()))
    for (name, ours), theirs in zip(module.named_parameters(), whole.parameters(), strict=True):
        spread = 0.15 if ours.numel() > 500 else 0.9
        assert ours.square().mean().sqrt().item() == pytest.approx(
            theirs.square().mean().sqrt().item(), rel=spread
        ), name


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "gpt2"])
def test_a_config_gives_the_model_that_transformers_makes_of_it(family):
    from transformers import AutoConfig, AutoModelForCausalLM

    keys = {key: value for key, value in CONFIGS[family].items() if key != "rope_scaling"}
    architecture = architecture_of(SCALING.resolve({"config": keys}, [CPU]))
    ours = architecture.build().eval()
    theirs = AutoModelForCausalLM.from_config(AutoConfig.for_model(**keys), dtype=torch.float32).eval()
    theirs.load_state_dict(ours.state_dict())
    tokens = torch.randint(300, (2, 32))
    assert torch.allclose(ours(tokens).logits, theirs(tokens).logits, atol=1e-5)
