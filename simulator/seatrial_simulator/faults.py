"""Faults to inject, written `KIND:NODE[/gpuN][=AMOUNT]`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import STORAGE, SWITCH
from seatrial_analysis.hostlists import expand, fold

_FAULT = re.compile(r"(?P<kind>\w+):(?P<nodes>[^/=]+)(/gpu(?P<gpu>[0-9]{1,4}))?(=(?P<amount>.*))?", re.I)
_DEFAULT_XID = 79
_NARROW_LANES = ("8", "4", "2", "1")
SHARED_STORAGE = f"{STORAGE}shared"
STEADY = 1.0  # as the amount of `corrupt`: every product is wrong, and alike


class FaultKind(StrEnum):
    SLOW = "slow"
    CRASH = "crash"
    HANG = "hang"
    OFFLINE = "offline"
    THERMAL = "thermal"
    XID = "xid"
    CORRUPT = "corrupt"
    MEMORY = "memory"
    LINK = "link"
    NVLINK = "nvlink"
    POWER = "power"
    CLOCKS = "clocks"
    PCIE = "pcie"
    ECC = "ecc"
    BUSY = "busy"
    DECAY = "decay"
    REPLACED = "replaced"
    STORAGE = "storage"


_DEFAULT_LOSSES = {
    FaultKind.SLOW: 0.2,
    FaultKind.THERMAL: 0.2,
    FaultKind.POWER: 0.2,
    FaultKind.CLOCKS: 0.2,
    FaultKind.ECC: 0.2,
    FaultKind.BUSY: 0.2,
    FaultKind.DECAY: 0.2,
    FaultKind.LINK: 0.5,
    FaultKind.NVLINK: 0.5,
    FaultKind.STORAGE: 0.5,
}


@dataclass(frozen=True, slots=True)
class Fault:
    kind: FaultKind
    node: str  # or `switch:NAME`, or SHARED_STORAGE
    gpu: int | None = None  # None: the whole node
    amount: float = 0.0


def parse_fault(text: str, nodes: Collection[str], gpus: int, switches: Collection[str] = ()) -> list[Fault]:
    """One fault for each node or switch that it names: NODE may be a host list."""
    try:
        return _parse(text.strip(), nodes, gpus, switches)
    except InputError as error:
        raise InputError(f"fault {text[:80]!r}: {error}") from None


def _parse(text: str, nodes: Collection[str], gpus: int, switches: Collection[str]) -> list[Fault]:
    match = _FAULT.fullmatch(text)
    if match is None:
        raise InputError("write KIND:NODE[/gpuN][=AMOUNT], such as slow:sim0003/gpu2=0.1")
    try:
        kind = FaultKind(match["kind"].lower())
    except ValueError:
        raise InputError(f"the kinds are {', '.join(FaultKind)}") from None
    names = expand(match["nodes"].removeprefix(SWITCH))
    gpu = int(match["gpu"]) if match["gpu"] else None
    if kind is FaultKind.STORAGE and gpu is not None:
        raise InputError("storage is slow for a node, or for all as storage:shared, but not for one card")
    if kind is FaultKind.STORAGE and names == ["shared"]:
        names = [SHARED_STORAGE]
    elif match["nodes"].startswith((SWITCH, "leaf")):
        _check_switches(kind, names, gpu, switches)
        names = [SWITCH + name for name in names]
    elif unknown := sorted(set(names) - set(nodes)):
        raise InputError(f"there is no node {unknown[0]}; the fleet is {fold(nodes)}")
    if gpu is not None and kind is FaultKind.OFFLINE:
        raise InputError("a whole node goes offline, not one card")
    if gpu is not None and gpu >= gpus:
        raise InputError(f"a node has gpu0 to gpu{gpus - 1}")
    amount = _amount(kind, match["amount"])
    return [Fault(kind, name, gpu, amount) for name in names]


def _check_switches(
    kind: FaultKind, names: Collection[str], gpu: int | None, switches: Collection[str]
) -> None:
    if kind is not FaultKind.LINK or gpu is not None:
        raise InputError("only its uplink can fail on a switch, as in link:leaf03=0.5")
    if not switches:
        raise InputError("there are no switches without --nodes-per-switch")
    if unknown := sorted(set(names) - set(switches)):
        raise InputError(f"there is no switch {unknown[0]}; there are {fold(switches)}")


def _amount(kind: FaultKind, text: str | None) -> float:
    if kind in _DEFAULT_LOSSES:
        return _DEFAULT_LOSSES[kind] if text is None else _loss(kind, text)
    if kind is FaultKind.XID:
        if text is not None and not re.fullmatch(r"[1-9][0-9]{0,2}", text):
            raise InputError("the amount is the Xid's number, such as 79")
        return int(text or _DEFAULT_XID)
    if kind is FaultKind.PCIE:
        lanes = _NARROW_LANES[0] if text is None else text.lower().removeprefix("x")
        if lanes not in _NARROW_LANES:
            raise InputError(f"the amount is the lanes that are left of 16: {', '.join(_NARROW_LANES)}")
        return int(lanes)
    if text is None:
        return 0.0
    if kind is not FaultKind.CORRUPT:
        raise InputError(f"{kind} takes no amount")
    if text.lower() != "steady":
        raise InputError("corrupt takes no amount, or =steady")
    return STEADY


def _loss(kind: FaultKind, text: str) -> float:
    try:
        amount = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        amount = 0.0
    if kind in (FaultKind.LINK, FaultKind.STORAGE):
        if not 0 < amount <= 1:
            raise InputError("the amount is the share of bandwidth that is lost, above 0 and up to 1")
    elif not 0 < amount < 1:
        raise InputError("the amount is the share of throughput that is lost, between 0 and 1")
    return amount
