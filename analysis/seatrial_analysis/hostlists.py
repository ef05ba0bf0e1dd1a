"""Names of nodes and clusters, and host lists such as `gpu[001-064]`."""

import math
import re
from collections.abc import Iterable

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET

MAX_HOSTS = 100_000
MAX_NAME_LENGTH = 128
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")
_PADDED_RANGE = re.compile(r"(?<=[\[,])(0[0-9]{1,17})-([1-9][0-9]{1,17})(?=[,\]])")
_RANGE = re.compile(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*(?:/\s*[0-9]+\s*)?)?")
_OPERATOR = re.compile("[!&^]")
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
    """Each host once. Commas and white space both separate."""
    terms = _TERM.findall(_PADDED_RANGE.sub(_within_padding, host_list))
    try:
        if sum(_upper_bound(part) for term in terms for part in _OPERATOR.split(term)) > MAX_HOSTS:
            raise InputError(f"a host list names at most {MAX_HOSTS:,} hosts")
        # ClusterShell takes seconds over a long list, so it gets all of one only where an operator spans it.
        if _OPERATOR.search(host_list):
            terms = [",".join(terms)]
        hosts = dict.fromkeys(host for term in terms for host in _hosts(term))
    except ValueError as error:
        cause = " ".join(str(error).split())[:120]
        raise InputError(f"{host_list[:80]!r} is no host list such as gpu[001-064]: {cause}") from None
    if not hosts:
        raise InputError("the host list is empty")
    return [check_name(host) for host in hosts]


def fold(hosts: Iterable[str]) -> str:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    names = list(hosts)
    try:
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    except NodeSetException:  # a name with a number too long for a range
        return ",".join(sorted(set(names)))


def _hosts(term: str) -> list[str]:
    if _NAME.fullmatch(term):
        return [term]
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        # Groups (@name) are off: resolving one runs commands.
        return list(NodeSet(term, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(error) from None


def _upper_bound(pattern: str) -> int:
    """ClusterShell expands as it parses, so a vast list has to be refused before."""

    def size(item: str) -> int:
        span = _RANGE.fullmatch(item)
        if span is None:
            raise ValueError(f"{item[:40]!r} is no number, nor a range such as 1-8")
        first, last = span[1], span[2] or span[1]
        if max(len(first), len(last)) > _MAX_DIGITS:
            raise ValueError(f"a number in brackets has at most {_MAX_DIGITS} digits")
        return abs(int(last) - int(first)) + 1

    if pattern.count("[") != len(brackets := _BRACKETS.findall(pattern)):
        raise ValueError("a bracket is not closed")
    return math.prod(sum(map(size, ranges.split(","))) for ranges in brackets)


def _within_padding(span: re.Match[str]) -> str:
    """Slurm lets a range outgrow its zeros, as in `n[01-128]`. ClusterShell takes that only in two parts."""
    first, last = span.groups()
    return f"{first}-{'9' * len(first)},{10 ** len(first)}-{last}" if len(last) > len(first) else span[0]
