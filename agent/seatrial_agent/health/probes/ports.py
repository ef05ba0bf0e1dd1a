"""InfiniBand and RoCE ports, each against its own past. The collector compares them with the node's peers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from seatrial_agent.health.growth import leading_digit, recent_rise
from seatrial_agent.health.host_files import Every, names_in
from seatrial_agent.health.host_rules import unchecked
from seatrial_agent.health.probe import Look, Memory, Probe, Sight
from seatrial_agent.health.rdma import RdmaPort, answers_on_bus, find_ports
from seatrial_agent.health.unused_parts import how_to_retire, unused_parts
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.health.records import Port
from seatrial_analysis.telemetry import Traffic

_DETAILS_PERIOD_S = 2.0  # every second look: most of a port's files cost a firmware command
_SEARCH_PERIOD_S = 60.0
_STEADY_S = 600.0  # in use for this long, a port is expected after a reboot too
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


@dataclass(slots=True)
class _Details:
    port: Port
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


class Ports(Probe):
    name = "network ports"
    blocks = True
    lists_ports = True

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._ports: list[RdmaPort] = []
        self._devices: list[str] = []
        self._unused: set[str] = set()
        self._details: dict[str, _Details] = {}
        self._details_pace, self._search_pace = Every(_DETAILS_PERIOD_S), Every(_SEARCH_PERIOD_S)
        self._searching = False
        # By key. A port is in these once it has been active: in this boot, and steadily in any.
        self._used: dict[str, dict[str, Any]] = memory.of_boot.setdefault("ports", {})
        self._steady: dict[str, dict[str, Any]] = memory.lasting.setdefault("ports", {})

    def look(self, look: Look) -> Sight:
        devices = names_in(f"{look.root}/sys/class/infiniband")
        self._searching = self._search_pace.due(look.now_s) or devices != self._devices
        in_detail = self._details_pace.due(look.now_s) or self._searching
        if self._searching:
            self._devices = devices
            self._search(look.root)
        if in_detail:
            self._unused = unused_parts(look.root)
            self._forget_unused()
        sight = Sight()
        for port in self._ports:
            self._look_at(port, look, in_detail, sight)
        present = {port.key for port in self._ports}
        for key in sorted((self._used.keys() | self._steady.keys()) - present):
            if known := self._expected(key, look):
                sight.findings.append(_gone(known, look.root))
        return sight

    def _search(self, root: Path) -> None:
        self._ports = find_ports(root)
        self._details.clear()
        present = {port.key for port in self._ports}
        bonded = {_adapter(port.pci) for port in self._ports if port.pci and "bond" in port.name}
        seen = set(self.memory.lasting.get("seen", ()))
        newcomers = {port.name: port.key for port in self._ports if port.key not in seen}
        for records in (self._used, self._steady):
            for key in records.keys() - present:
                if _adapter(records[key]["pci"] or "") in bonded:
                    del records[key]
                elif moved := newcomers.get(records[key]["name"]):
                    records[moved] = records.pop(key)  # the same port, at another PCI address
        self.memory.lasting["seen"] = sorted(present | seen)

    def _forget_unused(self) -> None:
        for records in (self._used, self._steady) if self._unused else ():
            for key in [key for key, known in records.items() if known["name"] in self._unused]:
                del records[key]

    def _expected(self, key: str, look: Look) -> dict[str, Any] | None:
        """Asked of a port that is not active. One that was dead before a reboot gets no time to start."""
        if used := self._used.get(key):
            self._steady[key] = {name: used[name] for name in ("name", "pci", "rate")} | {"dead": True}
            return used
        steady = self._steady.get(key)
        if steady and not look.is_booting:
            steady["dead"] = True
        return steady if steady and steady.get("dead") else None

    def _look_at(self, port: RdmaPort, look: Look, in_detail: bool, sight: Sight) -> None:
        state = port.read_state()
        if not state.startswith("ACTIVE"):
            self._look_at_inactive(port, state, look, sight)
            return
        if in_detail or port.key not in self._details:
            self._details[port.key] = self._examine(port, look)
            received, sent = port.read_bytes("port_rcv_data"), port.read_bytes("port_xmit_data")
            if received is not None or sent is not None:
                sight.traffic.append(Traffic(port.name, look.now_s, received, sent))
        details = self._details[port.key]
        sight.ports.append(details.port)
        sight.findings += details.findings
        sight.notes += details.notes

    def _look_at_inactive(self, port: RdmaPort, state: str, look: Look, sight: Sight) -> None:
        self._details.pop(port.key, None)
        physical = state and port.read_state("phys_state")
        words = ", ".join(filter(None, (state, physical))) or "unreadable"
        sight.ports.append(
            Port(port.name, port.link_layer, False, words, excused=not state or port.name in self._unused)
        )
        known = self._expected(port.key, look)
        if not state:
            if known and port.pci and not answers_on_bus(look.root, port.pci):
                sight.findings.append(_gone(known, look.root))
            elif port.name not in self._unused:
                sight.findings.append(unchecked(self.name, "the port's state cannot be read", port.name))
        elif known:
            known["name"] = port.name
            sight.findings.append(_down(port, state))
            if used := self._used.get(port.key):
                used["drops"] += used["up"]
                used["up"] = False
                used["errors"].clear()  # a link that goes down and trains again makes some
                _drops(port, used, look.now_s)

    def _examine(self, port: RdmaPort, look: Look) -> _Details:
        rate = port.read_rate_gbit_s()
        details = _Details(
            Port(port.name, port.link_layer, True, "ACTIVE", rate, excused=port.name in self._unused)
        )
        if port.name in self._unused:
            return details
        used = self._used.get(port.key)
        if used is None:
            used = self._used[port.key] = {"since_s": look.now_s, "drops": 0, "flaps": {}, "errors": {}}
        best = max(rate or 0, used.get("rate", 0), self._steady.get(port.key, {}).get("rate", 0))
        known = {"name": port.name, "pci": port.pci, "rate": best}
        used.update(known, up=True)
        self._steady.get(port.key, {}).pop("dead", None)
        if look.now_s - used["since_s"] >= _STEADY_S:
            self._steady[port.key] = known
        if rate and rate < best:
            details.findings.append(_slow(port, rate, best))
        details.findings += _signal(port, used, look.now_s)
        details.findings += self._narrow(port)
        if port.link_layer == "Ethernet":
            details.findings += self._gid(port, used, look.root)
        counters = used["flaps"] | used["errors"]
        if full := [
            name for name, top in _TOPS.items() if name in counters and counters[name]["value"] == top
        ]:
            text = f"counters at their top, which show nothing more until they are reset: {', '.join(full)}"
            details.notes.append(Note(port.name, text))
        return details

    def _narrow(self, port: RdmaPort) -> Iterator[Finding]:
        if not port.pci or not port.full_width:
            return
        width = port.read_width()
        if not width or width >= port.full_width:
            return
        adapter = _adapter(port.pci)
        sharing = (p for p in self._ports if p.key in self._used and _adapter(p.pci or "") == adapter)
        if next(sharing) is port:  # one link, one finding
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

    def _gid(self, port: RdmaPort, used: dict[str, Any], root: Path) -> Iterator[Finding]:
        gid, indexes = used.get("gid", ("", []))
        if all(port.read_gid(index) == gid for index in indexes) and (gid or not self._searching):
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


def _adapter(pci: str) -> str:
    return pci.rpartition(".")[0]


def _listed(indexes: list[int]) -> str:
    return " and ".join(map(str, indexes))


def _drops(port: RdmaPort, used: dict[str, Any], now_s: float) -> int:
    """The adapter's count sees drops between looks; ours goes on where that one is full or absent."""
    rise = partial(recent_rise, used["flaps"], now_s=now_s, window_s=_WINDOW_S)
    return max(
        rise("seen", used["drops"]),
        rise("link_downed", port.read_counter("link_downed")),
        rise("carrier", port.read_carrier_losses()),
    )


