"""The tests of one level of the tree, and what they are held against."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.links.evidence import PairTest
from seatrial_analysis.links.isolation import Isolation, Pair, Trial

FULL_LOAD = 0.75


@dataclass(frozen=True, slots=True)
class PortFloor:
    port_gbit_s: float  # the slowest active port's rate
    floor_gb_s: float
    rail_gb_s: float  # what the better pairs reached, each on its best rail

    @property
    def missed(self) -> bool:
        return self.rail_gb_s < self.floor_gb_s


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
    void: bool = False  # as in a `Trial`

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
    weak_rails: Sequence[int] = ()  # whose reference is far under that of the other rails
    by_ports: PortFloor | None = None  # of the nodes' level, where the plan sets no minimum
    full_loads: Mapping[str, int] = field(default_factory=dict)  # the most pairs that a switch can be given
    isolation: Isolation = field(default_factory=lambda: Isolation(()))

    @property
    def slow_together(self) -> bool:
        return self.reference_gb_s is not None and self.reference_gb_s < (self.floor_gb_s or 0)

    @property
    def blamed(self) -> set[str]:
        return self.isolation.culprits | self.isolation.suspects

    @property
    def members_under(self) -> dict[str, list[str]]:
        """By the switch above them."""
        under: dict[str, list[str]] = defaultdict(list)
        for member, switch in self.domains.items():
            under[switch].append(member)
        return under

    def least_gb_s(self, reference_gb_s: float, tolerance: float) -> float:
        # A floor that even the reference misses is the fleet's finding, and tells no member from another.
        return max((1 - tolerance) * reference_gb_s, 0 if self.slow_together else self.floor_gb_s or 0)

    def of(self, member: str) -> list[Crossing]:
        return [each for each in self.crossings if member in each.ends]

    def against(self, member: str) -> list[Crossing]:
        """Its failures with a sound partner."""
        failed = (each for each in self.of(member) if not (each.passed or each.void))
        return [each for each in failed if self.isolation.sound.intersection(each.ends)]


def reference_of(values: Iterable[float]) -> float:
    """The upper quartile. Links run at their line rate or under it, and each bad node spoils a whole pair."""
    ordered = sorted(values, reverse=True)
    return ordered[(len(ordered) - 1) // 4]


def reference_at(load: int, measured: Sequence[tuple[int, float]]) -> float:
    """For each of so many pairs on one uplink. With fewer on it, each pair may have had more."""
    as_loaded = [gb_s for pairs, gb_s in measured if pairs >= load]
    return max(reference_of(as_loaded), reference_of(gb_s * min(1, pairs / load) for pairs, gb_s in measured))


def hold_against(crossing: Crossing, reference_gb_s: float | None, level: Level, tolerance: float) -> None:
    crossing.expected_gb_s = reference_gb_s or level.reference_gb_s
    if crossing.gb_s is not None and reference_gb_s:
        crossing.slow = crossing.gb_s < level.least_gb_s(reference_gb_s, tolerance)


def full_loads(level: Level) -> dict[str, int]:
    """A switch can be given a pair for each of its good nodes, if its largest sibling has as many."""
    sizes: dict[str, list[int]] = defaultdict(list)
    for switch, parent in level.domains.items():
        sizes[parent].append(len(level.nodes_under[switch]))
    second_largest = {parent: sorted([0, *each])[-2] for parent, each in sizes.items()}
    return {
        switch: min(len(level.nodes_under[switch]), second_largest[parent])
        for switch, parent in level.domains.items()
    }


def isolate_switches(level: Level) -> Isolation:
    failed_at = Counter[str]()
    for crossing in (each for each in level.crossings if not each.passed):
        failed_at |= Counter(dict.fromkeys(crossing.ends, len(crossing.tests)))

    def clears(switch: str, pairs: int) -> bool:
        return pairs >= max(failed_at[switch], FULL_LOAD * level.full_loads.get(switch, 0))

    def trial(crossing: Crossing) -> Trial:
        light = [end for end in crossing.ends if not clears(end, len(crossing.tests))]
        return Trial(crossing.ends, crossing.passed, light, crossing.void)

    # A borrowed partner lies beyond further uplinks. It is a witness once a sibling has passed.
    proven = {level.domains.get(each) for each in Isolation(list(map(trial, level.crossings))).sound}
    for crossing in (each for each in level.crossings if not each.passed):
        parents = {level.domains[end] for end in crossing.ends if end in level.domains}
        crossing.void = len(parents) > 1 and not parents <= proven
    trials = list(map(trial, level.crossings))
    return Isolation(trials, lambda switch, partner: clears(switch, len(level.nodes_under[partner])))
