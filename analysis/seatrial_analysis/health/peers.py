"""What sets a node apart from its peers: its software and settings, and its network ports.

Peers are the nodes of one cluster with the same model of GPU. It takes three to have a majority.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

from seatrial_analysis.delivery import about, main_model
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.health.records import Port
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.stats.majority import majority
from seatrial_analysis.stats.outliers import MIN_PEERS
from seatrial_analysis.wording import count

_VERSIONS = {
    "driver": "driver",
    "kernel": "kernel",
    "torch": "torch",
    "nccl": "NCCL",
    "nccl_plugins": "NCCL plugins",
    "transformers": "transformers",
    "rdma_driver": "RDMA driver",
    "nic_firmware": "NIC firmware",
}
_ABSENT = "none"
# More nodes than this apart from the rest are a rollout or a split, and one finding.
_MOST_ODD_NODES, _MOST_ODD_SHARE = 3, 0.1
_MOST_NAMED = 5
_MAX_LIST_CHARS = 200


@dataclass(frozen=True, slots=True)
class Peer:
    name: str
    cluster: str
    inventory: Inventory
    ports: Sequence[Port] | None = None  # None until it has told them


def judge_peers(nodes: Iterable[Peer]) -> list[Finding]:
    groups: dict[tuple[str, str, bool], list[Peer]] = defaultdict(list)
    for node in nodes:
        if model := main_model(node.inventory):
            groups[node.cluster, model, node.inventory.simulated].append(node)
    findings: list[Finding] = []
    for (cluster, model, _), peers in groups.items():
        group = f"{model} nodes of {cluster}" if cluster else f"{model} nodes"
        for name, title in _VERSIONS.items():
            versions = {peer.name: peer.inventory.versions.get(name, _ABSENT) for peer in peers}
            findings += _version_drift(group, title, versions)
        cards = [
            (peer.name, card)
            for peer in peers
            for card in peer.inventory.devices
            if card.kind is DeviceKind.GPU and card.model == model
        ]
        findings += _card_drift(group, "VBIOS", [(node, c, c.vbios) for node, c in cards if c.vbios])
        limits = [(node, card, f"{card.power_limit_w:.0f} W") for node, card in cards if card.power_limit_w]
        findings += _card_drift(group, "power limit", limits)
        findings += _odd_ports({peer.name: peer.ports for peer in peers if peer.ports is not None})
    return findings


def beyond(own: Sequence[Finding], by_peers: Iterable[Finding]) -> Iterator[Finding]:
    """Those that say more than the node has said of itself."""
    said = {(finding.subject, finding.kind) for finding in own}
    for finding in by_peers:
        only_a_count = finding.kind is Kind.PORT_DOWN and "/" not in finding.subject
        explained = only_a_count and any(kind is Kind.PORT_DOWN for _, kind in said)
        if not explained and (finding.subject, finding.kind) not in said:
            yield finding


def _few(odd_nodes: int, nodes: int) -> bool:
    return odd_nodes <= max(_MOST_ODD_NODES, _MOST_ODD_SHARE * nodes)


def _version_drift(group: str, title: str, versions: Mapping[str, str]) -> Iterator[Finding]:
    usual = majority(list(versions.values()), MIN_PEERS)
    odd = {node: version for node, version in versions.items() if version != usual}
    if usual is not None and _few(len(odd), len(versions)):
        for node, version in odd.items():
            yield _drift(node, title, f"its {title}: {version}, where most {group} have {usual}")
    elif len(set(versions.values())) > 1:
        yield _split(group, title, versions.items())


def _card_drift(group: str, title: str, cards: Sequence[tuple[str, Device, str]]) -> Iterator[Finding]:
    usual = majority([value for _, _, value in cards], MIN_PEERS)
    cards_by_node = Counter(node for node, _, _ in cards)
    odd: dict[str, list[tuple[Device, str]]] = defaultdict(list)
    for node, card, value in cards:
        if value != usual:
            odd[node].append((card, value))
    if usual is None or not _few(len(odd), len(cards_by_node)):
        if len({value for _, _, value in cards}) > 1:
            yield _split(group, title, [(node, value) for node, _, value in cards])
        return
    for node, own in odd.items():
        peers = f"where most cards of the {group} have {usual}"
        if 1 < len(own) == cards_by_node[node] and len({value for _, value in own}) == 1:
            yield _drift(node, title, f"its cards' {title}: {own[0][1]}, {peers}")
        else:
            for card, value in own:
                yield about(_drift(f"{node}/{card.label}", title, f"its {title}: {value}, {peers}"), card)


def _drift(subject: str, part: str, reason: str, evidence: tuple[str, ...] = ()) -> Finding:
    return Finding(
        subject, State.WARNING, Kind.DRIFT, reason, Action.FIX_CONFIGURATION, evidence=evidence, part=part
    )


def _split(group: str, title: str, values: Iterable[tuple[str, str]]) -> Finding:
    nodes: dict[str, set[str]] = defaultdict(set)
    for node, value in values:
        nodes[value].add(node)
    commonest = sorted(nodes.items(), key=lambda each: (-len(each[1]), each[0]))[:_MOST_NAMED]
    evidence = tuple(f"{value}: {fold(names)[:_MAX_LIST_CHARS]}" for value, names in commonest)
    reason = f"the {group} differ in their {title}: {count(len(nodes), 'kind')}, where one is expected"
    return _drift(FLEET, f"{title} of the {group}", reason, evidence)


def _odd_ports(ports: Mapping[str, Sequence[Port]]) -> Iterator[Finding]:
    """A node is held to its peers' count and rates first: ports need not have the same names everywhere."""
    active = {node: {p.name: p for p in own if p.active} for node, own in ports.items()}
    if len(active) < MIN_PEERS:
        return
    # What more than half of them reach, so that many different faults do not hide each other.
    due = median_low(map(len, active.values()))
    users = Counter(name for own in active.values() for name in own)
    usual_names = [name for name, number in sorted(users.items()) if 2 * number > len(active)]
    rates = {
        node: sorted((p.rate_gbit_s or 0 for p in own.values()), reverse=True) for node, own in active.items()
    }
    usual_rates = majority([tuple(each) for each in rates.values() if len(each) >= due], MIN_PEERS)
    rate_by_name = {
        name: majority([own[name].rate_gbit_s for own in active.values() if name in own], MIN_PEERS)
        for name in usual_names
    }
    for node, own in active.items():
        excused = {port.name for port in ports[node] if port.excused}
        own_due = due - len(excused.intersection(usual_names) - own.keys())
        if len(own) < own_due:
            lacking = [name for name in usual_names if name not in own and name not in excused]
            yield from _ports_down(node, ports[node], lacking, len(own), own_due)
        elif usual_rates and all(a >= b for a, b in zip(rates[node], usual_rates, strict=False)):
            continue
        for name, port in own.items():
            rate, usual = port.rate_gbit_s, rate_by_name.get(name)
            if rate and usual and rate < usual and not port.excused:
                reason = f"runs at {rate:g} Gb/s, where it runs at {usual:g} on most of the node's peers"
                yield _port_finding(f"{node}/{name}", Kind.PORT_SLOW, reason, rate, usual, "Gb/s")


def _ports_down(
    node: str, ports: Sequence[Port], lacking: Sequence[str], active: int, due: int
) -> Iterator[Finding]:
    tally = f"the node has {count(active, 'active port')}, and most of its peers have {due}"
    states = {port.name: port.state for port in ports}
    if len(lacking) != due - active:
        yield _port_finding(node, Kind.PORT_DOWN, tally, active, due, "ports")
        return
    for name in lacking:
        what = f"is down ({states[name]})" if name in states else "is missing"
        yield _port_finding(f"{node}/{name}", Kind.PORT_DOWN, f"{what}: {tally}", active, due, "ports")


def _port_finding(subject: str, kind: Kind, reason: str, measured: float, due: float, unit: str) -> Finding:
    return Finding(subject, State.WARNING, kind, reason, Action.CHECK_CABLE, None, measured, due, unit)
