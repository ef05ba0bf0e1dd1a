"""Finds the node that fails a job when no rank is to blame, by running the job on halves of its nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seatrial_analysis.culprits import Blame, find_culprits
from seatrial_analysis.job_evidence import Job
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
    def culprits(self) -> list[str]:
        """Each has failed in two different companies, all of whom have run well without it."""
        good = self.good
        doubted = [nodes - good for nodes in {frozenset(job.nodes) for job in self.failed}]
        alone = Counter(node for nodes in doubted if len(nodes) == 1 for node in nodes)
        return sorted(node for node, times in alone.items() if times >= _WITNESSES)

    def next_sets(self, usable: Sequence[str], sizes: Sequence[int]) -> list[list[str]]:
        """The nodes of each job to run next. The model fits the rising node counts in `sizes`."""
        good, available = self.good, set(usable) - set(self.culprits)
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
