"""Holds a retested rail against what good pairs gave on it before, whatever its peers give now."""

from seatrial_analysis.findings import Finding
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.links.gaps import rails_in
from seatrial_analysis.links.search import PAIR_TOLERANCE
from seatrial_analysis.results import GroupResult, Resolution
from seatrial_analysis.wording import figure


def of_rails(earlier: Finding, group: GroupResult, kind: DeviceKind) -> tuple[Resolution, str]:
    """For a node that the retest itself does not accuse."""
    rails, expected = rails_in(earlier.part), earlier.expected or 0
    rates = [
        min(link.rails_gb_s[rail] for rail in rails)
        for matrix in group.links
        for link in matrix.links
        if earlier.subject in (link.source, link.target) and max(rails) < len(link.rails_gb_s)
    ]
    if not rates:
        return Resolution.UNTESTED, f"was not measured on {earlier.part}"
    # Its best, since a pair runs at its worse end's pace.
    now = f"{figure(max(rates))} {earlier.unit} on {earlier.part}"
    if max(rates) < (1 - PAIR_TOLERANCE[kind]) * expected:
        return (
            Resolution.UNTESTED,
            f"it has only {now}, where {figure(expected)} was expected, but its peers were no faster",
        )
    return Resolution.CLEARED, f"passed {earlier.stage}: {now}, where it had {figure(earlier.measured or 0)}"
