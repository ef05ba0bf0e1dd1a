"""A plan's own config.json, which may be odd or hostile."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_workloads.catalogue import SCALING, Unsupported
from seatrial_workloads.models.custom import ARCHITECTURES
from tests.workloads.examples import CONFIGS, CPU, H100

LLAMA, SWIN = CONFIGS["llama"], CONFIGS["swin"]


@pytest.mark.parametrize("family", ARCHITECTURES)
def test_a_config_survives_the_journey_to_a_worker(family):
    settings = SCALING.resolve({"config": CONFIGS[family]}, [H100])
    assert SCALING.check(json.loads(json.dumps(settings))) == settings == SCALING.resolve(settings, [H100])
    assert SCALING.describe(settings).model.startswith(f"Custom {family} 0.")


@pytest.mark.parametrize("family", ARCHITECTURES)
def test_keys_that_could_load_or_fetch_anything_never_reach_a_worker(family):
    hostile = {
        "attn_implementation": "kernels-community/flash-attn",
        "_attn_implementation": "someone/kernel",
        "_attn_implementation_internal": "someone/kernel",
        "experts_implementation": "someone/kernel",
        "use_kernels": True,
        "trust_remote_code": True,
        "_name_or_path": "../../secret",
        "name_or_path": "someone/model",
        "architectures": ["os.system"],
        "custom_pipelines": {"x": {"impl": "evil.Pipeline"}},
        "backbone": "someone/model",
        "use_timm_backbone": True,
        "configuration_files": ["config.4.0.0.json"],
        "gguf_file": "weights.gguf",
        "initializer_range": 1e30,  # the loss would not be finite, and a healthy card would be blamed
        "__class__": "x",
    }
    assert SCALING.check({"config": CONFIGS[family] | hostile}) == SCALING.check({"config": CONFIGS[family]})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (LLAMA | {"auto_map": {"AutoModel": "someone/model--code.Model"}}, "remote code is never run"),
        (LLAMA | {"quantization_config": {"quant_method": "gptq"}}, "quantised"),
        (LLAMA | {"model_type": "mixtral"}, "model_type should be one of bert, gpt2, .* not 'mixtral'"),
        (LLAMA | {"model_type": "llama.\nx"}, "model_type should be"),
        (LLAMA | {"model_type": ["llama"]}, "model_type should be"),
        ({}, "model_type should be .* not None"),
        ({"model_type": "llama"}, "config lacks vocab_size"),
        (LLAMA | {"hidden_act": "someone/kernel"}, "hidden_act should be 'gelu'"),
        (LLAMA | {"num_hidden_layers": 10**9}, "num_hidden_layers should be less than or equal to 256"),
        (LLAMA | {"num_attention_heads": 0}, "num_attention_heads should be greater"),
        (LLAMA | {"hidden_size": "64"}, "hidden_size should be a valid integer, not '64'"),
        (LLAMA | {"hidden_size": True}, "hidden_size should be a valid integer"),
        (LLAMA | {"attention_dropout": float("nan")}, "attention_dropout should be a finite number"),
        (LLAMA | {"num_key_value_heads": 3}, r"\(4\) should be a multiple of num_key_value_heads \(3\)"),
        (LLAMA | {"head_dim": 7}, "size of a head"),
        (CONFIGS["bert"] | {"is_decoder": True}, "is_decoder should be False"),
        (SWIN | {"depths": [1]}, "of one length"),
        (SWIN | {"depths": [1] * 1000}, "depths"),
        (SWIN | {"window_size": 7}, r"image_size \(32\) should be a multiple"),
        ("config.json", "config should be a valid dictionary"),
    ],
)
def test_a_bad_config_gets_one_clear_line(config, message):
    with pytest.raises(InputError, match=message) as raised:
        SCALING.check({"config": config})
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": "custom"}, "needs a config"),
        ({"model": "llama-7b", "config": LLAMA}, "not both"),
        ({"size": "small", "config": LLAMA}, "no small size"),
        ({"parallelism": "ddp", "shard_size": 8}, "shard_size needs parallelism 'fsdp'"),
    ],
)
def test_parameters_that_contradict_each_other_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        SCALING.check(parameters)


def test_a_config_too_large_for_the_device_is_refused_with_the_numbers():
    vast = LLAMA | {"hidden_size": 262_144, "intermediate_size": 262_144, "num_hidden_layers": 256}
    with pytest.raises(Unsupported, match=r"Custom llama \d+\.\d\dB at batch size 1 needs about \d+\.\d GB"):
        SCALING.resolve({"config": vast}, [CPU])


def test_a_sequence_longer_than_a_sliding_window_is_refused():
    assert SCALING.resolve({"config": CONFIGS["mistral"]}, [H100])["sequence_length"] == 32
    with pytest.raises(Unsupported, match="32 positions, too few for 33 tokens"):
        SCALING.resolve({"config": CONFIGS["mistral"], "sequence_length": 33}, [H100])


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 300) | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@given(st.sampled_from(sorted(CONFIGS)), st.data())
def test_any_value_for_any_key_is_planned_or_refused(family, data):
    key = data.draw(st.sampled_from([*ARCHITECTURES[family].model_fields, "id2label"]))
    try:
        (plan,) = SCALING.plan_counts(
            {"config": CONFIGS[family] | {key: data.draw(ANY_JSON)}}, H100, 8, [8]
        ).values()
    except InputError as error:
        plan = error
    if isinstance(plan, Exception):
        assert len(str(plan).splitlines()) == 1
    else:
        assert SCALING.describe(plan).model_flops_per_sample > 0
