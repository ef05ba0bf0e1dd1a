"""A card's peaks, and which of them limits each operator."""

import re
from collections import Counter
from dataclasses import dataclass

from seatrial_analysis.gpus import GpuModel, find_gpu
from seatrial_analysis.profile.facts import usages
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.steps import Operator

ARITHMETIC, MEMORY = "compute", "memory"

# For operators and kernels whose shapes were not recorded. The first to match decides.
_NAMES = (
    (
        ARITHMETIC,
        r"gemm|matmul|(\b|_|add|b)mm\b|linear|conv(?!ert)|cutlass|xmma|nvjet|[wd]grad|fprop|winograd",
    ),
    (ARITHMETIC, r"flash|fmha|attention"),
    (
        MEMORY,
        r"elementwise|norm|bn_[fb]w|softmax|reduce|copy|memcpy|memset|fill|embedding|lookup|index|gather|scatter",
    ),
    (
        MEMORY,
        r"dropout|[gr]elu|silu|pool|permute|quantiz|adam|sgd|foreach|multi_tensor|transpose|nchwtonhwc|nhwctonchw",
    ),
    (MEMORY, r"triton_(poi|red|per)|aten::(add|sub|mul|div|sum|mean|cat|where|sigmoid|tanh|threshold)"),
)
_PATTERNS = tuple((limit, re.compile(pattern, re.IGNORECASE)) for limit, pattern in _NAMES)


@dataclass(frozen=True, slots=True)
class Roof:
    card: GpuModel
    dtype: str | None  # that most of the arithmetic is in
    why: str  # that type was taken

    @property
    def peak_b_s(self) -> float:
        return self.card.memory_bandwidth_gb_s * 1e9

    def peak_flop_s(self, dtype: str | None = None) -> float | None:
        """Of the job's type, unless an operator has its own."""
        own = self.dtype if dtype is None or (dtype == "fp32" and self.dtype == "tf32") else dtype
        tflops = self.card.peak_tflops(own) if own else None
        return tflops * 1e12 if tflops else None


def card_name(inputs: Inputs) -> str | None:
    """A trace's card is not taken from telemetry when the job ran on CPUs."""
    if inputs.questions.gpu_model or (inputs.steps and not inputs.steps.on_gpu):
        return inputs.questions.gpu_model
    names = [inputs.steps.device_model if inputs.steps else None, *(u.gpu_model for _, u in usages(inputs))]
    return next(filter(None, names), None)


def find_roof(inputs: Inputs) -> Roof | None:
    card = find_gpu(card_name(inputs) or "")
    if card is None:
        return None
    if inputs.questions.dtype:
        return Roof(card, inputs.questions.dtype, "as stated")
    counted = [op for op in inputs.steps.operators if op.flops and op.dtype] if inputs.steps else []
    flops: Counter[str | None] = Counter()
    for op in counted:
        flops[op.dtype] += round(op.flops or 0)
    if not flops:
        return Roof(card, "bf16" if card.peak_tflops("bf16") else "fp16", "assumed, as the inputs name none")
    dtype = flops.most_common(1)[0][0]
    if dtype == "fp32" and card.peak_tflops("tf32"):
        plain_flop_s = (card.peak_tflops("fp32") or 0) * 1e12
        if any(op.dtype == dtype and (op.flops or 0) > op.seconds * plain_flop_s for op in counted):
            return Roof(card, "tf32", "since fp32 operators ran faster than the fp32 peak")
    return Roof(card, dtype, "the type of most of the FLOPs")


def limit_of(operator: Operator, roof: Roof | None) -> str | None:
    """By its place on the roofline, or else by its name. None where neither tells."""
    peak_flop_s = roof.peak_flop_s(operator.dtype) if roof else None
    if roof and peak_flop_s and operator.flops is not None and operator.moved_bytes:
        return MEMORY if operator.flops / peak_flop_s < operator.moved_bytes / roof.peak_b_s else ARITHMETIC
    return next((limit for limit, pattern in _PATTERNS if pattern.search(operator.name)), None)


def memory_bound_share(inputs: Inputs) -> tuple[float | None, str]:
    """Of the operators' time, with how it was found. None where most of that time cannot be placed."""
    if inputs.steps and inputs.steps.on_gpu:
        roof = find_roof(inputs)
        seconds = {ARITHMETIC: 0.0, MEMORY: 0.0, None: 0.0}
        for operator in inputs.steps.operators:
            seconds[limit_of(operator, roof)] += operator.seconds
        total_s = max(sum(seconds.values()), inputs.steps.budget.compute_s)
        if (placed_s := seconds[ARITHMETIC] + seconds[MEMORY]) > total_s / 2:
            return seconds[MEMORY] / total_s, (
                "An operator is bound wholly by arithmetic or by memory: by the roofline where its "
                f"shapes are known, else by its name. That places {placed_s / total_s:.0%} of device time; "
                "the rest counts as arithmetic."
            )
    return None, "Compute includes its memory traffic, which these inputs cannot tell apart."
