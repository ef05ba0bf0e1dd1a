"""One measured group, handed to the judges of all that its workload shows beside speed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.evidence import Attempt, Group, NodeRecord, StageEvidence, Unit
from seatrial_analysis.findings import Remarks
from seatrial_analysis.links.results import LinkMatrix, SweepPoint
from seatrial_analysis.stats.outliers import Comparison


@dataclass(slots=True)
class Examination:
    stage: StageEvidence
    group: Group
    nodes: Mapping[str, NodeRecord]
    measured: Sequence[tuple[Unit, Attempt]]  # each with the attempt that counts
    comparison: Comparison
    # These two come with what speed alone showed. A judge that knows better replaces a finding.
    remarks: Remarks
    unconfirmed_nodes: set[str]  # to be run once more
    # For the results.
    facts: list[str] = field(default_factory=list)
    figures: dict[str, dict[str, float]] = field(default_factory=dict)  # by the unit's subject
    sweep: list[SweepPoint] = field(default_factory=list)
    links: list[LinkMatrix] = field(default_factory=list)
