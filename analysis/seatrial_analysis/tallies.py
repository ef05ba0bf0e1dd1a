"""Counts of a run's causes and follow-ups, worded alike in the dashboard and the reports."""

from collections import Counter
from collections.abc import Iterable

from seatrial_analysis.findings import Cause, Finding
from seatrial_analysis.results import FollowUp, Judgement, Resolution

_CAUSE_NAMES = {Cause.PCIE: "PCIe", Cause.OTHER_PROCESS: "another process"}


def cause_name(cause: Cause) -> str:
    return _CAUSE_NAMES.get(cause, cause.replace("_", " "))


def count_causes(findings: Iterable[Finding]) -> dict[Cause, int]:
    """The commonest first."""
    return dict(Counter(finding.cause for finding in findings if finding.cause).most_common())


def cause_tally(findings: Iterable[Finding]) -> str:
    return ", ".join(f"{cause_name(cause)} {number:,}" for cause, number in count_causes(findings).items())


def open_first(follow_ups: Iterable[FollowUp]) -> list[FollowUp]:
    return sorted(follow_ups, key=lambda each: list(Resolution).index(each.resolution))


def retest_tally(judgement: Judgement) -> str:
    """Empty for a run that is no retest."""
    if judgement.retest_of is None:
        return ""
    counts = Counter(each.resolution for each in open_first(judgement.follow_ups))
    parts = [
        f"{number:,} {'remain' if resolution is Resolution.REMAINS and number > 1 else resolution}"
        for resolution, number in counts.items()
    ]
    return f"Retest of run {judgement.retest_of}" + (f": {', '.join(parts)}" if parts else "")
