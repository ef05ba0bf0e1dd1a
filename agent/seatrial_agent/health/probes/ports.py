"""InfiniBand and RoCE ports that have been up and should be. The collector compares them with peers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seatrial_agent.health import port_quality
from seatrial_agent.health.host_rules import unchecked
from seatrial_agent.health.pace import Every
from seatrial_agent.health.probe import Look, Memory, Probe, Sight
from seatrial_agent.health.unused_parts import how_to_retire, unused_parts
from seatrial_agent.probes.files import names_in
from seatrial_agent.probes.rdma import RdmaPort, answers_on_bus, find_ports, hardware_ports
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.health.records import Port
from seatrial_analysis.telemetry import Traffic

_DETAILS_PERIOD_S = 2.0  # every second look: most of a port's files cost a firmware command
_SEARCH_PERIOD_S = 60.0
_STEADY_S = 600.0  # in use for this long, a port is expected after a reboot too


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
        self._ports = hardware_ports(find_ports(root))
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
                port_quality.count_drops(port, used, look.now_s)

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
            details.findings.append(port_quality.slow(port, rate, best))
        details.findings += port_quality.bad_signal(port, used, look.now_s)
        if self._speaks_for_adapter(port):
            details.findings += port_quality.narrow_pcie(port)
        if port.link_layer == "Ethernet":
            details.findings += port_quality.changed_gid(port, used, look.root, search=self._searching)
        details.notes += port_quality.full_counters(port, used)
        return details

    def _speaks_for_adapter(self, port: RdmaPort) -> bool:
        """Its ports share one PCIe link, which gets one finding."""
        adapter = _adapter(port.pci or "")
        sharing = (p for p in self._ports if p.key in self._used and _adapter(p.pci or "") == adapter)
        return next(sharing) is port


def _adapter(pci: str) -> str:
    return pci.rpartition(".")[0]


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
