"""The names under which workers report what they found, in an outcome's `details` and `figures`."""

# With `Ending.DEVICE_ERROR`, the `Kind` of wrong result. A collector that predates it sees a faulty card.
DEFECT = "defect"
IN_TRANSIT = "in_transit"  # beside it: the data also passed the host's memory and PCIe tree

# Of matrix products. Cards may vote on their answers only where the basis is the same.
ANSWER = "answer"  # a digest of every bit of the product; absent where the product does not repeat
ANSWER_BASIS = "answer_basis"  # the inputs, the libraries, and all else that decides the summation order
CHECKED_SHARE = "checked_share"  # of the products, compared bit for bit

# Of the memory test.
FREE_BYTES, TESTED_BYTES, PATTERN_PASSES = "free_bytes", "tested_bytes", "pattern_passes"

# Of host copies: the NUMA node that they ran on, where the card has one.
NUMA_NODE = "numa_node"

# Between two nodes: the bus bandwidth of this rank and its opposite number, with the other rails idle.
RAIL_GB_S = "rail_gb_s"


def copy_gb_s(target_rank: int) -> str:
    """Inside a node: the rate from this rank to that one."""
    return f"copy_gb_s/{target_rank}"


def sweep_seconds(collective: str, size_bytes: int) -> str:
    """From rank 0 alone: the time of one such collective. The size is as nccl-tests counts it."""
    return f"sweep_seconds/{collective}/{size_bytes}"
