"""The search for bad links among like nodes: first the nodes' own, then each level of uplinks."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.links.evidence import LinkGroup, LinksEvidence, PairTest
from seatrial_analysis.links.failures import FailedTests
from seatrial_analysis.links.isolation import Isolation, Pair, Trial
from seatrial_analysis.links.levels import (
    Crossing,
    Level,
    full_loads,
    hold_against,
    isolate_switches,
    reference_at,
    reference_of,
)
from seatrial_analysis.links.port_floor import port_floor
from seatrial_analysis.links.traffic import Traffic

# How far under the reference a healthy pair may come, as a share of it.
PAIR_TOLERANCE = {DeviceKind.GPU: 0.10, DeviceKind.CPU: 0.55}
# Routes across a spine collide by chance.
_UPLINK_TOLERANCE = {DeviceKind.GPU: 0.15, DeviceKind.CPU: 0.55}
# Even a fabric that does not block loses something when all its nodes cross the spine at once.
_CROSSING_LOSS = {DeviceKind.GPU: 0.25, DeviceKind.CPU: 0.55}
# Between rails, whose cards may lie at different distances from their adapters.
_RAIL_TOLERANCE = {DeviceKind.GPU: 0.25, DeviceKind.CPU: 0.75}


class LinkSearch:
    def __init__(
        self,
        evidence: LinksEvidence,
        group: LinkGroup,
        nodes: Mapping[str, NodeRecord],
        handicapped: Collection[str],
    ) -> None:
        """What `handicapped` nodes are known for slows their all-reduce, so only their rails count."""
        self._evidence, self._group, self._handicapped = evidence, group, handicapped
        self.paths = {name: nodes[name].switches for name in group.nodes}
        self.failures = FailedTests(group.tests)
        self._at_full_speed: set[str] = set()
        counted = [test for test in group.tests if self.failures.says_something(test)]
        self.levels = [self._node_level([test for test in counted if not test.level])]
        if evidence.minimum_gb_s is None:
            of_nodes = [test for test in counted if not test.level]
            self.levels[0].by_ports = port_floor(of_nodes, nodes, handicapped, evidence.oversubscription)
        self.next_pairs, self.next_level = self._next_of_nodes(uplinks_next=True), 0
        for number in range(1, max(map(len, self.paths.values()), default=0) + 1):
            tests = [test for test in counted if test.level == number]
            if self.next_pairs and not any(test.level >= number for test in group.tests):
                break
            self.levels.append(self._switch_level(number, tests))
            self.next_pairs, self.next_level = self._next_of_switches(self.levels[-1]), number
        self._void_across_bad_uplinks()
        if not self.next_pairs:
            self.next_pairs, self.next_level = self._next_of_nodes(), 0
        # A verdict does not wait for tie-breaks: a run that an earlier release stored has none.
        self.is_complete = not self.next_pairs
        if self.is_complete:
            self.next_pairs = self._tie_breaks()

    def crossed(self, pair: Pair) -> set[str]:
        """The switches whose uplinks lie between two nodes."""
        return set(self.paths[pair[0]]) ^ set(self.paths[pair[1]])

    def rivals(self, accused: str, crossings: Sequence[Crossing]) -> set[str]:
        """The switches whose uplinks would explain these failures as well as the accused does."""
        failed = (
            test
            for each in crossings
            for test in each.tests
            if len(each.tests) == 1 or self._fell_short(test, each)
        )
        return self._traffic.rivals(accused, failed)

    def narrowed(self, level: Level, switch: str) -> dict[str, list[Crossing]]:
        """A blamed switch's failures, by the switch below it that they are confined to.

        Empty unless the pairs of another one below it did well at the same time, over the same uplink.
        """
        parts: dict[str, list[Crossing]] = defaultdict(list)
        for crossing in level.against(switch) if level.number > 1 else ():
            side = crossing.ends.index(switch)
            under: dict[str, list[PairTest]] = defaultdict(list)
            for test in crossing.tests:
                under[self._switch(test.nodes[side], level.number - 1)].append(test)
            for below, tests in under.items():
                ends = (crossing.ends[0], below) if side else (below, crossing.ends[1])
                gb_s = _mean([test.gb_s for test in tests])
                parts[below].append(replace(crossing, ends=ends, tests=tests, gb_s=gb_s))
        short = {
            below: [self._fell_short(test, each) for each in crossings for test in each.tests]
            for below, crossings in parts.items()
        }
        if all(map(any, short.values())):
            return {}
        return {below: crossings for below, crossings in parts.items() if all(short[below])}

    @cached_property
    def _traffic(self) -> Traffic:
        return Traffic(self._group.tests, self.crossed)

    def _fell_short(self, test: PairTest, crossing: Crossing) -> bool:
        """Of one pair among those between two switches."""
        least_gb_s = (1 - _UPLINK_TOLERANCE[self._group.device_kind]) * (crossing.expected_gb_s or 0)
        return test.gb_s is None or test.gb_s < least_gb_s

    def _node_level(self, tests: Sequence[PairTest]) -> Level:
        members = [node for node in self._group.nodes if not self.failures.is_out(node)]
        domains = {node: self._switch(node, 1) for node in members}
        crossings = [Crossing(test.nodes, [test], test.gb_s) for test in tests]
        level = Level(0, {node: [node] for node in members}, domains, crossings, self._evidence.minimum_gb_s)
        self._set_references(level, [test for test in tests if test.gb_s is not None])
        tolerance = PAIR_TOLERANCE[self._group.device_kind]
        for crossing in crossings:
            hold_against(crossing, level.reference_gb_s, level, tolerance)
            own = zip(crossing.tests[0].rails_gb_s, level.rail_references_gb_s, strict=False)
            crossing.slow_rails = tuple(n for n, (a, b) in enumerate(own) if a < (1 - tolerance) * b)
            if crossing.passed:
                self._at_full_speed.update(crossing.ends)
            if crossing.tests[0].rails_gb_s and any(node in self._handicapped for node in crossing.ends):
                crossing.excused = True
        level.isolation = self._isolate_nodes(crossings)
        return level

    def _set_references(self, level: Level, measured: Sequence[PairTest]) -> None:
        if not measured:
            return
        near = [test for test in measured if len({self._switch(node, 1) for node in test.nodes}) == 1]
        # A node that is in every pair under a switch, while others cross, may be the bad one.
        varied = near and not set.intersection(*(set(test.nodes) for test in near))
        telling = near if varied else measured
        # In a retest most pairs may hold a bad node, but not those of two good peers.
        retested = set(self._evidence.retested)
        trusted = [test for test in measured if retested and retested.isdisjoint(test.nodes)]
        level.reference_gb_s, *rails = (
            max(each) for each in zip(_references(telling), _references(trusted or telling), strict=False)
        )
        level.rail_references_gb_s = rails
        least_gb_s = (1 - _RAIL_TOLERANCE[self._group.device_kind]) * reference_of(rails or [0])
        level.weak_rails = [rail for rail, gb_s in enumerate(rails) if gb_s < least_gb_s]

    def _isolate_nodes(self, crossings: Sequence[Crossing]) -> Isolation:
        # Behind a handicapped node's pace, its partner's own is unknown.
        trials = [
            Trial(
                c.ends, c.passed, [end for end in c.ends if c.slow and end not in self._handicapped], c.void
            )
            for c in crossings
        ]
        weak = set(self._handicapped) - self._at_full_speed
        return Isolation(trials, lambda node, partner: partner not in weak or node in self._handicapped)

    def _void_across_bad_uplinks(self) -> None:
        """Tests of nodes that such an uplink accounts for are no witness."""
        nodes, *above = self.levels
        slow = {switch for level in above for switch in level.blamed}
        broken = slow & {end for level in above for c in level.crossings if c.gb_s is None for end in c.ends}
        slow |= {end for level in above if level.slow_together for c in level.crossings for end in c.ends}
        testable = {self._switch(node, 1) for node in nodes.isolation.sound}
        for crossing in (each for each in nodes.crossings if not each.passed):
            # With no good node beside it, strangers are the only witnesses that a node can have.
            crossing.void = all(self._switch(end, 1) in testable for end in crossing.ends) and bool(
                self.crossed(crossing.ends) & (broken if crossing.gb_s is None else slow)
            )
        if any(each.void for each in nodes.crossings):
            nodes.isolation = self._isolate_nodes(nodes.crossings)

    def _switch_level(self, number: int, tests: Sequence[PairTest]) -> Level:
        nodes_under: dict[str, list[str]] = defaultdict(list)
        domains = {}
        for node in self.levels[0].domains:
            if (switch := self._switch(node, number)) and self._is_fit(node):
                nodes_under[switch].append(node)
                domains[switch] = self._switch(node, number + 1)
        together: dict[tuple[int, str, str], list[PairTest]] = defaultdict(list)
        for test in tests:
            together[
                test.round, self._switch(test.nodes[0], number), self._switch(test.nodes[1], number)
            ] += [test]
        crossings = [
            Crossing((first, second), each, _mean([test.gb_s for test in each]))
            for (_, first, second), each in together.items()
        ]
        kind, evidence = self._group.device_kind, self._evidence
        inside_gb_s = (self.levels[0].reference_gb_s or 0) * (1 - _CROSSING_LOSS[kind])
        minimum_gb_s = 0 if self.levels[0].slow_together else evidence.minimum_gb_s or 0
        floor_gb_s = max(inside_gb_s, minimum_gb_s) / evidence.oversubscription
        level = Level(number, nodes_under, domains, crossings, floor_gb_s or None)
        measured = [(len(each.tests), each.gb_s) for each in crossings if each.gb_s is not None]
        references = {load: reference_at(load, measured) for load, _ in measured}
        if references:
            level.reference_gb_s = references[statistics.median_high(load for load, _ in measured)]
        for crossing in crossings:
            hold_against(crossing, references.get(len(crossing.tests)), level, _UPLINK_TOLERANCE[kind])
        level.full_loads = full_loads(level)
        level.isolation = isolate_switches(level)
        return level

    def _is_fit(self, node: str) -> bool:
        """To carry a test of the uplinks above the levels so far."""
        blamed = any(self._switch(node, each.number) in each.blamed for each in self.levels[1:])
        return node in self.levels[0].isolation.sound and node in self._at_full_speed and not blamed

    def _next_of_nodes(self, *, uplinks_next: bool = False) -> list[Pair]:
        level = self.levels[0]
        inside: list[Pair] = []
        for nodes in self._behind_doubtful_uplinks(level):
            cut_off = level.blamed.issuperset(nodes)
            inside += level.isolation.among(nodes) if cut_off else level.isolation.at_home(nodes)
        taken = set(chain(*inside))
        pairs = level.isolation.next_round(
            level.domains,
            scan=self._evidence.all_pairs,
            apart=set(self._evidence.retested),
            uplinks_next=uplinks_next,
        )
        return inside + [pair for pair in pairs if taken.isdisjoint(pair)] or _lone_repeat(level)

    def _tie_breaks(self) -> list[Pair]:
        """A good neighbour for the nodes whose failures an uplink would explain as well."""
        level = self.levels[0]
        blamed = level.blamed
        return [
            pair
            for nodes in level.members_under.values()
            if any(self.rivals(node, level.against(node)) for node in blamed.intersection(nodes))
            for pair in level.isolation.at_home(nodes)
        ]

    def _behind_doubtful_uplinks(self, level: Level) -> list[list[str]]:
        """The nodes of each switch under which some are blamed, where its uplink may hide or frame a node.

        A node's own link would slow it alike each time, and would not slow a good neighbour's tests.
        """
        blamed, margin = level.blamed, 1 - _CROSSING_LOSS[self._group.device_kind]
        wronged = {node for pair in level.isolation.unexplained() if self.crossed(pair) for node in pair}

        def varies(node: str) -> bool:
            crossings = level.of(node)
            best_gb_s = max(each.gb_s or 0 for each in crossings)
            witnessed = (each for each in crossings if level.isolation.sound.intersection(each.ends))
            return any((each.gb_s or 0) < margin * best_gb_s for each in witnessed)

        return [
            nodes
            for nodes in level.members_under.values()
            if (own := blamed.intersection(nodes)) and (wronged.intersection(nodes) or any(map(varies, own)))
        ]

    def _next_of_switches(self, level: Level) -> list[Pair]:
        # Like sizes meet, since the smaller of two sets the load on both.
        domains = dict(sorted(level.domains.items(), key=lambda each: -len(level.nodes_under[each[0]])))
        siblings: dict[str, dict[str, str]] = defaultdict(dict)
        for switch, parent in domains.items():
            siblings[parent][switch] = parent
        pairs = [pair for each in siblings.values() for pair in level.isolation.next_round(each)]
        pairs = pairs or level.isolation.borrowing(domains)
        return [
            (first, second)
            for ends in pairs or _lone_repeat(level)
            for first, second in zip(
                *(self._spread(level.nodes_under[e], level.number) for e in ends), strict=False
            )
        ]

    def _spread(self, nodes: Sequence[str], number: int) -> list[str]:
        """Taking turns among the switches one level down."""
        seen = Counter[str]()

        def turn(node: str) -> int:
            seen[below := self._switch(node, number - 1) if number > 1 else ""] += 1
            return seen[below]

        return sorted(nodes, key=turn)

    def _switch(self, node: str, level: int) -> str:
        path = self.paths[node]
        return path[level - 1] if level <= len(path) else ""


def _references(tests: Sequence[PairTest]) -> list[float]:
    """Of a whole pair, and then of each rail."""
    columns = zip(*((test.gb_s or 0, *test.rails_gb_s) for test in tests), strict=False)
    return [reference_of(column) for column in columns]


def _lone_repeat(level: Level) -> list[Pair]:
    """One measurement under the floor is confirmed like any other."""
    missed = level.slow_together or level.weak_rails or (level.by_ports and level.by_ports.missed)
    lone = missed and len(level.crossings) == 1
    return [each.ends for each in level.crossings if lone and set(each.ends) <= level.domains.keys()]


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else statistics.fmean(value or 0 for value in values)
