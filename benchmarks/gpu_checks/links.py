"""Collectives and copies over NCCL."""

from gpu_checks.bench import require
from seatrial_analysis import readings
from seatrial_workloads.catalogue import Unsupported


def check_lone_collectives(bench):
    _, _, (finished,) = bench.run("collectives", {"warmup_seconds": 0.3})
    points = [name for name in finished.figures if name.startswith("sweep_seconds/")]
    require(points, "the sweep is empty")
    return f"{len(points)} results right over {finished.details['collectives']}; no link carried them"


def check_collectives(bench):
    if len(bench.devices) < 2:
        raise Unsupported("needs two devices")
    _, gb_s, ranks = bench.run("collectives", {}, bench.devices)
    names = [readings.copy_gb_s(rank) for rank in range(len(ranks))]
    copies = [rank.figures[name] for rank in ranks for name in names if name in rank.figures]
    require(len(copies) == len(ranks) * (len(ranks) - 1), f"only {len(copies)} pairs were measured")
    return f"busbw {gb_s:.4g} GB/s on {len(ranks)}, copies {min(copies):.4g} to {max(copies):.4g} GB/s"


def check_links(bench):
    """The node's halves play two nodes, so each rail gets its communicator, though no NIC is used."""
    devices = bench.devices[: len(bench.devices) // 2 * 2]
    if not devices:
        raise Unsupported("needs two devices")
    _, gb_s, ranks = bench.run("links", {"warmup_seconds": 0.3}, devices)
    rails = [rank.figures[readings.RAIL_GB_S] for rank in ranks]
    return f"busbw {gb_s:.4g} GB/s on {len(ranks)}, rails {min(rails):.4g} to {max(rails):.4g} GB/s"


ON_ONE_CARD = {"collectives of one": check_lone_collectives}
CHECKS = {"collectives": check_collectives, "links": check_links}
