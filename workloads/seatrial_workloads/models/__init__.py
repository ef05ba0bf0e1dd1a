"""The models that can be trained, one a file. They load without torch."""

from seatrial_workloads.models.bert import BERT_BASE
from seatrial_workloads.models.custom import read_config
from seatrial_workloads.models.llama import LLAMA_7B
from seatrial_workloads.models.model import Architecture, Model
from seatrial_workloads.models.resnet import RESNET_50
from seatrial_workloads.models.stable_diffusion import STABLE_DIFFUSION
from seatrial_workloads.models.swin import SWIN_B, SWIN_T
from seatrial_workloads.workload import Settings

CUSTOM = "custom"  # the name of a model that a plan's `config` describes

MODELS: dict[str, Model] = {
    "bert-base": BERT_BASE,
    "llama-7b": LLAMA_7B,
    "swin": SWIN_B,
    "swin-b": SWIN_B,
    "swin-t": SWIN_T,
    "stable-diffusion": STABLE_DIFFUSION,
    "resnet-50": RESNET_50,
}


def model_of(settings: Settings) -> Model:
    if settings["model"] != CUSTOM:
        return MODELS[settings["model"]]
    architecture = read_config(settings["config"])
    count = architecture.parameter_count
    size = f"{count / 1e9:.2f}B" if count >= 1e9 else f"{count / 1e6:.4g}M"
    return Model(f"Custom {architecture.model_type} {size}", architecture, architecture)


def architecture_of(settings: Settings) -> Architecture:
    model = model_of(settings)
    return model.small if settings["size"] == "small" else model.full
