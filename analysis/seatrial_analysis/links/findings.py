"""Findings from a search for bad links: on a node, on a switch, or else on the fleet."""

import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import FLEET, SWITCH, Action, Cause, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.links.failures import is_spoiled
from seatrial_analysis.links.gaps import UNIT, judge_loads, judge_rails, rails_part
from seatrial_analysis.links.isolation import Pair, ordered
from seatrial_analysis.links.levels import Crossing, Level
from seatrial_analysis.links.search import LinkSearch
from seatrial_analysis.models.failures import finding_on_node, tasks_of
from seatrial_analysis.models.figures import transport_of
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.wording import count, figure

_MOST_LISTED = 6


class LinkFindings:
    def __init__(
        self,
        search: LinkSearch,
        stage: str,
        nodes: Mapping[str, NodeRecord],
        earlier: Sequence[Finding],
        run_stopped: bool,
    ) -> None:
        self.remarks = Remarks()
        self._search, self._stage, self._nodes = search, stage, nodes
        self._narrow_cards = {
            each.subject for each in earlier if Cause.PCIE is each.cause or Kind.PCIE is each.kind
        }
        self._blamed_switches: set[str] = set()
        self.remarks.findings += search.failures.findings(
            stage, search.levels[0].isolation.sound, run_stopped
        )
        for level in search.levels:
            self._blame(level)
        for level in search.levels:
            self._slow_together(level)
            self._paths(level)
        judge_rails(self.remarks, search.levels[0], nodes, self._narrow_cards, stage)
        if search.is_complete and not run_stopped:
            self._untested()
            self._lone_crashes()
            judge_loads(self.remarks, search, nodes, self._blamed_switches, stage)

    def _blame(self, level: Level) -> None:
        if level.number:
            for switch in sorted(level.blamed):
                self._blame_switch(level, switch)
            return
        crashes = {node: self._crash(level, node, level.against(node)) for node in level.blamed}
        excused = self._blame_whole_switches(level, {node for node in crashes if not crashes[node]})
        for node in sorted(crashes.keys() - excused):
            crossings = level.against(node)
            finding = _marked_if_unconfirmed(
                crashes[node] or self._finding(level, node, crossings), level, node
            )
            if crashes[node]:
                self.remarks.findings.append(finding)
            else:
                self._add_on_node(level, finding, crossings)

    def _blame_switch(self, level: Level, blamed: str) -> None:
        failures = self._search.narrowed(level, blamed) or {blamed: level.against(blamed)}
        for switch in sorted(failures.keys() - (self._blamed_switches - {blamed})):
            self._blamed_switches.add(switch)
            finding = _marked_if_unconfirmed(self._finding(level, switch, failures[switch]), level, blamed)
            finding = self._beside_rivals(finding, failures[switch])
            self.remarks.findings.append(replace(finding, subject=SWITCH + switch))

    def _beside_rivals(self, finding: Finding, crossings: Sequence[Crossing]) -> Finding:
        """No firm accusation, where an uplink on the path would explain the same tests."""
        if not (rivals := self._search.rivals(finding.subject, crossings)):
            return finding
        uplinks = f"the uplink of {fold(rivals)}"
        doubt = f"its tests also crossed {uplinks}, which never did better and may be the cause instead"
        finding = replace(finding, evidence=(*finding.evidence, doubt))
        if finding.kind is not Kind.LINK or finding.action is Action.FIX_CONFIGURATION:
            return finding
        reason = f"{finding.reason}; no test could tell the link of {finding.subject} from {uplinks}"
        return replace(finding, state=State.WARNING, reason=reason, action=Action.CHECK_NETWORK)

    def _crash(self, level: Level, node: str, crossings: Sequence[Crossing]) -> Finding | None:
        """If it was its own worker that died, each time."""
        own = {test.job.task for test in self._search.failures.crashes.get(node, ())}
        tasks = [each.tests[0].job.task for each in crossings]
        if not own.issuperset(tasks):
            return None
        evidence = tuple(self._describe(level, each) for each in crossings[:_MOST_LISTED])
        return finding_on_node(
            self._search.failures.breakdowns[tasks[-1]], node, State.FAULTY, self._stage, evidence
        )

    def _lone_crashes(self) -> None:
        accused = {each.subject for each in self.remarks.findings}
        for node, tests in self._search.failures.crashes.items():
            if left := [test.job for test in tests if accused.isdisjoint(test.nodes)]:
                text = f"a worker died in {tasks_of(left)}, but not with a second good partner"
                self.remarks.notes.append(Note(node, text, self._stage))

    def _blame_whole_switches(self, level: Level, blamed: Collection[str]) -> set[str]:
        """Nodes do not all go bad at once. Returns those that their switch accounts for."""
        excused = set()
        for switch, nodes in level.members_under.items():
            if switch and len(nodes) > 1 and all(node in blamed for node in nodes) and _alike(level, nodes):
                excused.update(nodes)
                self._blamed_switches.add(switch)
                crossings = [c for c in level.crossings if not c.passed and set(nodes).intersection(c.ends)]
                finding = self._finding(level, switch, crossings)
                reason = f"every node under it ({fold(nodes)}) is affected: {finding.reason}"
                reason += "; their own links could not be told apart, so retest them after its repair"
                self.remarks.findings.append(
                    replace(finding, subject=SWITCH + switch, reason=reason, action=Action.CHECK_NETWORK)
                )
        return excused

    def _finding(self, level: Level, member: str, crossings: Sequence[Crossing]) -> Finding:
        what = "its uplink" if level.number else "its network"
        partners = (
            f"with each of {len(crossings)} good partners" if len(crossings) > 1 else "with a good partner"
        )
        evidence = tuple(self._describe(level, each) for each in crossings[:_MOST_LISTED])
        finding = Finding(member, State.WARNING, Kind.LINK, "", Action.CHECK_CABLE, self._stage, unit=UNIT)
        finding = replace(finding, evidence=evidence, expected=level.reference_gb_s)
        measured = [each for each in crossings if each.gb_s is not None]
        if all(map(_is_spoiled, crossings)):
            reason = f"sums were wrong {partners}: {self._breakdown(crossings[-1])}"
            action = Action.CHECK_NETWORK if level.number else Action.CHECK_NODE
            finding = replace(finding, measured=len(crossings), expected=0, unit="tests")
            return replace(finding, state=State.FAULTY, kind=Kind.CORRUPT, reason=reason, action=action)
        if not measured:
            reason = f"{what} broke down {partners}: {self._breakdown(crossings[-1])}"
            return replace(finding, state=State.FAULTY, reason=reason)
        rails, references = _common_rails(measured), level.rail_references_gb_s
        if 0 < len(rails) < len(references):
            rates = {n: statistics.median(each.tests[0].rails_gb_s[n] for each in measured) for n in rails}
            worst = min(rails, key=lambda rail: rates[rail] / references[rail])
            part = rails_part(rails)
            labels = ", ".join(self._label(measured[0], rail) for rail in rails)
            reason = (
                f"{what} is slow on {part} (of {labels}) {partners}: {_gap(rates[worst], references[worst])}"
            )
            return replace(
                finding, reason=reason, measured=rates[worst], expected=references[worst], part=part
            )
        gb_s = statistics.median(each.gb_s or 0 for each in measured)
        expected = statistics.median(each.expected_gb_s or 0 for each in measured)
        if rails and not any(each.slow for each in measured):
            gb_s = statistics.median(rate for each in measured for rate in each.tests[0].rails_gb_s)
            expected, finding = statistics.median(references), replace(finding, part=rails_part(rails))
        reason = f"{what} is slow {partners}: {_gap(gb_s, expected)}"
        if not level.number and not level.slow_together and gb_s < (level.floor_gb_s or 0):
            reason += f", and under the plan's minimum of {figure(level.floor_gb_s or 0)} {UNIT}"
        return replace(finding, reason=reason, measured=gb_s, expected=expected)

    def _add_on_node(self, level: Level, finding: Finding, crossings: Sequence[Crossing]) -> None:
        node = finding.subject
        rails = _common_rails([each for each in crossings if each.gb_s is not None])
        cards = [f"{node}/{self._label(crossings[0], rail, node)}" for rail in rails]
        if cards and self._narrow_cards.issuperset(cards):
            text = f"{finding.reason}, which the PCIe link of {' and '.join(cards)} explains"
            self.remarks.notes.append(Note(node, text, self._stage))
            return
        evidence, action = list(finding.evidence), finding.action
        usual = Counter(
            transport_of(each.tests[0].job) for each in level.crossings if each.passed
        ).most_common(1)
        own = {transport_of(each.tests[0].job) for each in crossings if each.gb_s is not None} - {None}
        if own and usual and usual[0][0] and usual[0][0] not in own:
            evidence.append(f"it used {' and '.join(map(str, own))}, where good pairs use {usual[0][0]}")
            action = Action.FIX_CONFIGURATION
        evidence += self._odd_software(node, level.isolation.sound)
        finding = replace(finding, evidence=tuple(evidence), action=action)
        self.remarks.findings.append(self._beside_rivals(finding, crossings))

    def _odd_software(self, node: str, sound: Collection[str]) -> list[str]:
        def versions(name: str) -> Mapping[str, str]:
            inventory = self._nodes[name].inventory
            return inventory.versions if inventory else {}

        known = {each for name in sound for each in versions(name).items()}
        return [
            f"no good node has its {name}, {version}: rule that out first"
            for name, version in versions(node).items()
            if (name, version) not in known
        ]

    def _slow_together(self, level: Level) -> None:
        if not level.slow_together:
            return
        gb_s, floor_gb_s = level.reference_gb_s or 0, level.floor_gb_s or 0
        members = {member for each in level.crossings for member in each.ends}
        evidence = [self._describe(level, each) for each in level.crossings[:_MOST_LISTED]]
        if level.number:
            inside = figure(self._search.levels[0].reference_gb_s or 0)
            reason = (
                f"pairs that cross between {fold(members)} at once get {figure(gb_s)} {UNIT}, "
                f"against {inside} under one switch; at least {figure(floor_gb_s)} was expected"
            )
            evidence.append("if the uplinks are oversubscribed by design, set the stage's oversubscription")
        else:
            reason = (
                f"even the better pairs of {fold(members)} reach only {figure(gb_s)} {UNIT}, "
                f"under the plan's minimum of {figure(floor_gb_s)}"
            )
        finding = Finding(FLEET, State.WARNING, Kind.LINK, reason, Action.CHECK_NETWORK, self._stage)
        self.remarks.findings.append(
            replace(finding, measured=gb_s, expected=floor_gb_s, unit=UNIT, evidence=tuple(evidence))
        )

    def _paths(self, level: Level) -> None:
        """Pairs that failed with neither end to blame. However many, they are one finding."""
        # Wrong sums have a finding of their own.
        failed = {ordered(*each.ends) for each in level.crossings if not (each.passed or _is_spoiled(each))}
        results = {
            pair: each
            for pair, each in level.isolation.unexplained().items()
            if pair in failed and not self._explained(level, pair)
        }
        lasting = {pair for pair, each in results.items() if not any(each)}
        for pair in sorted(results.keys() - lasting)[:_MOST_LISTED]:
            text = f"the link between {' and '.join(pair)} failed one test, but a retest was normal"
            self.remarks.notes.append(Note(FLEET, text, self._stage))
        crossings = [each for each in level.crossings if ordered(*each.ends) in lasting]
        if not crossings or not self._search.is_complete:
            return
        ends = Counter(member for pair in lasting for member in pair)
        which = f"the link between {' and '.join(ends)}"
        if len(lasting) > 1:
            which = f"{len(lasting):,} links among {fold(ends)}"
        rates = [each.gb_s for each in crossings if each.gb_s is not None]
        gb_s = statistics.median(rates) if rates else None
        how = f"broke down ({self._breakdown(crossings[-1])})" if gb_s is None else "ran slow"
        why = "each end is good with others, so look at the path, and at what differs in their software"
        if not level.isolation.sound.issuperset(ends):
            why = "no good partner was there to tell one end from the other"
        evidence = [self._describe(level, each) for each in crossings[:_MOST_LISTED]]
        if len(lasting) > 1 and (commonest := ends.most_common(2))[0][1] > commonest[1][1]:
            evidence.insert(0, f"{commonest[0][0]} is in {commonest[0][1]:,} of them")
        finding = Finding(
            FLEET, State.WARNING, Kind.LINK, f"{which} {how}: {why}", Action.CHECK_NETWORK, self._stage
        )
        self.remarks.findings.append(
            replace(
                finding, measured=gb_s, expected=level.reference_gb_s, unit=UNIT, evidence=tuple(evidence)
            )
        )

    def _explained(self, level: Level, pair: Pair) -> bool:
        if level.number:
            return False
        if any(map(self._search.failures.is_out, pair)):
            return True
        crossed = self._search.crossed(pair)
        congested = any(each.slow_together for each in self._search.levels[1:])
        return bool(crossed & self._blamed_switches or (crossed and congested))

    def _untested(self) -> None:
        level = self._search.levels[0]
        isolation = level.isolation
        settled = isolation.sound | isolation.culprits | isolation.suspects
        settled |= {
            node for pair in isolation.unexplained() if not self._explained(level, pair) for node in pair
        }
        for node in (each for each in level.domains if each not in settled):
            reason = (
                "its network was not tested: no good node with the same devices was there to pair it with"
            )
            self.remarks.findings.append(
                Finding(node, State.UNTESTED, Kind.TOO_FEW_NODES, reason, Action.RETEST, self._stage)
            )

    def _describe(self, level: Level, crossing: Crossing) -> str:
        first = crossing.tests[0]
        result = self._breakdown(crossing) if crossing.gb_s is None else f"{figure(crossing.gb_s)} {UNIT}"
        if level.number:
            result += f" for each of {count(len(crossing.tests), 'pair')} at once"
        if 0 < len(crossing.slow_rails) < len(first.rails_gb_s):
            result += "".join(f", rail {n} alone {figure(first.rails_gb_s[n])}" for n in crossing.slow_rails)
        tasks = tasks_of(test.job for test in crossing.tests[:_MOST_LISTED])
        return f"round {first.round}, {' with '.join(crossing.ends)}: {result}; see {tasks}"

    def _breakdown(self, crossing: Crossing) -> str:
        breakdowns = self._search.failures.breakdowns
        blame = next(filter(None, (breakdowns.get(test.job.task) for test in crossing.tests)))
        if blame.ending is Ending.CRASHED and blame.nodes:
            return f"a worker of {blame.nodes[0]} died: {blame.message}"
        return f"it hung: {blame.message}" if blame.ending is Ending.HUNG else blame.message

    def _label(self, crossing: Crossing, rail: int, node: str | None = None) -> str:
        ranks = crossing.tests[0].job.ranks
        return [rank for rank in ranks if rank.node == (node or ranks[0].node)][rail].device.label


def _marked_if_unconfirmed(finding: Finding, level: Level, member: str) -> Finding:
    if member not in level.isolation.suspects:
        return finding
    doubt = "not confirmed: it was tested with only one good partner"
    return replace(finding, state=State.WARNING, evidence=(doubt, *finding.evidence))


def _is_spoiled(crossing: Crossing) -> bool:
    return any(map(is_spoiled, crossing.tests))


def _alike(level: Level, nodes: Sequence[str]) -> bool:
    """Whether they fail in one way: on the same rails, or by breaking down."""
    rails = set()
    for node in nodes:
        measured = [
            each for each in level.of(node) if each.gb_s is not None and level.isolation.sound & {*each.ends}
        ]
        rails.add(tuple(_common_rails(measured)) if measured else None)
    return len(rails) == 1


def _common_rails(crossings: Sequence[Crossing]) -> list[int]:
    return sorted(set.intersection(*(set(each.slow_rails) for each in crossings))) if crossings else []


def _gap(gb_s: float, good_gb_s: float) -> str:
    return f"{figure(gb_s)} {UNIT}, {1 - gb_s / good_gb_s:.0%} below the {figure(good_gb_s)} of good pairs"
