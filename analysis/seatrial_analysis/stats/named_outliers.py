"""Findings for named units that were measured elsewhere, so that none can be retested here."""

from collections.abc import Sequence

import numpy as np

from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.stats.medians import Floats
from seatrial_analysis.stats.outliers import MIN_PEERS, Comparison, Rule, describe


def judge_units(units: Sequence[str], values: Floats, comparison: Comparison) -> Remarks:
    """`comparison` is of `values`, whose rows are `units`. Warnings come worst first."""
    remarks = Remarks()
    for outlier in sorted(comparison.outliers, key=lambda outlier: (not outlier.slow, -abs(outlier.gap))):
        unit, reason = units[outlier.index], describe(outlier, comparison)
        if not outlier.slow and comparison.rule is Rule.ROBUST:
            remarks.notes.append(Note(unit, f"fast: {reason}"))
            continue
        remarks.findings.append(
            Finding(
                unit,
                State.WARNING,
                Kind.SLOW if outlier.slow else Kind.FAST,
                reason,
                Action.RETEST,
                measured=outlier.median,
                expected=comparison.baseline,
                evidence=(
                    f"its median is {outlier.median:.6g}; the fleet's is {comparison.baseline:.6g}, "
                    f"and the normal range {comparison.low:.6g} to {comparison.high:.6g}",
                ),
            )
        )
    remarks.findings += [
        Finding(units[index], State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST)
        for index, reason in _untested(values, comparison).items()
    ]
    return remarks


def _untested(values: Floats, comparison: Comparison) -> dict[int, str]:
    measured = ~np.isnan(comparison.medians)
    if comparison.ranges is None:
        compared, why = np.zeros_like(measured), f"not compared: fewer than {MIN_PEERS} units have a value"
    elif comparison.baseline == 0:
        compared, why = comparison.medians != 0, "not compared: it reads zero, as do most units"
    elif comparison.rule is Rule.SIGMA:
        compared = np.count_nonzero(~np.isnan(values) & ~np.isnan(comparison.ranges.baselines), axis=1) > 0
        why = f"not compared: none of its iterations has values from {MIN_PEERS} units"
    else:
        compared, why = measured, ""
    return {
        int(index): why if measured[index] else "no usable value"
        for index in np.flatnonzero(~(measured & compared))
    }
