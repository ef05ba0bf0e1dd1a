"""The switches or racks above each node, from the labels that clusters declare."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import MAX_NAME_LENGTH, check_name, fold
from seatrial_analysis.results import Cluster, Switch

MAX_SWITCHES = 10_000
MAX_CONNECTIONS = 200_000  # of a node or a switch to the switch above it
MAX_LEVELS = 16
_MAX_FOLDED_NAME_LENGTH = 64

Paths = Mapping[str, tuple[str, ...]]  # by node: its leaf, and those above it up to the root


def checked(switches: Sequence[Switch]) -> tuple[Switch, ...]:
    """Without those that have no node below them."""
    if len(switches) > MAX_SWITCHES:
        raise InputError(f"a cluster has at most {MAX_SWITCHES:,} switches")
    if sum(len(each.hosts) + len(each.switches) for each in switches) > MAX_CONNECTIONS:
        raise InputError(f"a cluster's switches list at most {MAX_CONNECTIONS:,} members in all")
    names = Counter(check_name(each.name, "switch") for each in switches)
    for switch in switches:
        if names[switch.name] > 1:
            raise InputError(f"switch {switch.name} is declared twice")
        if unknown := [name for name in switch.switches if name not in names]:
            raise InputError(f"switch {switch.name} is above {unknown[0][:128]!r}, which is not declared")
        for host in switch.hosts:
            check_name(host)
    levels: dict[str, int] = {}
    for switch in _lowest_first(switches):
        below = [levels[name] for name in switch.switches if name in levels]
        if below or switch.hosts:
            levels[switch.name] = 1 + max(below, default=0)
    if max(levels.values(), default=0) > MAX_LEVELS:
        raise InputError(f"switches have at most {MAX_LEVELS} levels")
    return tuple(
        replace(each, switches=tuple(name for name in each.switches if name in levels))
        for each in switches
        if each.name in levels
    )


def paths_of(switches: Sequence[Switch]) -> Paths:
    """Makes a tree of a fat tree. Switches with the same members count as one, such as `spine[1-4]`.

    Of several others above a member, the lowest is its own, then the smallest, then the first by name.
    """
    twins: dict[tuple[frozenset[str], frozenset[int]], list[str]] = defaultdict(list)
    numbers: dict[tuple[frozenset[str], frozenset[int]], int] = {}
    number_of: dict[str, int] = {}
    for switch in _lowest_first(switches):
        members = frozenset(switch.hosts), frozenset(number_of[name] for name in switch.switches)
        twins[members].append(switch.name)
        number_of[switch.name] = numbers.setdefault(members, len(numbers))
    ranks: list[tuple[int, int, str]] = []  # level, size and name, by number
    parents: dict[str | int, int] = {}
    for number, ((hosts, below), names) in enumerate(twins.items()):
        level = 1 + max((ranks[each][0] for each in below), default=0)
        ranks.append((level, len(hosts) + len(below), _joint_name(names)))
        children: tuple[str | int, ...] = (*hosts, *below)
        for child in children:
            parents[child] = min(parents.get(child, number), number, key=ranks.__getitem__)
    above: dict[int | None, tuple[str, ...]] = {None: ()}
    for number in reversed(range(len(ranks))):
        above[number] = (ranks[number][2], *above[parents.get(number)])
    return {child: above[parent] for child, parent in parents.items() if isinstance(child, str)}


def switches_of(paths: Paths) -> tuple[Switch, ...]:
    """What to declare for these paths. A joint name, such as `spine[1-4]`, is made a plain one."""
    hosts: dict[str, list[str]] = defaultdict(list)
    below: dict[str, set[str]] = defaultdict(set)
    for host, path in sorted(paths.items()):
        names = [re.sub(r"[^A-Za-z0-9._-]+", "_", each).rstrip("_")[:MAX_NAME_LENGTH] for each in path]
        if names:
            hosts[names[0]].append(host)
        for lower, upper in pairwise(names):
            below[upper].add(lower)
    return tuple(
        Switch(name, tuple(hosts[name]), tuple(sorted(below[name]))) for name in sorted({*hosts, *below})
    )


class Topologies:
    """Of all clusters. A site's one topology.conf may be declared for each of them."""

    def __init__(self, clusters: Iterable[Cluster]) -> None:
        by_name = sorted(clusters, key=lambda each: each.name)
        self._own = {each.name: paths_of(each.switches) for each in by_name if each.switches}
        self._shared = _told_apart(self._own)

    def paths(self, clusters: Mapping[str, Cluster], preferred: str | None) -> Paths:
        """Those of the preferred cluster. If it has none, a node's own cluster prevails over another."""
        if preferred in self._own:
            return self._own[preferred]
        paths: dict[str, tuple[str, ...]] = {}
        for each in self._shared.values():
            paths |= each
        for name, each in self._shared.items():
            paths |= {host: each[host] for host in clusters[name].hosts if host in each}
        return paths

    def hosts_below(self, switch: str) -> set[str]:
        """By any name that a run may have known it under."""
        everywhere = (*self._own.values(), *self._shared.values())
        return {host for paths in everywhere for host, path in paths.items() if switch in path}


def _lowest_first(switches: Sequence[Switch]) -> list[Switch]:
    by_name = {each.name: each for each in switches}
    try:
        order = TopologicalSorter({each.name: each.switches for each in switches}).static_order()
        return [by_name[name] for name in order]
    except CycleError as error:
        raise InputError(f"switches form a loop: {' below '.join(error.args[1])[:300]}") from None


def _joint_name(names: Sequence[str]) -> str:
    folded = fold(names) if len(names) > 1 else names[0]
    short = len(names) == 1 or len(folded) <= _MAX_FOLDED_NAME_LENGTH
    return folded if short else f"{min(names)}+{len(names) - 1}"


def _told_apart(own: Mapping[str, Paths]) -> dict[str, Paths]:
    """Two halls may each have a `rack1`. Where clusters differ, such a name gets its cluster's before it."""
    firsts = {name: next(other for other in own if own[other] == paths) for name, paths in own.items()}
    uses = Counter(
        switch for name in set(firsts.values()) for switch in {s for p in own[name].values() for s in p}
    )
    return {
        name: {
            host: tuple(f"{first}.{switch}" if uses[switch] > 1 else switch for switch in path)
            for host, path in own[first].items()
        }
        for name, first in firsts.items()
    }
