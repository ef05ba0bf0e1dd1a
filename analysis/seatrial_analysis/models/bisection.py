"""Finds the node that fails a job when no rank is to blame, by running the job on halves of its nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from seatrial_analysis.models.culprits import Blame, find_culprits
from seatrial_analysis.models.evidence import Job
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.results import TaskState

_WITNESSES = 2
# If the job fails on this many sets of nodes and runs on none, it is the job that is broken.
_MOST_FAILURES_WITH_NO_PASS = 7


def is_unexplained(blame: Blame) -> bool:
    return not blame.ranks and blame.ending in (*HARDWARE_ENDINGS, Ending.PEER_FAILED, Ending.UNREACHABLE)


@dataclass(frozen=True, slots=True)
class Bisection:
    failed: Sequence[Job]  # on several nodes, with no rank to blame
    passed: Sequence[Job]  # on several nodes, since the first of those

    @property
    def good(self) -> set[str]:
        return {node for job in self.passed for node in job.nodes}

    @property
    def sides(self) -> list[set[str]]:
        """The good nodes, in sets that are known to reach each other. Between two, the path may be bad."""
        sides: list[set[str]] = []
        for nodes in (set(job.nodes) for job in self.passed):
            sides = [*(s for s in sides if not s & nodes), nodes.union(*(s for s in sides if s & nodes))]
        return sorted(sides, key=min)

    @property
    def culprits(self) -> list[str]:
        """Those of the accused that have failed with the nodes of each side, and so with their own."""
        return [node for node in self._accused() if not self._sides_not_met(node)]

    @property
    def fails_only_across(self) -> bool:
        sides, good = self.sides, self.good
        failed = [set(job.nodes) for job in self.failed]
        return len(sides) > 1 and all(
            each <= good and not any(each <= side for side in sides) for each in failed
        )

    def _accused(self) -> list[str]:
        """Each has failed in two different companies, all of whom have run well without it."""
        good = self.good
        doubted = [nodes - good for nodes in {frozenset(job.nodes) for job in self.failed}]
        alone = Counter(node for nodes in doubted if len(nodes) == 1 for node in nodes)
        return sorted(node for node, times in alone.items() if times >= _WITNESSES)

    def _sides_not_met(self, node: str) -> list[set[str]]:
        companies = [set(job.nodes) - {node} for job in self.failed if node in job.nodes]
        return [side for side in self.sides if not any(each <= side for each in companies)]

    def next_sets(self, usable: Sequence[str], sizes: Sequence[int]) -> list[list[str]]:
        """The nodes of each job to run next. The model fits the rising node counts in `sizes`."""
        return self._halves(usable, sizes) or self._cross_checks(usable, sizes)

    def _cross_checks(self, usable: Sequence[str], sizes: Sequence[int]) -> list[list[str]]:
        """Jobs that would clear the accused, if it is the path between two sides that fails."""
        tried = {frozenset(job.nodes) for job in (*self.failed, *self.passed)}

        def job_of(nodes: list[str], company: set[str]) -> list[list[str]]:
            size = next((each for each in sizes if each >= max(2, len(nodes))), 0)
            others = [node for node in usable if node in company and node not in nodes]
            return [each for each in islice(_filled(nodes, others, size), 1) if frozenset(each) not in tried]

        accused = [node for node in self._accused() if node in usable]
        # They may be a side of their own.
        sets = job_of(accused, set()) if len(accused) > 1 else []
        if not any(map(self._sides_not_met, accused)):
            return sets
        # If one job joins all sides, no accused node has to fail with each of them in turn.
        envoys = [min(there) for side in self.sides if (there := side.intersection(usable))]
        joining = job_of(envoys, self.good) if len(envoys) > 1 else []
        return sets + (
            joining
            or [
                each
                for node in accused
                for side in self._sides_not_met(node)
                for each in job_of([node], side)
            ]
        )

    def _halves(self, usable: Sequence[str], sizes: Sequence[int]) -> list[list[str]]:
        good, available = self.good, set(usable) - set(self._accused())
        failed = {frozenset(job.nodes) for job in self.failed}
        if not good and len(failed) >= _MOST_FAILURES_WITH_NO_PASS:
            return []
        tried = failed | {frozenset(job.nodes) for job in self.passed}
        # A job that had a node which is now left out is accounted for.
        doubts = {nodes - good for nodes in failed if nodes <= available} - {frozenset()}
        sets: list[list[str]] = []
        for suspects in sorted(sorted(each) for each in doubts if not any(other < each for other in doubts)):
            for half in filter(None, (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :])):
                busy = {node for each in sets for node in each}
                others = [node for node in usable if node in available and node not in half]
                others.sort(key=lambda node: (node not in good, node in suspects, node in busy))
                size = next((each for each in sizes if each >= max(2, len(half))), 0)
                if nodes := next((n for n in _filled(half, others, size) if frozenset(n) not in tried), None):
                    tried.add(frozenset(nodes))
                    sets.append(nodes)
        return sets


def bisection_of(jobs: Sequence[Job]) -> Bisection:
    """Of one model's jobs."""
    spanning = sorted((job for job in jobs if len(job.nodes) > 1), key=lambda job: job.task)
    failed = [
        job for job in spanning if job.state is TaskState.FAILED and is_unexplained(find_culprits(job.ranks))
    ]
    passed = [
        job for job in spanning if job.state is TaskState.SUCCEEDED and failed and job.task > failed[0].task
    ]
    return Bisection(failed, passed)


def _filled(nodes: list[str], others: Sequence[str], size: int) -> Iterator[list[str]]:
    """With the best of the others, and then with the next best."""
    missing = size - len(nodes)
    for skipped in range(_WITNESSES):
        if 0 <= missing <= len(others) - skipped:
            yield sorted([*nodes, *others[skipped : skipped + missing]])
