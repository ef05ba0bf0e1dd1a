"""What each uplink was seen to carry. One that has carried more than a slow test asked of it is cleared."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from seatrial_analysis.links.evidence import PairTest
from seatrial_analysis.links.isolation import Pair

# Two figures within this share of each other may be the same limit.
_ALIKE = 0.9


class Traffic:
    def __init__(self, tests: Iterable[PairTest], crossed: Callable[[Pair], set[str]]) -> None:
        self._crossed = crossed
        self._pairs = Counter[tuple[str, int]]()  # by switch and round
        carried_gb_s: dict[tuple[str, int], float] = defaultdict(float)
        for test in tests:
            for switch in crossed(test.nodes):
                self._pairs[switch, test.round] += 1
                carried_gb_s[switch, test.round] += test.gb_s or 0
        self._most_gb_s: dict[str, float] = defaultdict(float)
        for (switch, _), gb_s in carried_gb_s.items():
            self._most_gb_s[switch] = max(self._most_gb_s[switch], gb_s)

    def rivals(self, accused: str, failed: Iterable[PairTest]) -> set[str]:
        """The switches whose uplinks would explain these tests as well. None, if any test rules all out."""
        doubts = [self._uncleared(test) - {accused} for test in failed]
        if not doubts or not all(doubts):
            return set()
        return set.intersection(*doubts) or set.union(*doubts)

    def _uncleared(self, test: PairTest) -> set[str]:
        return {
            switch
            for switch in self._crossed(test.nodes)
            if (test.gb_s or 0) * self._pairs[switch, test.round] >= _ALIKE * self._most_gb_s[switch]
        }
