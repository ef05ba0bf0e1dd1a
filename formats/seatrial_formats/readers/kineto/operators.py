"""Seconds, FLOPs and bytes of each operator. No moment, and no FLOP, counts twice."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.profile.operator_costs import COSTED, cost_of
from seatrial_analysis.profile.steps import Operator
from seatrial_formats.readers.kineto.events import OTHER, Events, Role, Signature
from seatrial_formats.readers.kineto.inputs import inputs_of
from seatrial_formats.readers.kineto.tables import Mask, Rows, Tables

MAX_OPERATORS = 1000

_TF32_KERNEL = re.compile(r"tf32|tensorop_s\d+", re.IGNORECASE)
_NOBODY, _PAUSED = -1, -2


def device_operators(events: Events, tables: Tables, counted: Mask) -> list[Operator]:
    """Kernels count for the operator that launched them, or else under their own names."""
    host, work = tables.host, tables.work
    owner, is_wrapper = _owners(events, tables, ())
    chosen = work.are(Role.KERNEL, Role.MEMORY_WORK) & counted
    kernels, seconds = work.signature[chosen], (work.end - work.start)[chosen] / 1e9
    owners = np.append(owner, _NOBODY)[tables.caller[chosen]]
    is_owned = owners >= 0
    by_row = np.bincount(owners[is_owned], seconds[is_owned], len(owner)).astype(np.float64, copy=False)
    runs_tf32 = np.array([bool(_TF32_KERNEL.search(each.name)) for each in events.signatures])
    tf32 = set(host.signature[owners[is_owned & runs_tf32[kernels]]].tolist())
    found = [
        *_of_rows(events, host.signature, by_row, by_row > 0, is_wrapper, tf32),
        *(
            Operator(events.signatures[number].name, "", None, calls, total_s)
            for number, calls, total_s in _totals(kernels[~is_owned], seconds[~is_owned])
        ),
    ]
    return _bounded(found)


def host_operators(events: Events, tables: Tables, working: Mask) -> list[Operator]:
    """An operator's time is its own, without that of the operators that it calls."""
    host, parent = tables.host, tables.parent
    owner, is_wrapper = _owners(events, tables, (Role.DATA, Role.CHECKPOINT, Role.ASKING))
    own_s = (host.end - host.start) / 1e9
    own_s[host.are(Role.GLOO, Role.LAUNCH)] = 0
    own_s -= np.bincount(parent + 1, own_s, len(parent) + 1)[1:]
    asked = np.flatnonzero(host.are(Role.ASKING) & (parent >= 0))
    np.subtract.at(own_s, parent[asked], _waits_s(tables, asked))
    counted = working & (owner >= 0)
    by_row = np.bincount(owner[counted], own_s[counted].clip(min=0), len(owner)).astype(
        np.float64, copy=False
    )
    return _bounded(_of_rows(events, host.signature, by_row, by_row > 0, is_wrapper, set()))


def _waits_s(tables: Tables, asked: NDArray[np.intp]) -> NDArray[np.float64]:
    """From asking for a collective until the caller's next call, or its end."""
    host = tables.host
    resumed = host.end[tables.parent[asked]]
    for lane in np.unique(host.lane[asked]):
        starts = host.start[(host.lane == lane) & ~host.are(Role.GLOO)]
        here = host.lane[asked] == lane
        following = np.append(starts, resumed.max())[np.searchsorted(starts, host.end[asked[here]])]
        resumed[here] = np.minimum(resumed[here], following)
    return np.asarray((resumed - host.end[asked]).clip(min=0) / 1e9)


def _owners(events: Events, tables: Tables, pauses: tuple[Role, ...]) -> tuple[Rows, Mask]:
    """An operator with a known cost owns all that it calls: the mm inside a convolution is no more work.

    But autocast and DTensor call an operator from one of the same name, and the inner has the true inputs.
    """
    signatures = tables.host.signature.data
    costed = [each.name if each.name in COSTED else "" for each in events.signatures]
    roles, operator = [each.role for each in events.signatures], Role.OPERATOR
    owners, is_wrapper = array("i"), np.zeros(len(signatures), np.bool_)
    for row, (parent, signature) in enumerate(zip(tables.parent.data, signatures, strict=True)):
        owner = owners[parent] if parent >= 0 else _NOBODY
        if owner == _PAUSED or roles[signature] in pauses:
            owner = _PAUSED
        elif roles[signature] is operator:
            if owner < 0 or not (outer := costed[signatures[owner]]):
                owner = row
            elif outer == costed[signature]:
                is_wrapper[owner], owner = True, row
        owners.append(owner)
    return np.asarray(owners), is_wrapper


def _of_rows(
    events: Events, signature: Rows, seconds: NDArray[np.float64], ran: Mask, is_wrapper: Mask, tf32: set[int]
) -> Iterator[Operator]:
    for number, calls, total_s in _totals(signature[ran & ~is_wrapper], seconds[ran & ~is_wrapper]):
        yield _operator(events.signatures[number], calls, total_s, number in tf32)
    for number, calls, total_s in _totals(signature[ran & is_wrapper], seconds[ran & is_wrapper]):
        yield Operator(f"{events.signatures[number].name} (dispatch)", "", None, calls, total_s)


def _totals(signature: Rows, seconds: NDArray[np.float64]) -> Iterator[tuple[int, float, float]]:
    calls, totals_s = np.bincount(signature), np.bincount(signature, seconds)
    return ((int(each), float(calls[each]), float(totals_s[each])) for each in np.flatnonzero(calls))


def _operator(signature: Signature, calls: float, seconds: float, is_tf32: bool) -> Operator:
    inputs = inputs_of(signature)
    cost = cost_of(signature.name, inputs)
    return Operator(
        name=signature.name,
        shapes=", ".join("x".join(map(str, each.shape)) for each in inputs if each.shape),
        dtype="tf32" if is_tf32 and cost.dtype == "fp32" else cost.dtype,
        calls=calls,
        seconds=seconds,
        flops=None if cost.flops is None else cost.flops * calls,
        moved_bytes=None if cost.moved_bytes is None else cost.moved_bytes * calls,
    )


def _bounded(operators: Iterable[Operator]) -> list[Operator]:
    """The longest, and then the rest as a few sums, so that totals hold."""
    ranked = _summed(operators)
    rest = _summed(
        replace(each, name=OTHER, shapes="various" * bool(each.shapes)) for each in ranked[MAX_OPERATORS:]
    )
    return ranked[:MAX_OPERATORS] + rest


def _summed(operators: Iterable[Operator]) -> list[Operator]:
    sums: dict[tuple[object, ...], Operator] = {}
    for each in operators:
        key = (each.name, each.shapes, each.dtype, each.flops is None, each.moved_bytes is None)
        if (old := sums.get(key)) is not None:
            each = replace(
                old,
                calls=old.calls + each.calls,
                seconds=old.seconds + each.seconds,
                flops=_plus(old.flops, each.flops),
                moved_bytes=_plus(old.moved_bytes, each.moved_bytes),
            )
        sums[key] = each
    return sorted(sums.values(), key=lambda each: -each.seconds)


def _plus(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other
