"""An operator's recorded inputs."""

import json
from typing import Any

from seatrial_analysis.profile.operator_costs import Input
from seatrial_formats.readers.kineto.events import Signature


def inputs_of(signature: Signature) -> list[Input]:
    """Empty where they were not recorded, or not understood."""
    dims, types, values = (_listed(text) for text in (signature.dims, signature.types, signature.values))
    if len(dims) != len(types):
        return []
    values = values if len(values) == len(dims) else [""] * len(dims)
    return [
        Input(tuple(shape), str(kind), str(value)) if _is_shape(shape) else Input((), "TensorList")
        for shape, kind, value in zip(dims, types, values, strict=True)
    ]


def _is_shape(value: Any) -> bool:
    if not isinstance(value, list) or len(value) > 12:
        return False
    return all(isinstance(size, int) and 0 <= size < 1 << 40 for size in value)


def _listed(text: bytes) -> list[Any]:
    try:
        value = json.loads(text or b"[]")
    except (ValueError, RecursionError):
        return []
    return value if isinstance(value, list) else []
