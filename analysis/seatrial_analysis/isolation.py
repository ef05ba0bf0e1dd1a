"""Tells a bad member from its partners, by tests of two at a time. Members are nodes, or switches.

Everybody is paired off. Both ends of a pair that fails are then paired with members that have
passed. Whoever has failed with two of those is a culprit, which takes three rounds at most.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

Pair = tuple[str, str]

# Among so few, a bad one is in most pairs, and only a scan of them all finds a good pair to go by.
_SCANNED_UP_TO = 3
_WITNESSES = 2
_MOST_TRIES = 3
# In a scan, a bad member may slip through one of its many tests.
_FAILURES_THAT_OUTWEIGH_A_PASS = 10
_MOST_REPEATS_FOR_A_MEMBER = 3


@dataclass(frozen=True, slots=True)
class Trial:
    ends: Pair
    passed: bool
    too_light_for: Collection[str] = ()  # ends that have failed a harder one, so that it does not clear them


class Isolation:
    """What the trials so far have shown."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._results: dict[Pair, list[bool]] = defaultdict(list)
        self._partners: dict[str, set[str]] = defaultdict(set)
        self.failed_with: dict[str, set[str]] = defaultdict(set)
        self._tries, passes = Counter[str](), Counter[str]()
        for trial in trials:
            self._results[ordered(*trial.ends)].append(trial.passed)
            for member, partner in (trial.ends, trial.ends[::-1]):
                self._partners[member].add(partner)
                self._tries[member] += 1
                passes[member] += trial.passed and member not in trial.too_light_for
                if not trial.passed:
                    self.failed_with[member].add(partner)
        self.sound = {
            member
            for member, number in passes.items()
            if number * _FAILURES_THAT_OUTWEIGH_A_PASS > self._tries[member] - number
        }
        witnesses = {
            member: len(partners & self.sound)
            for member, partners in self.failed_with.items()
            if member not in self.sound
        }
        self.culprits = {member for member, number in witnesses.items() if number >= _WITNESSES}
        # They failed with one sound partner, and there was no second.
        self.suspects = {member for member, number in witnesses.items() if 0 < number < _WITNESSES}

    def unexplained(self) -> dict[Pair, list[bool]]:
        """The results of each pair that has failed with neither end to blame."""
        blamed = self.culprits | self.suspects
        return {
            pair: results
            for pair, results in self._results.items()
            if not all(results) and blamed.isdisjoint(pair)
        }

    def next_round(self, domains: Mapping[str, str], *, scan: bool = False) -> list[Pair]:
        """Disjoint pairs of the members that can take part; none when all is settled.

        `domains` gives each member's switch. Partners share one where they can, to keep uplinks out of it.
        The earlier ones in it are the first choice as partners.
        """
        members = list(domains)
        if scan or len(members) <= _SCANNED_UP_TO:
            for pairs in round_robin(members):
                if untried := [pair for pair in pairs if ordered(*pair) not in self._results]:
                    return untried
        needy = [
            member
            for member in members
            if member not in self.sound and member not in self.culprits and self._tries[member] < _MOST_TRIES
        ]
        pairs = self._with_sound_partners(needy, domains)
        taken = set(chain(*pairs))
        # Where there are sound members, a suspect had better wait for one.
        rest = [m for m in needy if m not in taken and not (self.sound and self._tries[m])]
        pairs += self._with_each_other(rest, domains)
        taken.update(chain(*pairs))
        return pairs + list(self._repeats(domains, taken))

    def _with_sound_partners(self, needy: Sequence[str], domains: Mapping[str, str]) -> list[Pair]:
        free: dict[str, deque[str]] = defaultdict(deque)
        for member in filter(self.sound.__contains__, domains):
            free[domains[member]].append(member)
        partners: dict[str, str] = {}

        def choose(member: str, candidates: Collection[str]) -> None:
            for domain in candidates:
                if found := next((each for each in free[domain] if each not in self._partners[member]), None):
                    free[domain].remove(found)
                    partners[member] = found
                    return

        for member in needy:
            choose(member, [domains[member]])
        for member in (each for each in needy if each not in partners):
            # Two witnesses from one switch could both be slowed by its uplink.
            tried = {domains.get(each) for each in self._partners[member]}
            choose(member, sorted(free, key=lambda domain: (domain in tried, -len(free[domain]))))
        return list(partners.items())

    def _with_each_other(self, members: Sequence[str], domains: Mapping[str, str]) -> list[Pair]:
        pairs: list[Pair] = []
        for domain_of in (domains.__getitem__, lambda _: ""):
            waiting: dict[str, list[str]] = defaultdict(list)
            for member in members:
                queue = waiting[domain_of(member)]
                if found := next((each for each in queue if each not in self._partners[member]), None):
                    queue.remove(found)
                    pairs.append((found, member))
                else:
                    queue.append(member)
            members = list(chain(*waiting.values()))
        return pairs

    def _repeats(self, members: Collection[str], taken: set[str]) -> Iterator[Pair]:
        """Some faults lie on the path between two good members, and some failures are chance."""
        repeats = Counter(m for pair, results in self._results.items() if len(results) > 1 for m in pair)
        for pair, results in self.unexplained().items():
            alone = len(members) == len(pair)
            if len(results) == 1 and all(
                member in members
                and member not in taken
                and (alone or member in self.sound)
                and repeats[member] < _MOST_REPEATS_FOR_A_MEMBER
                for member in pair
            ):
                taken.update(pair)
                yield pair


def ordered(first: str, second: str) -> Pair:
    return (first, second) if first < second else (second, first)


def round_robin(members: Sequence[str]) -> Iterator[list[Pair]]:
    """Every pair once: in n - 1 rounds, or n where that is odd."""
    ring: list[str | None] = [*members, *[None] * (len(members) % 2)]
    for _ in range(len(ring) - 1):
        facing = zip(ring[: len(ring) // 2], reversed(ring), strict=False)
        yield [(first, second) for first, second in facing if first is not None and second is not None]
        ring.insert(1, ring.pop())
