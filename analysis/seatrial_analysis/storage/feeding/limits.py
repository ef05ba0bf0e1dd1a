"""Shortfalls that are the hosts' doing, and so must not be held against the storage."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.hostlists import fold
from seatrial_analysis.knee.drop import is_within, share
from seatrial_analysis.storage.cores import BUSY_HOST, is_overloaded
from seatrial_analysis.storage.feeding.runs import Run
from seatrial_analysis.storage.readings import CORE_WAIT_SHARE, HOST_BUSY_SHARE, READING_SHARE
from seatrial_analysis.storage.results import KneePoint
from seatrial_analysis.wording import figure

_LITTLE_READING, MOSTLY_READING = 0.25, 0.5  # of the loaders' work
_SAME_CEILING = 0.1
_BUSY_REMEDY = "stop other work on the nodes, give the agents more cores, or put fewer accelerators on a node"


@dataclass(frozen=True, slots=True)
class HostLimit:
    cause: str
    remedy: str


def host_limits(
    points: Sequence[KneePoint], runs: Mapping[int, Run], tolerance: float, *, emulated: bool
) -> dict[int, HostLimit]:
    """By count, for those that fall short."""
    short = [point for point in points if not point.fed]
    behind = {point.gpus: _short_nodes(point, runs[point.gpus], tolerance) for point in short}
    slow_nodes = {node for gpus, own in behind.items() if 2 * len(own) < runs[gpus].nodes for node in own}
    limits: dict[int, HostLimit] = {}
    ceiling = None  # the throughput of the next larger count that the storage starves
    for point in reversed(short):
        run = runs[point.gpus]
        limit, nodes = _slow_accelerator(point, run, emulated) or overloaded_cores(run), behind[point.gpus]
        if nodes and nodes <= slow_nodes:
            # The loaders of the fed nodes, which mostly decode, would hide the reading of these.
            theirs = replace(run, clients=[client for client in run.clients if client.node in nodes])
            limit = limit or slow_loaders(theirs, share(point), tolerance) or _slow_clients(slow_nodes)
        limit = limit or slow_loaders(run, share(point), tolerance)
        # Just past the knee the storage's part is still small. More hosts that gain nothing give it away.
        if ceiling and abs(point.throughput / ceiling - 1) <= _SAME_CEILING:
            continue
        if limit:
            limits[point.gpus] = limit
        else:
            ceiling = point.throughput
    return limits


def overloaded_cores(run: Run) -> HostLimit | None:
    """If those that lacked cores did most of the waiting: their reads then take long on any storage."""
    hosts = replace(run, clients=list(filter(is_overloaded, run.clients)))
    if not hosts.clients or 2 * _waiting_accelerators(hosts) < _waiting_accelerators(run):
        return None
    signs = []
    if (busy := hosts.share(HOST_BUSY_SHARE)) is not None:
        signs.append(f"they were {busy:.0%} busy")
    if (wait := hosts.share(CORE_WAIT_SHARE)) is not None:
        signs.append(f"the loaders waited for one {wait:.0%} of their time")
    nodes = fold({client.node for client in hosts.clients})
    return HostLimit(f"the cores of {nodes} were overloaded: {', and '.join(signs)}", _BUSY_REMEDY)


def _waiting_accelerators(run: Run) -> float:
    return (run.waiting_share or 0) * sum(max(client.ranks, 1) for client in run.clients)


def slow_loaders(run: Run, achieved: float, tolerance: float) -> HostLimit | None:
    """`achieved` is the share of the expected rate that the run had."""
    reading, busy = run.share(READING_SHARE), run.share(HOST_BUSY_SHARE)
    if reading is None or reading >= MOSTLY_READING or run.images_per_s.value == 0:
        return None
    cause = f"the loaders spent {1 - reading:.0%} of their work decoding, and {reading:.0%} reading"
    if busy is not None and busy >= BUSY_HOST:
        return HostLimit(f"{cause}, on cores that were {busy:.0%} busy", _BUSY_REMEDY)
    instant_reads_would_do = is_within(achieved / (1 - reading), 1.0, tolerance)
    if reading < _LITTLE_READING or not instant_reads_would_do:
        return HostLimit(cause, "raise `loaders`")
    return None


def _slow_accelerator(point: KneePoint, run: Run, emulated: bool) -> HostLimit | None:
    waiting = run.waiting_share
    if waiting is None or waiting >= (1 - share(point)) / 2 or point.throughput == 0:
        return None
    each = [rate / max(client.ranks, 1) for client, rate in zip(run.clients, run.rates, strict=True)]
    slowest = run.clients[each.index(min(each))]
    name = slowest.node if emulated else f"{slowest.node}/{slowest.device.label}"
    return HostLimit(
        f"the accelerators waited for data only {waiting:.1%} of the time; the slowest, {name}, ran at "
        f"{figure(min(each))} images/s against {figure(point.expected / point.gpus)}",
        f"stop other work on {name}, or leave it out"
        if emulated
        else f"test {name} with the quick plan, or leave its node out",
    )


def _slow_clients(nodes: set[str]) -> HostLimit:
    names, falls, them = fold(nodes), *(("falls", "it") if len(nodes) == 1 else ("fall", "them"))
    remedy = f"check the mount and the link of {names}, or leave {them} out"
    return HostLimit(f"only {names} {falls} short, while the other nodes are fed", remedy)


def _short_nodes(point: KneePoint, run: Run, tolerance: float) -> set[str]:
    """None, if the rest are nearly as short: the tolerance then only cuts through their scatter."""
    rates: dict[str, float] = defaultdict(float)
    ranks: dict[str, int] = defaultdict(int)
    for client, rate in zip(run.clients, run.rates, strict=True):
        rates[client.node] += rate
        ranks[client.node] += max(client.ranks, 1)
    each = point.expected / point.gpus
    short = {node for node, rate in rates.items() if not is_within(rate, each * ranks[node], tolerance)}

    def shortfall(nodes: set[str]) -> float:
        return each - sum(rates[node] for node in nodes) / sum(ranks[node] for node in nodes)

    rest = rates.keys() - short
    return set() if short and rest and 2 * shortfall(rest) > shortfall(short) else short
