"""A collective's algorithm and bus bandwidth, as nccl-tests defines them.

A size is that of the largest buffer on one rank: the tensor of an all-reduce, the whole output of an
all-gather, and the whole input of a reduce-scatter or an all-to-all.
"""

ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL = COLLECTIVES = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
)

# How often all but a rank's own share crosses its link. An all-reduce scatters, and then gathers.
_CROSSINGS = {ALL_REDUCE: 2, ALL_GATHER: 1, REDUCE_SCATTER: 1, ALL_TO_ALL: 1}


def bus_gb(collective: str, size_bytes: int, ranks: int) -> float:
    """What one such collective sends over each rank's link, one way."""
    return size_bytes / 1e9 * _CROSSINGS[collective] * (ranks - 1) / ranks


def algbw_gb_s(size_bytes: int, seconds: float) -> float:
    return size_bytes / 1e9 / seconds


def busbw_gb_s(collective: str, size_bytes: int, seconds: float, ranks: int) -> float:
    """Comparable with a link's rate in one direction, whatever the number of ranks."""
    return bus_gb(collective, size_bytes, ranks) / seconds
