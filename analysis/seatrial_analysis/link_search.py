"""The search for bad links among like nodes: first the nodes' own, then each level of uplinks."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.culprits import Blame, find_culprits
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.isolation import Isolation, Pair, Trial
from seatrial_analysis.link_evidence import LinkGroup, LinksEvidence, PairTest
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending, defect_of
from seatrial_analysis.results import TaskState

# How far under the reference a healthy pair may come, as a share of it.
PAIR_TOLERANCE = {DeviceKind.GPU: 0.10, DeviceKind.CPU: 0.55}
# Routes across a spine collide by chance.
_UPLINK_TOLERANCE = {DeviceKind.GPU: 0.15, DeviceKind.CPU: 0.55}
# Even a fabric that does not block loses something when all its nodes cross the spine at once.
_CROSSING_LOSS = {DeviceKind.GPU: 0.25, DeviceKind.CPU: 0.55}
_MOST_INTERRUPTIONS = 2
_OF_THE_LINK = {*HARDWARE_ENDINGS, Ending.UNREACHABLE, Ending.PEER_FAILED}


@dataclass(slots=True)
class Crossing:
    """Two members tested together: one pair of nodes, or all that crossed between two switches at once."""

    ends: Pair
    tests: Sequence[PairTest]
    gb_s: float | None  # for each pair; None if one of them broke down
    expected_gb_s: float | None = None
    slow: bool = False
    excused: bool = False  # for being slow, by what is known of one end
    slow_rails: tuple[int, ...] = ()

    @property
    def passed(self) -> bool:
        return self.gb_s is not None and (self.excused or not self.slow) and not self.slow_rails


@dataclass(slots=True)
class Level:
    number: int
    nodes_under: Mapping[str, Sequence[str]]  # by member that can take part
    domains: Mapping[str, str]  # the switch above each of those
    crossings: Sequence[Crossing]
    floor_gb_s: float | None
    reference_gb_s: float | None = None
    rail_references_gb_s: Sequence[float] = ()
    isolation: Isolation = field(default_factory=lambda: Isolation(()))

    @property
    def slow_together(self) -> bool:
        return self.reference_gb_s is not None and self.reference_gb_s < (self.floor_gb_s or 0)

    def least_gb_s(self, reference_gb_s: float, tolerance: float) -> float:
        # A floor that even the reference misses is the fleet's finding, and tells no member from another.
        return max((1 - tolerance) * reference_gb_s, 0 if self.slow_together else self.floor_gb_s or 0)

    def of(self, member: str) -> list[Crossing]:
        return [each for each in self.crossings if member in each.ends]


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
        self.dropped: dict[str, tuple[Blame, PairTest]] = {}  # for a failure of its own
        self.breakdowns: dict[int, Blame] = {}  # by task: failures that may be the link's
        self._at_full_speed: set[str] = set()
        counted = [test for test in group.tests if self._counts(test)]
        self._drop_interrupted()
        self.levels = [self._node_level([test for test in counted if not test.level])]
        self.next_pairs = self._next_of_nodes()
        for number in range(1, max(map(len, self.paths.values()), default=0) + 1):
            tests = [test for test in counted if test.level == number]
            if self.next_pairs and not any(test.level >= number for test in group.tests):
                break
            self.levels.append(self._switch_level(number, tests))
            self.next_pairs = self._next_of_switches(self.levels[-1])

    def _counts(self, test: PairTest) -> bool:
        """Whether it says something of a link."""
        if test.job.state is not TaskState.FAILED:
            return test.gb_s is not None
        blame = find_culprits(test.job.ranks)
        # A wrong sum reaches every rank, whoever spoiled it.
        spoiled = any(defect_of(rank.outcome) for rank in test.job.ranks)
        if spoiled or (blame.ending in _OF_THE_LINK and len(blame.nodes) != 1):
            self.breakdowns[test.job.task] = blame
        return test.job.task in self.breakdowns

    def _drop_interrupted(self) -> None:
        interruptions = Counter[str]()
        for test in self._group.tests:
            if test.gb_s is not None or test.job.task in self.breakdowns:
                continue
            blame = Blame(Ending.FINISHED, "")
            if test.job.state is not TaskState.SUCCEEDED:
                blame = find_culprits(test.job.ranks)
            # One that never started has already been waited for.
            final = (
                blame.ending in HARDWARE_ENDINGS or test.job.state is TaskState.STOPPED or not test.started
            )
            for node in blame.nodes or test.nodes:
                interruptions[node] += 1
                if final or interruptions[node] >= _MOST_INTERRUPTIONS:
                    self.dropped.setdefault(node, (blame, test))

    def _node_level(self, tests: Sequence[PairTest]) -> Level:
        members = [node for node in self._group.nodes if node not in self.dropped]
        domains = {node: self._switch(node, 1) for node in members}
        crossings = [Crossing(test.nodes, [test], test.gb_s) for test in tests]
        level = Level(0, {node: [node] for node in members}, domains, crossings, self._evidence.minimum_gb_s)
        measured = [test for test in tests if test.gb_s is not None]
        near = [test for test in measured if len({self._switch(node, 1) for node in test.nodes}) == 1]
        # One pair under a switch, among many that cross, may be the bad one.
        telling = near if len(near) > 1 else measured
        tolerance = PAIR_TOLERANCE[self._group.device_kind]
        level.reference_gb_s = _reference(test.gb_s or 0 for test in telling) if telling else None
        rails = zip(*(test.rails_gb_s for test in telling), strict=False)
        level.rail_references_gb_s = [_reference(rail) for rail in rails]
        for crossing in crossings:
            _hold_against(crossing, level.reference_gb_s, level, tolerance)
            own = zip(crossing.tests[0].rails_gb_s, level.rail_references_gb_s, strict=False)
            crossing.slow_rails = tuple(n for n, (a, b) in enumerate(own) if a < (1 - tolerance) * b)
            if crossing.passed:
                self._at_full_speed.update(crossing.ends)
            if crossing.tests[0].rails_gb_s and any(node in self._handicapped for node in crossing.ends):
                crossing.excused = True
        level.isolation = Isolation([Trial(each.ends, each.passed) for each in crossings])
        return level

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
        references = {load: _reference_at(load, measured) for load, _ in measured}
        if references:
            level.reference_gb_s = references[statistics.median_high(load for load, _ in measured)]
        for crossing in crossings:
            _hold_against(crossing, references.get(len(crossing.tests)), level, _UPLINK_TOLERANCE[kind])
        failed_at = Counter[str]()
        for crossing in (each for each in crossings if not each.passed):
            failed_at |= Counter(dict.fromkeys(crossing.ends, len(crossing.tests)))
        level.isolation = Isolation(
            [
                Trial(c.ends, c.passed, [end for end in c.ends if failed_at[end] > len(c.tests)])
                for c in crossings
            ]
        )
        return level

    def _is_fit(self, node: str) -> bool:
        """To carry a test of the uplinks above the levels so far."""
        above = self.levels[1:]
        blamed = any(
            self._switch(node, each.number) in each.isolation.culprits | each.isolation.suspects
            for each in above
        )
        return node in self.levels[0].isolation.sound and node in self._at_full_speed and not blamed

    def _next_of_nodes(self) -> list[Pair]:
        level = self.levels[0]
        return level.isolation.next_round(level.domains, scan=self._evidence.all_pairs) or _lone_repeat(level)

    def _next_of_switches(self, level: Level) -> list[Pair]:
        siblings: dict[str, dict[str, str]] = defaultdict(dict)
        # Like sizes meet, since the smaller of two sets the load on both.
        for switch in sorted(level.domains, key=lambda each: -len(level.nodes_under[each])):
            siblings[level.domains[switch]][switch] = level.domains[switch]
        pairs = [pair for each in siblings.values() for pair in level.isolation.next_round(each)]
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


def _reference(values: Iterable[float]) -> float:
    """The upper quartile. Links run at their line rate or under it, and each bad node spoils a whole pair."""
    ordered = sorted(values, reverse=True)
    return ordered[(len(ordered) - 1) // 4]


def _reference_at(load: int, measured: Sequence[tuple[int, float]]) -> float:
    """For each of so many pairs on one uplink. With fewer on it, each pair may have had more."""
    as_loaded = [gb_s for pairs, gb_s in measured if pairs >= load]
    return max(_reference(as_loaded), _reference(gb_s * min(1, pairs / load) for pairs, gb_s in measured))


def _hold_against(crossing: Crossing, reference_gb_s: float | None, level: Level, tolerance: float) -> None:
    crossing.expected_gb_s = reference_gb_s or level.reference_gb_s
    if crossing.gb_s is not None and reference_gb_s:
        crossing.slow = crossing.gb_s < level.least_gb_s(reference_gb_s, tolerance)


def _lone_repeat(level: Level) -> list[Pair]:
    """One measurement under the floor is confirmed like any other."""
    lone = level.slow_together and len(level.crossings) == 1
    return [each.ends for each in level.crossings if lone and set(each.ends) <= level.domains.keys()]


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else statistics.fmean(value or 0 for value in values)