def _signal(port: RdmaPort, used: dict[str, Any], now_s: float) -> Iterator[Finding]:
    drops = _drops(port, used, now_s)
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


def _slow(port: RdmaPort, rate_gbit_s: float, best_gbit_s: float) -> Finding:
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


def _down(port: RdmaPort, logical: str) -> Finding:
    if logical in ("INIT", "ARMED"):
        state, action = State.WARNING, Action.CHECK_NETWORK
        reason = "the link is up, but no subnet manager has activated the port"
    elif port.is_switched_off():
        state, action = State.WARNING, Action.FIX_CONFIGURATION
        reason = "the port was active, and its network interface has been switched off"
    else:
        state, action, reason = State.FAULTY, Action.CHECK_CABLE, "the port was active, and is down"
    # Not the physical state, which wavers while the link tries to train.
    evidence = (f"Its state is {logical}, not ACTIVE", how_to_retire(port.name))
    return Finding(port.name, state, Kind.PORT_DOWN, reason, action, evidence=evidence)


def _gone(known: dict[str, Any], root: Path) -> Finding:
    name, pci = known["name"], known["pci"]
    if pci and answers_on_bus(root, pci):
        state, action = State.WARNING, Action.CHECK_NODE
        reason = "the port was active, and its driver no longer lists it"
        evidence = f"The adapter still answers at {pci}: its driver or firmware stopped, or a guest has it"
    else:
        state, action, reason = State.FAULTY, Action.RESEAT, "the port was active, and its adapter is gone"
        evidence = f"Nothing answers at {pci}" if pci else "It is not in /sys/class/infiniband"
    # After a reboot, another port may have its name.
    return Finding(
        name, state, Kind.PORT_DOWN, reason, action, evidence=(evidence, how_to_retire(name)), part=pci
    )
