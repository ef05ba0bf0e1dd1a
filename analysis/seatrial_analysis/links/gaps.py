"""What comparing pairs with each other cannot show: a rail that all share, the speed itself, idle uplinks."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import FLEET, SWITCH, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.links.levels import FULL_LOAD, Level, reference_of
from seatrial_analysis.links.port_floor import BITS
from seatrial_analysis.links.search import LinkSearch
from seatrial_analysis.wording import count, figure

UNIT = "GB/s"


def rails_part(rails: Collection[int]) -> str:
    return f"rail{'s' * (len(rails) > 1)} {', '.join(map(str, rails))}"


def rails_in(part: str | None) -> list[int]:
    """The reverse of `rails_part`; none for any other part."""
    listed = re.fullmatch(r"rails? (\d+(?:, \d+)*)", part or "")
    return [int(each) for each in listed[1].split(", ")] if listed else []


def judge_rails(
    remarks: Remarks, level: Level, nodes: Mapping[str, NodeRecord], narrow_cards: set[str], stage: str
) -> None:
    """Against each other. `narrow_cards` have a finding on their PCIe link."""
    tests = [each.tests[0] for each in level.crossings if each.gb_s is not None]
    references = level.rail_references_gb_s
    rails = [
        rail
        for rail in level.weak_rails
        if any(
            narrow_cards.isdisjoint(r.subject for r in t.job.ranks[rail :: len(references)]) for t in tests
        )
    ]
    if not rails:
        return
    names = {node for test in tests for node in test.nodes}
    gb_s, expected = min(references[rail] for rail in rails), reference_of(references)
    labels = ", ".join(tests[0].job.ranks[rail].device.label for rail in rails)
    reason = (
        f"even the better pairs of {fold(names)} are slow on {rails_part(rails)} (of {labels}): "
        f"{figure(gb_s)} {UNIT}, {1 - gb_s / expected:.0%} below the {figure(expected)} of the other rails"
    )
    ports = max(len(each.rdma_ports) if (each := nodes[name].inventory) else 0 for name in names)
    has = f"{count(ports, 'active RDMA port')} for {len(references)} devices"
    # Shared adapters are far from half of the cards or more. A dead rail switch takes just one port.
    if ports < len(references) <= 2 * len(rails):
        remarks.notes.append(Note(FLEET, f"{reason}; that may be by design, as the nodes have {has}", stage))
        return
    evidence = (
        f"the rails have {', '.join(map(figure, references))} {UNIT}; the nodes have {has}",
        "this assumes that all rails are built alike: if so, check its switch and its adapters' settings",
    )
    figures = gb_s, expected, UNIT, evidence
    remarks.findings.append(
        Finding(
            FLEET,
            State.WARNING,
            Kind.LINK,
            reason,
            Action.CHECK_NETWORK,
            stage,
            *figures,
            part=rails_part(rails),
        )
    )


def judge_speed(remarks: Remarks, level: Level, hardware: str, stage: str) -> None:
    """Where the plan sets no minimum."""
    if level.floor_gb_s or level.reference_gb_s is None:
        return
    floor = level.by_ports
    if floor and floor.missed:
        reason = (
            f"even the better pairs of {hardware} reach only {figure(floor.rail_gb_s)} {UNIT} on their best "
            f"rail, over ports of {floor.port_gbit_s:g} Gb/s; "
            f"at least {figure(floor.floor_gb_s)} {UNIT} was expected"
        )
        evidence = [
            f"on {fold({node for each in level.crossings for node in each.ends})}",
            "check GPUDirect RDMA, PCIe ACS, the NCCL_* variables, and the fabric's flow control",
            "if the fabric is that slow by design, set the stage's minimum",
        ]
        if len(level.domains) == 2:
            evidence.insert(1, "of only two nodes, either one's own links would do the same")
        figures = floor.rail_gb_s, floor.floor_gb_s, UNIT, tuple(evidence)
        remarks.findings.append(
            Finding(FLEET, State.WARNING, Kind.LINK, reason, Action.FIX_CONFIGURATION, stage, *figures)
        )
        return
    how = f"held only to {figure(floor.floor_gb_s)} {UNIT} on a rail" if floor else "not judged"
    rail_gb_s = reference_of(level.rail_references_gb_s or [level.reference_gb_s])
    text = (
        f"absolute speed was {how}, as the stage sets no minimum: good pairs of {hardware} reach "
        f"{figure(level.reference_gb_s)} {UNIT}, and {figure(BITS * rail_gb_s)} Gb/s on one rail. "
        "Hold that against the ports' rate"
    )
    remarks.notes.append(Note(FLEET, text, stage))


def judge_loads(
    remarks: Remarks, search: LinkSearch, nodes: Mapping[str, NodeRecord], blamed: set[str], stage: str
) -> None:
    """Of the uplinks of the nodes' own switches. Tests further up the tree cross those too."""
    level, *above = search.levels
    at_once = Counter(
        (search.paths[node][0], test.round)
        for each in above
        for crossing in each.crossings
        for test in crossing.tests
        for node in test.nodes
    )
    loads = Counter[str]()
    for (leaf, _), pairs in at_once.items():
        loads[leaf] = max(loads[leaf], pairs)
    sizes = Counter(node.switches[0] for node in nodes.values() if node.switches)
    leaves = set(level.domains.values()) - {""} - blamed if len(sizes) > 1 else set()
    # Where its only match in size is at fault, nothing could have loaded it.
    good = sorted(len(above[0].nodes_under.get(each, ())) for each in leaves) if above else []
    possible = {leaf: min(most, good[-2]) for leaf, most in above[0].full_loads.items()} if good[1:] else {}
    for leaf in sorted(each for each in leaves if loads[each] < FULL_LOAD * possible.get(each, 0)):
        leaves.remove(leaf)
        reason = (
            f"its uplink carried {count(loads[leaf], 'pair')} at once, of the {possible[leaf]} that judge it"
        )
        figures = loads[leaf], possible[leaf], "pairs"
        remarks.findings.append(
            Finding(SWITCH + leaf, State.UNTESTED, Kind.TOO_FEW_NODES, reason, Action.RETEST, stage, *figures)
        )
    for names, what in (
        ([each for each in leaves if not loads[each]], "were not tested"),
        (
            [each for each in leaves if 0 < loads[each] < FULL_LOAD * sizes[each]],
            f"carried under {FULL_LOAD:.0%} of their nodes' traffic, so a partial loss would not show",
        ),
    ):
        if names:
            text = (
                f"the uplinks of {fold(names)} {what}: a test takes as many good nodes under another switch"
            )
            remarks.notes.append(Note(FLEET, text, stage))
