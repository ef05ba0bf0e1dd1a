"""Medians and deviations of large arrays with gaps (NaN), a cache-sized block at a time.

numpy's nanmedian is slow and copies the whole array. Its sort is vectorised, and puts NaN last.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Counts = NDArray[np.intp]

_BLOCK_VALUES = 1 << 18
_MIN_BLOCK_ROWS = 16  # of a transposed array, this reads whole cache lines
# Both hold for a normal distribution.
MAD_TO_DEVIATION = 1.4826
MEDIAN_ERROR = 1.2533  # a median's standard error, in those of a mean


def row_blocks(values: Floats) -> Iterator[slice]:
    rows, columns = values.shape
    step = max(_MIN_BLOCK_ROWS, _BLOCK_VALUES // max(columns, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


def row_medians(values: Floats) -> tuple[Floats, Counts]:
    """Each row's median (NaN for an empty row) and its number of values."""
    medians = np.full(len(values), np.nan)
    counts = np.zeros(len(values), dtype=np.intp)
    if values.size:
        for rows in row_blocks(values):
            medians[rows], counts[rows] = _sort_for_medians(np.array(values[rows], order="C"))
    return medians, counts


def column_statistics(values: Floats) -> tuple[Floats, Floats, Counts]:
    """Each column's median, population standard deviation and number of values."""
    columns = values.T
    medians = np.full(len(columns), np.nan)
    deviations = np.full(len(columns), np.nan)
    counts = np.zeros(len(columns), dtype=np.intp)
    if not values.size:
        return medians, deviations, counts
    for rows in row_blocks(columns):
        # Copying the strip first keeps the transposition in the cache.
        block = np.array(np.ascontiguousarray(values[:, rows]).T, order="C")
        medians[rows], counts[rows] = _sort_for_medians(block)
        # Offsets from the median are small, so the one-pass variance loses no precision.
        offsets = block - medians[rows, None]
        if counts[rows].min() < block.shape[1]:
            offsets[np.isnan(offsets)] = 0
        sizes = np.maximum(counts[rows], 1)
        variances = np.einsum("ij,ij->i", offsets, offsets) / sizes - (offsets.sum(axis=1) / sizes) ** 2
        deviations[rows] = np.where(counts[rows] > 0, np.sqrt(np.maximum(variances, 0)), np.nan)
    return medians, deviations, counts


def robust_deviations(values: Floats) -> Floats:
    """Each row's standard deviation, as its median absolute deviation estimates it."""
    centres, _ = row_medians(values)
    return MAD_TO_DEVIATION * row_medians(np.abs(values - centres[:, None]))[0]


def median(values: Floats) -> float:
    """The median of one row; NaN when it is empty."""
    return float(row_medians(values[None, :])[0][0])


def _sort_for_medians(block: Floats) -> tuple[Floats, Counts]:
    block.sort(axis=1)
    counts = np.full(len(block), block.shape[1], dtype=np.intp)
    if np.isnan(block[:, -1]).any():
        counts -= np.count_nonzero(np.isnan(block), axis=1)
    rows = np.arange(len(block))
    lower = block[rows, (counts - 1) // 2].astype(np.float64)
    upper = block[rows, counts // 2].astype(np.float64)
    return lower / 2 + upper / 2, counts
