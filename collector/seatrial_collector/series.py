"""One unit's iterations beside the normal range, for a chart."""

import numpy as np

from seatrial_analysis.cards.slowness import judge_slowness
from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import RunEvidence, first_finished
from seatrial_analysis.links.evidence import LinkGroup, PairTest
from seatrial_analysis.live import Series
from seatrial_analysis.models.evidence import Job
from seatrial_analysis.models.stragglers import find_stragglers
from seatrial_analysis.stats.outliers import Rule


def series_of(evidence: RunEvidence, stage_name: str, subject: str) -> Series:
    for stage in (each for each in evidence.stages if each.name == stage_name):
        jobs = [job for model in stage.jobs.models for job in model.jobs] if stage.jobs else []
        held_up = [
            (each.cost, job) for job in jobs for each in find_stragglers(job) if each.rank.subject == subject
        ]
        if held_up:
            return _compute_series(max(held_up, key=lambda each: each[0])[1], subject)
        for peers in stage.links.groups if stage.links else ():
            if own := [test for test in peers.tests if subject in test.nodes and _is_of_nodes(test)]:
                return _pair_series(peers, own, stage.links.minimum_gb_s if stage.links else None)
        for group in stage.groups:
            if unit := next((each for each in group.units if each.subject == subject), None):
                first, retest = (
                    first_finished(unit.attempts) or unit.attempts[-1],
                    first_finished(unit.retests),
                )
                measured = [(each, done) for each in group.units if (done := first_finished(each.attempts))]
                ranges = judge_slowness(stage, group, measured, evidence.rule, {}).comparison.ranges
                lines: list[tuple[float, ...]] = [(), (), ()]
                if ranges is not None:
                    middle = ranges.baselines
                    width = ranges.sigma_widths if evidence.rule is Rule.SIGMA else ranges.band * middle
                    known = ~np.isnan(middle)
                    lines = [tuple(line[known].tolist()) for line in (middle, middle - width, middle + width)]
                again = tuple(retest.values.tolist()) if retest else ()
                return Series(
                    stage.unit, tuple(first.values.tolist()), again, lines[0], lines[1], lines[2], group.floor
                )
    raise InputError(f"stage {stage_name[:128]!r} has no iterations of {subject[:200]!r}")


def _is_of_nodes(test: PairTest) -> bool:
    """And was measured. The others load an uplink, and run at its pace."""
    return bool(test.gb_s and not test.level and len(test.job.seconds))


def _pair_series(peers: LinkGroup, own: list[PairTest], floor: float | None) -> Series:
    """A node's first pair, and as its retest its last, beside the median of all pairs."""

    def rates(test: PairTest) -> tuple[float, ...]:
        seconds = test.job.seconds
        return tuple(((test.gb_s or 0) * np.median(seconds) / seconds).tolist())

    first, again = rates(own[0]), rates(own[-1]) if own[1:] else ()
    middle = float(np.median([test.gb_s or 0 for test in peers.tests if _is_of_nodes(test)]))
    return Series("GB/s with a partner", first, again, (middle,) * len(first), floor=floor)


def _compute_series(job: Job, subject: str) -> Series:
    """A straggler's own compute, beside the other ranks' median, least and most."""
    index = [rank.subject for rank in job.ranks].index(subject)
    step_ms = 1000 * job.compute_seconds / job.steps_per_iteration
    others = np.delete(step_ms, index, axis=0)
    medians, lows, highs = (tuple(of(others, axis=0).tolist()) for of in (np.median, np.min, np.max))
    return Series("ms of compute a step", tuple(step_ms[index].tolist()), (), medians, lows, highs)
