"""How well an active port works. `used` is what the ports' check remembers of it in this boot."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from seatrial_agent.health.growth import leading_digit, recent_rise
from seatrial_agent.health.unused_parts import how_to_retire
from seatrial_agent.probes.rdma import RdmaPort
from seatrial_analysis.findings import Action, Finding, Kind, Note, State

_WINDOW_S = 600.0
_FLAPS = 2
# The rise within the window that is reported. Congestion, and damage further up the path, are left out.
_ERROR_LIMITS = {
    "symbol_error": 20,
    "port_rcv_errors": 10,
    "link_error_recovery": 3,
    "local_link_integrity_errors": 2,
    "excessive_buffer_overrun_errors": 2,
}
# Where they stop counting.
_TOPS = {
    "link_downed": 0xFF,
    "symbol_error": 0xFFFF,
    "port_rcv_errors": 0xFFFF,
    "link_error_recovery": 0xFF,
    "local_link_integrity_errors": 0xF,
    "excessive_buffer_overrun_errors": 0xF,
}


def count_drops(port: RdmaPort, used: dict[str, Any], now_s: float) -> int:
    """The adapter's count sees drops between looks; ours goes on where that one is full or absent."""
    rise = partial(recent_rise, used["flaps"], now_s=now_s, window_s=_WINDOW_S)
    return max(
        rise("seen", used["drops"]),
        rise("link_downed", port.read_counter("link_downed")),
        rise("carrier", port.read_carrier_losses()),
    )


def bad_signal(port: RdmaPort, used: dict[str, Any], now_s: float) -> Iterator[Finding]:
    drops = count_drops(port, used, now_s)
    errors = {
        name: leading_digit(rise)
        for name, limit in _ERROR_LIMITS.items()
        if (rise := recent_rise(used["errors"], name, port.read_counter(name), now_s, _WINDOW_S)) >= limit
    }
    if drops < _FLAPS and not errors:
        return
    evidence = tuple(f"{name} rose by {rise:,} or more" for name, rise in errors.items())
    if drops >= _FLAPS:
        kind, count, unit = Kind.PORT_FLAPPING, leading_digit(drops), "drops"
        reason = f"the link went down at least {count:,} times in {_WINDOW_S / 60:.0f} minutes"
        evidence = ("It is active again", *evidence)
    else:
        kind, count, unit = Kind.PORT_ERRORS, max(errors.values()), "errors"
        reason = f"the link had at least {count:,} errors in {_WINDOW_S / 60:.0f} minutes"
    yield Finding(
        port.name,
        State.WARNING,
        kind,
        reason,
        Action.CHECK_CABLE,
        measured=count,
        expected=0,
        unit=unit,
        evidence=evidence,
    )


def slow(port: RdmaPort, rate_gbit_s: float, best_gbit_s: float) -> Finding:
    return Finding(
        port.name,
        State.WARNING,
        Kind.PORT_SLOW,
        f"the link runs at {rate_gbit_s:g} Gb/s, and ran at {best_gbit_s:g} before",
        Action.CHECK_CABLE,
        measured=rate_gbit_s,
        expected=best_gbit_s,
        unit="Gb/s",
        evidence=(how_to_retire(port.name),),
    )


def full_counters(port: RdmaPort, used: dict[str, Any]) -> Iterator[Note]:
    counters = used["flaps"] | used["errors"]
    if full := [name for name, top in _TOPS.items() if name in counters and counters[name]["value"] == top]:
        text = f"counters at their top, which show nothing more until they are reset: {', '.join(full)}"
        yield Note(port.name, text)


def narrow_pcie(port: RdmaPort) -> Iterator[Finding]:
    if not port.pci or not port.full_width:
        return
    width = port.read_width()
    if not width or width >= port.full_width:
        return
    reason = f"the adapter's PCIe link is x{width}, of x{port.full_width}"
    yield Finding(
        port.name,
        State.WARNING,
        Kind.PCIE,
        reason,
        Action.RESEAT,
        measured=width,
        expected=port.full_width,
        unit="lanes",
        evidence=(f"The adapter at {port.pci} and its slot can both do x{port.full_width}",),
    )


def changed_gid(port: RdmaPort, used: dict[str, Any], root: Path, *, search: bool) -> Iterator[Finding]:
    """A port that has never had one is looked through only with `search`."""
    gid, indexes = used.get("gid", ("", []))
    if all(port.read_gid(index) == gid for index in indexes) and (gid or not search):
        return
    found = port.find_routable_gids(root)
    if gid in found and found[gid][0] != indexes[0]:
        reason = f"its RoCE GID has moved from index {_listed(indexes)} to {_listed(found[gid])}"
        advice = "Jobs that name an index, as with NCCL_IB_GID_INDEX, fail or take another address"
    elif found:
        used["gid"] = list(next(iter(found.items())))
        return
    elif gid:
        reason = "it has lost its RoCE GID, and has no routable one"
        advice = "A GID comes from an IP address of the port's network interface"
    else:
        return
    evidence = (f"Index {_listed(indexes)} held {gid}", advice)
    yield Finding(
        port.name,
        State.WARNING,
        Kind.CONFIGURATION,
        reason,
        Action.FIX_CONFIGURATION,
        evidence=evidence,
        part="GID",
    )


def _listed(indexes: list[int]) -> str:
    return " and ".join(map(str, indexes))
