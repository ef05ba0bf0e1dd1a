"""Is a product of standard normal matrices right, to within rounding?

For random signs v, C·v must be near A·(B·v), and likewise from the left. That needs no second product,
so it catches a device that is wrong in the same way each time. It sees only gross errors.
"""

import math

import torch

# The relative error of an element is put at the first of these, plus k times the second.
# The first allows for partial sums that are rounded to 16 bits, and for inputs cut to TF32.
# The second takes each addition to truncate the same way; fp8 units add 32 terms at a time, in 13 bits.
_ERRORS = {
    "fp64": (2**-40, 2**-52),
    "fp32": (2**-20, 2**-23),
    "tf32": (2**-8, 2**-23),
    "fp16": (2**-9, 2**-23),
    "bf16": (2**-6, 2**-23),
    "fp8": (2**-6, 2**-18),
}
_LOWERED_ERROR = 2**-8
_MARGIN = 8  # an error follows the size of its sum, and none is this many deviations large
_BLOCK_ELEMENTS = 2**22


def element_tolerance(dtype: str, k: int, *, lowered: bool = False) -> float:
    """`lowered`, the environment may have the library compute in a shorter type."""
    fixed, each_term = _ERRORS[dtype]
    return _MARGIN * (max(fixed, _LOWERED_ERROR * lowered) + k * each_term) * math.sqrt(k)


def checksum_mismatch(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, tolerance: float) -> str | None:
    """The evidence, if c is not a times b. The tolerance is an element's."""
    generator = torch.Generator().manual_seed(0)
    for line, (left, right, product) in {"row": (a, b, c), "column": (b.t(), a.t(), c.t())}.items():
        terms = product.shape[1]
        signs = (2.0 * torch.randint(2, (terms,), generator=generator) - 1).to(c.device, torch.float64)
        expected, got = _times(left, _times(right, signs)).cpu(), _times(product, signs).cpu()
        limit = tolerance * math.sqrt(terms)  # the signs make the elements' errors add as a random walk
        wrong = ~((got - expected).abs() <= limit)  # so that NaN is wrong
        if wrong.any():
            first = int(wrong.nonzero()[0])
            return (
                f"{int(wrong.sum()):,} of {len(wrong):,} {line}s fail the checksum of the inputs; "
                f"{line} {first} sums to {got[first]:.6g}, not {expected[first]:.6g} ± {limit:.2g}"
            )
    return None


def within_rounding(one: torch.Tensor, other: torch.Tensor, tolerance: float) -> bool:
    pairs = zip(row_blocks(one), row_blocks(other), strict=True)
    return all(bool(((x.double() - y.double()).abs() <= 2 * tolerance).all()) for x, y in pairs)


def row_blocks(matrix: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Small enough to copy, however full the device is."""
    return torch.split(matrix, max(1, _BLOCK_ELEMENTS // matrix.shape[1]))


def _times(matrix: torch.Tensor, vector: torch.Tensor) -> torch.Tensor:
    # By elementwise arithmetic, which shares no kernel with the product and which no setting lowers.
    return torch.cat([(block.double() * vector).sum(1) for block in row_blocks(matrix)])
