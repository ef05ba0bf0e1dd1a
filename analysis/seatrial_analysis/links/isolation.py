"""Tells a bad member from its partners, by tests of two at a time. Members are nodes, or switches.

Everybody is paired off. Both ends of a pair that fails are then paired with members that have
passed. Whoever has failed with two of those is a culprit, which takes three rounds at most.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

Pair = tuple[str, str]

# Among so few, a bad one is in most pairs, and only a scan of them all finds a good pair to go by.
_SCANNED_UP_TO = 3
_WITNESSES = 2
_MOST_TRIES = 3
# For a member whose tries went on finding out that an uplink is bad.
_MOST_TRIES_PAST_AN_UPLINK = 6
# In a scan, a bad member may slip through one of its many tests.
_FAILURES_THAT_OUTWEIGH_A_PASS = 10
_MOST_REPEATS_FOR_A_MEMBER = 3


@dataclass(frozen=True, slots=True)
class Trial:
    ends: Pair
    passed: bool
    too_light_for: Collection[str] = ()  # ends that it does not clear, since it asked too little of them
    void: bool = False  # it failed on a path that is bad, so it says nothing of its ends


class Isolation:
    """What the trials so far have shown."""

    def __init__(self, trials: Sequence[Trial], suits: Callable[[str, str], bool] = lambda *_: True) -> None:
        """`suits` says whether a member can be cleared by a test with that partner."""
        self._suits = suits
        self._results: dict[Pair, list[bool]] = defaultdict(list)
        self._partners: dict[str, set[str]] = defaultdict(set)
        self.failed_with: dict[str, set[str]] = defaultdict(set)
        self._tries, passes = Counter[str](), Counter[str]()
        self._voided: set[str] = set()
        last_round = Counter[str]()
        for trial in trials:
            if trial.void:
                self._voided.update(trial.ends)
            else:
                self._results[ordered(*trial.ends)].append(trial.passed)
            number = 1 + max(last_round[end] for end in trial.ends)
            for member, partner in (trial.ends, trial.ends[::-1]):
                self._partners[member].add(partner)
                self._tries[member] += 1
                last_round[member] = number
                passes[member] += trial.passed and member not in trial.too_light_for
                if not trial.passed and not trial.void:
                    self.failed_with[member].add(partner)
        self._rounds = max(last_round.values(), default=0)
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

    def next_round(
        self,
        domains: Mapping[str, str],
        *,
        scan: bool = False,
        apart: Collection[str] = (),
        uplinks_next: bool = False,
    ) -> list[Pair]:
        """Disjoint pairs of the members that can take part; none when all is settled.

        `domains` gives each member's switch. Partners share one where they can, to keep uplinks out of it.
        The earlier ones in it are the first choice as partners. Those `apart` are doubted beforehand,
        so the others meet each other first, and show what a good pair does. With `uplinks_next`, no
        further round is spent on a path between two switches, which their own tests may explain.
        """
        members = list(domains)
        if scan or len(members) <= _SCANNED_UP_TO:
            for pairs in round_robin(members):
                if untried := [pair for pair in pairs if pair[1] not in self._partners[pair[0]]]:
                    return untried
        needy = list(filter(self._is_needy, members))
        # Only strangers speak against these, and the uplink may have spoken for them.
        last_chance = [
            member
            for member in members
            if member in self.culprits
            and self._rounds < _MOST_TRIES
            and not self._seen_at_home(member, domains)
        ]
        pairs = self._with_sound_partners(needy, domains, last_chance)
        taken = set(chain(*pairs))
        # Where a sound member suits it, a suspect had better wait for that one.
        rest = [m for m in needy if m not in taken and not (self._tries[m] and self._can_wait(m, domains))]
        pairs += self._with_each_other(
            rest, lambda member: (domains[member], member in apart), apart.__contains__, lambda _: None
        )
        taken.update(chain(*pairs))
        # A partner that cannot clear it can still be a witness.
        free = {member: domain for member, domain in domains.items() if member not in taken}
        left = [m for m in rest if m in free and (self.failed_with[m] or not self._tries[m])]
        pairs += self._with_sound_partners(left, free, any_will_do=True)
        taken.update(chain(*pairs))
        wait = uplinks_next and self._rounds >= _MOST_TRIES
        return pairs + [
            (a, b) for a, b in self._repeats(domains, taken) if not wait or domains[a] == domains[b]
        ]

    def borrowing(self, domains: Mapping[str, str]) -> list[Pair]:
        """For those that failed and that their own domain could not settle: a sound partner from any."""
        return self._with_sound_partners(
            [m for m in domains if self.failed_with[m] and self._is_needy(m)], domains
        )

    def among(self, members: Sequence[str]) -> list[Pair]:
        """Pairs of these that have not met, for members that are cut off from any sound one."""
        return self._with_each_other(
            [member for member in members if self._tries[member] < _MOST_TRIES_PAST_AN_UPLINK], lambda _: None
        )

    def at_home(self, members: Sequence[str]) -> list[Pair]:
        """Of one domain: a sound partner from it for each that only strangers speak against."""
        domains = dict.fromkeys(members, "")
        accused = [
            member
            for member in members
            if (member in self.culprits or member in self.suspects)
            and self._tries[member] < _MOST_TRIES_PAST_AN_UPLINK
            and not self._seen_at_home(member, domains)
        ]
        return self._with_sound_partners([], domains, accused)

    def _is_needy(self, member: str) -> bool:
        if member in self.sound or member in self.culprits:
            return False
        wronged = member in self._voided and member not in self.suspects
        return self._tries[member] < (_MOST_TRIES_PAST_AN_UPLINK if wronged else _MOST_TRIES)

    def _can_wait(self, member: str, members: Collection[str]) -> bool:
        met = self._partners[member]
        return any(each in members and each not in met and self._suits(member, each) for each in self.sound)

    def _seen_at_home(self, member: str, domains: Mapping[str, str]) -> bool:
        """Whether it has failed with a sound member of its own domain."""
        return any(domains.get(each) == domains[member] for each in self.failed_with[member] & self.sound)

    def _with_sound_partners(
        self,
        needy: Sequence[str],
        domains: Mapping[str, str],
        at_home_only: Sequence[str] = (),
        *,
        any_will_do: bool = False,
    ) -> list[Pair]:
        free: dict[str, deque[str]] = defaultdict(deque)
        for member in filter(self.sound.__contains__, domains):
            free[domains[member]].append(member)
        partners: dict[str, str] = {}

        def choose(member: str, candidates: Collection[str]) -> None:
            for domain in candidates:
                unmet = (each for each in free[domain] if each not in self._partners[member])
                if found := next((each for each in unmet if any_will_do or self._suits(member, each)), None):
                    free[domain].remove(found)
                    partners[member] = found
                    return

        for member in sorted([*at_home_only, *needy], key=lambda each: self._seen_at_home(each, domains)):
            choose(member, [domains[member]])
        for member in (each for each in needy if each not in partners):
            # Two witnesses from one switch could both be slowed by its uplink.
            tried = {domains.get(each) for each in self._partners[member]}
            choose(member, sorted(free, key=lambda domain: (domain in tried, -len(free[domain]))))
        return list(partners.items())

    def _with_each_other(self, members: Sequence[str], *likenesses: Callable[[str], object]) -> list[Pair]:
        """Those that are alike in the first way meet, then those left that are alike in the next."""
        pairs: list[Pair] = []
        for domain_of in likenesses:
            waiting: dict[object, list[str]] = defaultdict(list)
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
