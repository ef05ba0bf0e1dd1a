"""What comparing pairs with each other cannot show: a rail that all share, the speed itself, idle uplinks."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import FLEET, SWITCH, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.links.levels import FULL_LOAD, Crossing, Level, reference_of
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
    """Names each uplink that has no finding, and yet was not seen to carry its nodes' traffic."""
    level, *above = search.levels
    sizes = Counter(switch for node in nodes.values() for switch in node.switches)
    placed = sum(bool(node.switches) for node in nodes.values())
    switches = {
        each for node in level.domains for each in search.paths[node] if sizes[each] < placed
    } - blamed
    loads = _most_at_once(search, lambda *_: 1)
    leaves = switches.intersection(level.domains.values())
    # Where its only match in size is at fault, nothing could have loaded it.
    good = sorted(len(above[0].nodes_under.get(each, ())) for each in leaves) if above else []
    possible = {leaf: min(most, good[-2]) for leaf, most in above[0].full_loads.items()} if good[1:] else {}
    for leaf in sorted(each for each in leaves if loads[each] < FULL_LOAD * possible.get(each, 0)):
        switches.remove(leaf)
        pairs = round(loads[leaf])
        reason = f"its uplink carried {count(pairs, 'pair')} at once, of the {possible[leaf]} that judge it"
        figures = pairs, possible[leaf], "pairs"
        remarks.findings.append(
            Finding(SWITCH + leaf, State.UNTESTED, Kind.TOO_FEW_NODES, reason, Action.RETEST, stage, *figures)
        )
    passed = _most_at_once(search, lambda each, crossing: crossing.passed and not each.slow_together)
    at_the_floor = _most_at_once(search, lambda each, crossing: (crossing.gb_s or 0) / (each.floor_gb_s or 1))
    # The finding on a level that is slow as a whole names them.
    switches -= {end for each in above if each.slow_together for c in each.crossings for end in c.ends}
    inside = sum(each.gb_s is not None and not search.crossed(each.ends) for each in level.crossings)
    no_yardstick = inside < 2 and len(level.members_under) < 3
    by_gap: dict[str, list[str]] = defaultdict(list)
    for switch in sorted(switches):
        if gap := _gap_in(loads[switch], passed[switch], at_the_floor[switch], sizes[switch]):
            by_gap[gap].append(switch)
        elif no_yardstick:
            by_gap["could not be judged: too few pairs ran under one switch to compare with"].append(switch)
    for gap, names in sorted(by_gap.items(), reverse=True):
        remarks.notes.append(Note(FLEET, f"the uplinks of {fold(names)} {gap}", stage))


def _most_at_once(search: LinkSearch, weight: Callable[[Level, Crossing], float]) -> dict[str, float]:
    """The pairs of each uplink's best round, so weighted. Tests further up the tree cross those below too."""
    at_once: dict[tuple[str, int], float] = defaultdict(float)
    for level in search.levels[1:]:
        for crossing in level.crossings:
            for test in crossing.tests:
                for switch in search.crossed(test.nodes):
                    at_once[switch, test.round] += weight(level, crossing)
    most: dict[str, float] = defaultdict(int)
    for (switch, _), pairs in at_once.items():
        most[switch] = max(most[switch], pairs)
    return most


def _gap_in(pairs: float, passed_pairs: float, pairs_at_the_floor: float, nodes: int) -> str | None:
    remedy = "a test takes as many good nodes under another switch"
    if not pairs:
        return f"were not tested: {remedy}"
    if pairs < FULL_LOAD * nodes:
        carried = f"carried under {FULL_LOAD:.0%} of their nodes' traffic"
        return f"{carried}, so a partial loss would not show: {remedy}"
    if passed_pairs < FULL_LOAD * nodes:
        return "could not be told from others on the path: they were loaded only in tests that fell short"
    if max(passed_pairs, pairs_at_the_floor) < nodes:
        return f"passed under a part of their load, but carried less than a full one takes: {remedy}"
    return None
