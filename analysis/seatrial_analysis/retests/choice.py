"""Which nodes a retest takes for which stages, and the good peers that they are judged beside."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Finding, Kind, node_of
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.retests.review import MOVED_TO, SLOT_FILLED_FROM

LEAST_NODES = 4
_SIBLING_SWITCHES = 2
_OF_PORTS = (Kind.PORT_DOWN, Kind.PORT_SLOW, Kind.PORT_FLAPPING, Kind.PORT_ERRORS)
_OF_POWER_AND_HEAT = (Kind.THERMAL, Kind.POWER_BRAKE, Kind.SLOWDOWN, Kind.FAN, Kind.POWER_SUPPLY, Kind.SENSOR)
# The workloads that would bring such a finding out, the best first.
_LOADS: dict[Kind, tuple[str, ...]] = {
    **dict.fromkeys(_OF_PORTS, ("links", "scaling")),
    **dict.fromkeys((Kind.NVLINK, Kind.FABRIC), ("collectives", "train")),
    **dict.fromkeys((Kind.ECC, Kind.ROW_REMAP, Kind.RETIRED_PAGES), ("memory",)),
    **dict.fromkeys(_OF_POWER_AND_HEAT, ("soak",)),
    Kind.PCIE: ("host-copy",),
}
_ANY_LOAD = ("matmul", "soak", "train")

Records = Mapping[str, NodeRecord]


def stage_for(finding: Finding, workloads: Mapping[str, str]) -> str:
    """Its own stage, or else the one whose load suits it. `workloads` is by stage."""
    if finding.stage and finding.stage in workloads:
        return finding.stage
    wanted = (*_LOADS.get(finding.kind, ()), *_ANY_LOAD)
    suited = (stage for each in wanted for stage, workload in workloads.items() if workload == each)
    return next(suited, next(iter(workloads)))


def cards_of(records: Records) -> dict[str, tuple[str, Device]]:
    """Each GPU with its subject, by UUID."""
    return {
        device.uuid: (f"{name}/{device.label}", device)
        for name, record in records.items()
        for device in (record.inventory.devices if record.inventory else ())
        if device.kind is DeviceKind.GPU
    }


class CardMoves:
    """How the cards stand now, against where the run saw them."""

    def __init__(self, then: Records, now: Records) -> None:
        self._then, self._now = cards_of(then), cards_of(now)
        self._slots = {(node_of(place), card.pci): uuid for uuid, (place, card) in self._now.items()}
        self._known_nodes = {name for name, record in then.items() if record.inventory}
        self._absent_nodes = {name for name, record in now.items() if not record.inventory}

    def changed_nodes(self) -> set[str]:
        """Those of the run that have gained a card, or given one to another node."""
        changed = set()
        for uuid, (subject, _) in self._now.items():
            origin = node_of(self._then[uuid][0]) if uuid in self._then else None
            if origin != node_of(subject):
                changed |= {origin, node_of(subject)} & self._known_nodes
        return {name for name in changed if name}

    def place_of(self, finding: Finding) -> str:
        """The node that has its card now."""
        return node_of(self._now[finding.uuid][0] if finding.uuid in self._now else finding.subject)

    def donor_of(self, finding: Finding) -> str | None:
        """Where the card in its slot came from, if that is neither its own nor a new one."""
        uuid = (
            self._slots.get((node_of(finding.subject), finding.pci)) if finding.uuid and finding.pci else None
        )
        if uuid is None or uuid == finding.uuid or uuid not in self._then:
            return None
        return self._then[uuid][0] if self._then[uuid][0] != self._now[uuid][0] else None

    def noted(self, finding: Finding) -> Finding:
        """With where its card is. What an earlier retest noted holds while that node cannot be asked."""

        def still_holds(line: str) -> bool:
            marks = [mark for mark in (MOVED_TO, SLOT_FILLED_FROM) if line.startswith(mark)]
            unseen = finding.uuid not in self._now
            return not marks or (unseen and node_of(line.removeprefix(marks[0])) in self._absent_nodes)

        lines = list(filter(still_holds, finding.evidence))
        if self.place_of(finding) != node_of(finding.subject):
            lines.append(f"{MOVED_TO}{self._now[finding.uuid or ''][0]}")
        elif donor := self.donor_of(finding):
            lines.append(f"{SLOT_FILLED_FROM}{donor}")
        return replace(finding, evidence=tuple(dict.fromkeys(lines)))


def members_of(switch: str, records: Records) -> set[str]:
    return {name for name, record in records.items() if switch in record.switches}


def beside_switch(switch: str, records: Records, good: Collection[str]) -> set[str]:
    """The good nodes of two more switches of its level, under the same one above where there are such."""
    path = next((each.switches for each in records.values() if switch in each.switches), None)
    if path is None:
        return set()
    level = path.index(switch)
    others: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for name in good:
        if switch not in (own := records[name].switches) and len(own) > level:
            others[own[level:]].add(name)
    nearest = sorted(others, key=lambda own: (-len(set(own) & set(path)), -len(others[own]), own))
    return {name for own in nearest[:_SIBLING_SWITCHES] for name in others[own]}


def choose_peers(
    suspects: Collection[str], candidates: Sequence[str], records: Records, least_nodes: int = LEAST_NODES
) -> list[str]:
    """Like nodes, enough to outnumber the suspects of each kind. Earlier candidates are preferred."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in candidates:
        alike[_hardware(records[name])].append(name)
    kinds: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in sorted(suspects):
        own = _hardware(records[name]) if name in records else ()
        # A node that is absent, or short of a card, is taken for one of the commonest that it could be.
        could_be = [each for each in alike if not own or not Counter(own) - Counter(each)]
        if could_be:
            kinds[own if own in alike else max(could_be, key=lambda each: len(alike[each]))].append(name)
    peers: list[str] = []
    for hardware, names in kinds.items():
        wanted = max(len(names) + 1, least_nodes - len(names))
        peers += _nearest_first(alike[hardware], names, records)[:wanted]
    return peers


def _hardware(record: NodeRecord) -> tuple[str, ...]:
    return tuple(sorted(device.model for device in record.inventory.devices)) if record.inventory else ()


def _nearest_first(candidates: Sequence[str], suspects: Iterable[str], records: Records) -> list[str]:
    """Each suspect in turn takes one from under its own switch."""
    by_switch: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in candidates:
        by_switch[records[name].switches[:1]].append(name)
    shares = Counter(records[name].switches[:1] for name in suspects if name in records)
    turns = [by_switch[own][start::number] for own, number in shares.items() for start in range(number)]
    near = [name for names in zip_longest(*turns) for name in names if name]
    return list(dict.fromkeys([*near, *candidates]))
