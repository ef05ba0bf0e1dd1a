"""Faults to inject, written `KIND:NODE[/gpuN][=AMOUNT]`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import expand, fold

_FAULT = re.compile(r"(?P<kind>\w+):(?P<nodes>[^/=]+)(/gpu(?P<gpu>[0-9]{1,4}))?(=(?P<amount>.*))?", re.I)
_DEFAULT_SLOWDOWN = 0.2
_DEFAULT_XID = 79


class FaultKind(StrEnum):
    SLOW = "slow"
    CRASH = "crash"
    HANG = "hang"
    OFFLINE = "offline"
    THERMAL = "thermal"
    XID = "xid"


@dataclass(frozen=True, slots=True)
class Fault:
    kind: FaultKind
    node: str
    gpu: int | None = None  # None: the whole node
    amount: float = 0.0


def parse_fault(text: str, nodes: Collection[str], gpus: int) -> list[Fault]:
    """One fault for each node that it names: NODE may be a host list."""
    try:
        return _parse(text.strip(), nodes, gpus)
    except InputError as error:
        raise InputError(f"fault {text[:80]!r}: {error}") from None


def _parse(text: str, nodes: Collection[str], gpus: int) -> list[Fault]:
    match = _FAULT.fullmatch(text)
    if match is None:
        raise InputError("write KIND:NODE[/gpuN][=AMOUNT], such as slow:sim0003/gpu2=0.1")
    try:
        kind = FaultKind(match["kind"].lower())
    except ValueError:
        raise InputError(f"the kinds are {', '.join(FaultKind)}") from None
    names = expand(match["nodes"])
    if unknown := sorted(set(names) - set(nodes)):
        raise InputError(f"there is no node {unknown[0]}; the fleet is {fold(nodes)}")
    gpu = int(match["gpu"]) if match["gpu"] else None
    if gpu is not None and kind is FaultKind.OFFLINE:
        raise InputError("a whole node goes offline, not one card")
    if gpu is not None and gpu >= gpus:
        raise InputError(f"a node has gpu0 to gpu{gpus - 1}")
    amount = _amount(kind, match["amount"])
    return [Fault(kind, name, gpu, amount) for name in names]


def _amount(kind: FaultKind, text: str | None) -> float:
    if kind is FaultKind.XID:
        if text is not None and not re.fullmatch(r"[1-9][0-9]{0,2}", text):
            raise InputError("the amount is the Xid's number, such as 79")
        return int(text or _DEFAULT_XID)
    if kind not in (FaultKind.SLOW, FaultKind.THERMAL):
        if text is not None:
            raise InputError(f"{kind} takes no amount")
        return 0.0
    if text is None:
        return _DEFAULT_SLOWDOWN
    try:
        amount = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        amount = 0.0
    if not 0 < amount < 1:
        raise InputError("the amount is the share of throughput that is lost, between 0 and 1")
    return amount
