"""One unit's iterations beside the normal range, for a chart."""

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import RunEvidence
from seatrial_analysis.live import Series
from seatrial_analysis.outliers import Rule
from seatrial_analysis.slowness import first_finished, judge_slowness


def series_of(evidence: RunEvidence, stage_name: str, subject: str) -> Series:
    for stage in (each for each in evidence.stages if each.name == stage_name):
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
