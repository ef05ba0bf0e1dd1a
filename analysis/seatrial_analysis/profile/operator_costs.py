"""An operator's FLOPs, and the least bytes that it can move, from its inputs as the profiler records them.

FLOPs are those of matrix products, two for a multiply and add. Attention recorded as causal counts half.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

# By C++'s names, as operators have them, and by torch's own, as collectives do.
_ELEMENT_BYTES = {
    name: size
    for size, names in {
        1: "bool,char,byte,signed char,unsigned char,qint8,quint8",
        2: "half,bfloat16,short,short int,short unsigned int,uint16",
        4: "float,int,unsigned int,uint32,complexhalf",
        8: "double,long,long int,long long,__int64,unsigned long,long unsigned int,uint64,"
        "complexfloat,complex<float>",
        16: "complexdouble,complex<double>",
    }.items()
    for name in names.split(",")
}
_DTYPES = {"double": "fp64", "float": "fp32", "half": "fp16", "bfloat16": "bf16"}


def _plain(element: str) -> str:
    return element.lower().rpartition("::")[2]


def element_bytes(element: str) -> int | None:
    return 1 if _plain(element).startswith("float8") else _ELEMENT_BYTES.get(_plain(element))


@dataclass(frozen=True, slots=True)
class Input:
    shape: tuple[int, ...]
    element: str  # such as float or c10::BFloat16; for what is no tensor, such as Scalar
    value: str = ""  # of what is no tensor, such as [1, 1]

    @property
    def size_bytes(self) -> int | None:
        each_bytes = element_bytes(self.element)
        return None if each_bytes is None else prod(self.shape) * each_bytes


@dataclass(frozen=True, slots=True)
class Cost:
    dtype: str | None = None
    flops: float | None = None
    moved_bytes: float | None = None


# A formula gives the FLOPs, the bytes that are written, and the input whose type sets the speed.
_Work = tuple[int | None, int, Input]
_Formula = Callable[[Sequence[Input]], _Work]


def cost_of(name: str, inputs: Sequence[Input]) -> Cost:
    """Of one call. It is empty for an operator that has no formula, or inputs that do not fit it."""
    if name not in _FORMULAS:
        return Cost()
    try:
        flops, written_bytes, operand = _FORMULAS[name](inputs)
    except (ValueError, IndexError, ZeroDivisionError):
        return Cost()
    if operand.size_bytes is None:
        return Cost()
    dtype = "fp8" if _plain(operand.element).startswith("float8") else _DTYPES.get(_plain(operand.element))
    moved_bytes = written_bytes + sum(each.size_bytes or 0 for each in inputs)
    return Cost(dtype, None if flops is None else float(flops), float(moved_bytes))


def _like(tensor: Input, elements: int) -> int:
    return elements * (element_bytes(tensor.element) or 0)


def _product(inputs: Sequence[Input], first: int = 0) -> _Work:
    left, right = inputs[first], inputs[first + 1]
    *batch, rows, inner = left.shape
    if right.shape[:-1] != (*batch, inner):
        raise ValueError
    results = prod(batch) * rows * right.shape[-1]
    # With out=, the result is among the inputs already.
    has_out = any(each.shape == (*batch, rows, right.shape[-1]) for each in inputs[first + 2 :])
    return 2 * results * inner, 0 if has_out else _like(left, results), left


def _numbers(argument: Input, count: int) -> list[int]:
    numbers = [int(number) for number in re.findall(r"\d{1,9}", argument.value)]
    return numbers * count if len(numbers) == 1 else numbers


def _convolution(inputs: Sequence[Input]) -> _Work:
    image, weight = inputs[:2]
    batch, _, *sizes = image.shape
    stride, padding, dilation, extra = (_numbers(inputs[at], len(sizes)) for at in (3, 4, 5, 7))
    reach = [gap * (size - 1) + 1 for gap, size in zip(dilation, weight.shape[2:], strict=True)]
    axes = list(zip(sizes, stride, padding, reach, extra, strict=True))
    if inputs[6].value == "True":  # transposed
        places, channels = prod(sizes), weight.shape[1] * _numbers(inputs[8], 1)[0]
        results = prod((size - 1) * step - 2 * pad + span + more for size, step, pad, span, more in axes)
    else:
        places = results = prod((size + 2 * pad - span) // step + 1 for size, step, pad, span, _ in axes)
        channels = weight.shape[0]
    if results < 0:
        raise ValueError
    return 2 * batch * places * prod(weight.shape), _like(image, batch * channels * results), image


def _convolution_backward(inputs: Sequence[Input]) -> _Work:
    gradient, image, weight = inputs[:3]
    wants_image, wants_weight, _ = (word == "True" for word in re.findall("True|False", inputs[10].value))
    batch, _, *places = (image if inputs[7].value == "True" else gradient).shape
    flops = 2 * batch * prod(places) * prod(weight.shape) * (wants_image + wants_weight)
    return flops, _like(image, wants_image * prod(image.shape) + wants_weight * prod(weight.shape)), image


def _attention(inputs: Sequence[Input], *, backward: bool, keys_axis: int, causal_at: int) -> _Work:
    query, key, value = inputs[backward : backward + 3]
    # Packed sequences, in three axes or in a batch of one, have lengths that are not recorded.
    batch, one, other, width = query.shape
    has_offsets = any(len(each.shape) == 1 and each.element == "int" for each in inputs)
    if keys_axis == 1 and batch == 1 and has_offsets:
        raise ValueError
    queries, value_width = batch * one * other, value.shape[3]
    scores = queries * key.shape[keys_axis]
    if causal_at < len(inputs) and inputs[causal_at].value in ("True", "1", "2"):
        scores //= 2  # the kernels skip the masked half
    if backward:  # it works out the scores again
        written = sum(prod(each.shape) for each in (query, key, value))
        return 2 * scores * (3 * width + 2 * value_width), _like(query, written), query
    return 2 * scores * (width + value_width), _like(query, queries * value_width), query


def _streaming(inputs: Sequence[Input], *, writes: bool) -> _Work:
    largest = max(inputs, key=lambda each: each.size_bytes or -1)
    return None, (largest.size_bytes or 0) * writes, largest


def _pointwise(inputs: Sequence[Input], *, operands: int) -> _Work:
    has_out = len(inputs) > operands and inputs[-1].size_bytes is not None
    return _streaming(inputs, writes=not has_out)


def _aten(names: str, formula: _Formula, endings: Sequence[str] = ("",)) -> dict[str, _Formula]:
    return {f"aten::{name}{ending}": formula for name in names.split() for ending in endings}


_ALSO_IN_PLACE = ("", "_")
_UNARY = "sqrt rsqrt exp log neg abs tanh sigmoid relu gelu silu"
# The axis of the keys, and where is_causal (or custom_mask_type) stands, forward and backward.
_ATTENTIONS = {
    "_scaled_dot_product_flash_attention": (2, 4, 11),
    "_scaled_dot_product_flash_attention_for_cpu": (2, 4, 7),
    "_scaled_dot_product_efficient_attention": (2, 6, 11),
    "_scaled_dot_product_cudnn_attention": (2, 6, 14),
    "_flash_attention_forward": (1, 8, 11),
    "_efficient_attention_forward": (1, 9, 14),
}
# Others, such as a view or a look-up, touch less than their inputs, so shapes do not give their bytes.
_FORMULAS: dict[str, _Formula] = {
    **_aten("mm bmm _scaled_mm _scaled_mm_v2", _product),
    **_aten("addmm addmm_ _addmm_activation baddbmm baddbmm_", partial(_product, first=1)),
    **_aten("convolution _convolution", _convolution),
    **_aten("convolution_backward", _convolution_backward),
    **{
        f"aten::{name}": partial(_attention, backward=False, keys_axis=axis, causal_at=at)
        for name, (axis, at, _) in _ATTENTIONS.items()
    },
    **{
        f"aten::{name.removesuffix('_forward')}_backward": partial(
            _attention, backward=True, keys_axis=axis, causal_at=at
        )
        for name, (axis, _, at) in _ATTENTIONS.items()
    },
    **_aten(_UNARY, partial(_pointwise, operands=1), _ALSO_IN_PLACE),
    **_aten("add sub mul div pow clamp_min", partial(_pointwise, operands=2), _ALSO_IN_PLACE),
    **_aten("addcmul addcdiv lerp clamp masked_fill", partial(_pointwise, operands=3), _ALSO_IN_PLACE),
    **_aten("threshold gelu silu tanh sigmoid", partial(_pointwise, operands=2), ["_backward"]),
    **_aten("_softmax _log_softmax", partial(_streaming, writes=True), ["", "_backward_data"]),
    **_aten(
        "native_dropout native_layer_norm native_group_norm native_batch_norm cudnn_batch_norm "
        "_fused_rms_norm",
        partial(_streaming, writes=True),
        ["", "_backward"],
    ),
    **_aten(
        "copy_ fill_ zero_ sum mean amax amin linalg_vector_norm max_pool2d_with_indices avg_pool2d",
        partial(_streaming, writes=False),
    ),
}
COSTED = frozenset(_FORMULAS)
NEEDS_VALUES = frozenset(name for name in COSTED if "convolution" in name or "attention" in name)
