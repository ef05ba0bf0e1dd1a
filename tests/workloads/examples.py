"""Devices, and configs shaped like those on the Hugging Face hub, at small sizes."""

from seatrial_analysis.inventory import Device, DeviceKind

CPU = Device("cpu-0", DeviceKind.CPU, "EPYC", memory_bytes=8 * 2**30, cores=(0,))
H100 = Device("GPU-0", DeviceKind.GPU, "NVIDIA H100 80GB HBM3")

REFERENCE_MODELS = ["bert-base", "llama-7b", "swin", "stable-diffusion", "resnet-50"]

_SIZES = {"vocab_size": 300, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
_DECODER = _SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "torch_dtype": "bfloat16"}
_LABELS = {"id2label": {str(number): f"thing {number}" for number in range(7)}, "image_size": 32}
CONFIGS = {
    "llama": _DECODER
    | {
        "architectures": ["LlamaForCausalLM"],
        "attention_bias": True,
        "mlp_bias": True,
        "head_dim": 32,
        "eos_token_id": [128001, 128008],
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0},
    },
    "mistral": _DECODER | {"sliding_window": 32, "head_dim": None, "attention_bias": True},
    "qwen2": _DECODER | {"tie_word_embeddings": True, "sliding_window": None, "attention_dropout": 0},
    "qwen3": _DECODER | {"attention_bias": True, "mlp_bias": True},
    "gpt2": {"vocab_size": 300, "n_embd": 64, "n_layer": 2, "n_head": 4, "n_ctx": 1024},
    "bert": _SIZES | {"num_attention_heads": 4, "type_vocab_size": 1, "max_position_embeddings": 64},
    "swin": _LABELS
    | {"embed_dim": 24, "depths": [1, 2], "num_heads": [2, 3], "window_size": 2, "qkv_bias": False},
    "resnet": _LABELS | {"hidden_sizes": [64, 96], "depths": [1, 2], "layer_type": "basic"},
}
CONFIGS = {family: config | {"model_type": family} for family, config in CONFIGS.items()}

EVERY_ARCHITECTURE = {model: {"model": model} for model in REFERENCE_MODELS} | {
    f"{family} config": {"config": config} for family, config in CONFIGS.items()
}
