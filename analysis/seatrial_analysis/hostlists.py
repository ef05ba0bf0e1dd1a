"""Names of nodes and clusters, and host lists such as `gpu[001-064]`."""

import math
import re
from collections.abc import Iterable

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET

MAX_HOSTS = 100_000
MAX_NAME_LENGTH = 128
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"(\d+)\s*-\s*(\d+)")
_OUTSIDE_BRACKETS = r"(?![^\[]*\])"
_MAX_DIGITS = 18


def check_name(name: str, of: str = "node") -> str:
    """Names appear in subjects, host lists and paths, so they are kept plain."""
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a {of} name has at most {MAX_NAME_LENGTH} characters, not {len(name):,}")
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} is no {of} name: use letters, digits, dots, hyphens and underscores")
    if of == "node" and name == FLEET:
        raise InputError(f"{FLEET!r} names the whole fleet in findings, so no node can take it")
    return name


def expand(host_list: str) -> list[str]:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    host_list = re.sub(rf"[,\s]+{_OUTSIDE_BRACKETS}", ",", host_list).strip(",")
    if _upper_bound(host_list) > MAX_HOSTS:
        raise InputError(f"a host list names at most {MAX_HOSTS:,} hosts")
    try:
        # Groups (@name) are off: resolving one runs commands.
        hosts = list(NodeSet(host_list, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError) as error:
        raise InputError(f"{host_list[:80]!r} is no host list such as gpu[001-064]: {error}") from None
    if not hosts:
        raise InputError("the host list is empty")
    return [check_name(host) for host in hosts]


def fold(hosts: Iterable[str]) -> str:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    return str(NodeSet.fromlist(list(hosts), resolver=RESOLVER_NOGROUP))


def _upper_bound(host_list: str) -> float:
    """ClusterShell expands as it parses, so a vast list has to be refused before."""

    def size(item: str) -> float:
        span = _RANGE.search(item)
        if span is None:
            return 1
        if max(len(span[1]), len(span[2])) > _MAX_DIGITS:
            return math.inf
        return abs(int(span[2]) - int(span[1])) + 1

    return sum(
        math.prod(sum(map(size, ranges.split(","))) for ranges in _BRACKETS.findall(term))
        for term in re.split(f"[,!&^]{_OUTSIDE_BRACKETS}", host_list)
    )
