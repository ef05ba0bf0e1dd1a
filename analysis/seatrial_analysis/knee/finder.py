"""The knee: the most GPUs that a storage target feeds without degradation (see docs/knee.md)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from seatrial_analysis.knee.baseline import linear_rate, reference_at
from seatrial_analysis.knee.drop import drop_start, is_within, stands_out
from seatrial_analysis.knee.wording import (
    BUSY_UTILIZATION,
    idle_from_the_start,
    remarks_on,
    summary_of,
    without_sizing,
)
from seatrial_analysis.storage.evidence import DEFAULT_TOLERANCE
from seatrial_analysis.storage.results import Knee, KneePoint


@dataclass(frozen=True, slots=True)
class Sample:
    """One measurement. Its figures are finite; a throughput may be zero, and a reference may not."""

    gpus: int
    throughput: float | None  # None where only the reference was measured
    reference: float | None = None
    utilization: float | None = None  # a share
    repeated: bool = False  # it is the best of several


@dataclass(frozen=True, slots=True)
class Answer:
    knee: Knee
    remarks: tuple[str, ...]  # what was set aside or assumed


def find_knee(
    samples: Iterable[Sample],
    *,
    reference_name: str = "the reference",
    tolerance: float = DEFAULT_TOLERANCE,
    storage_nodes: int | None = None,
    needed_gpus: int | None = None,
    noun: str = "GPU",
) -> Answer | None:
    """None when the samples are too few to tell."""
    by_count: dict[int, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_count[sample.gpus].append(sample)
    references = _medians(by_count, "reference")
    points = _points(by_count, references, tolerance)
    if len(points) < (1 if references else 2):
        return None

    start, confirmed = _lasting_drop(points, by_count, tolerance)
    reached = start < len(points)
    fed = [point for point in points[:start] if point.fed]
    if not fed and not reached:
        return None
    most = fed[-1].gpus if fed else 0
    utilizations = [point.utilization for point in fed if point.utilization is not None]
    knee = Knee(
        max_gpus=most if reached else None,
        at_least_gpus=most,
        against=reference_name if references else "",
        tolerance=tolerance,
        summary="",
        points=tuple(points),
        confirmed=confirmed,
        supported=round(min(utilizations), 12) >= BUSY_UTILIZATION if utilizations else None,
        gpus_per_storage_node=most / storage_nodes if storage_nodes else None,
        needed_gpus=needed_gpus,
        storage_nodes_needed=(
            -(-needed_gpus * storage_nodes // most) if needed_gpus and storage_nodes and most else None
        ),
    )
    estimated = [point.gpus for point in points if references and point.gpus not in references]
    knee = replace(knee, summary=summary_of(knee, noun))
    if idle_from_the_start(knee):
        knee = without_sizing(knee, noun)
    return Answer(knee, tuple(remarks_on(knee, estimated, noun)))


def _medians(by_count: dict[int, list[Sample]], name: str) -> dict[int, float]:
    return {
        gpus: median(values)
        for gpus, samples in sorted(by_count.items())
        if (values := [value for sample in samples if (value := getattr(sample, name)) is not None])
    }


def _points(
    by_count: dict[int, list[Sample]], references: dict[int, float], tolerance: float
) -> list[KneePoint]:
    throughputs, utilizations = _medians(by_count, "throughput"), _medians(by_count, "utilization")
    if references:
        expectations = reference_at(list(throughputs), references)
    else:
        rate = linear_rate(throughputs, tolerance)
        expectations = [rate * gpus for gpus in throughputs]
    return [
        KneePoint(gpus, value, expected, is_within(value, expected, tolerance), utilizations.get(gpus))
        for (gpus, value), expected in zip(throughputs.items(), expectations, strict=True)
    ]


def _lasting_drop(
    points: Sequence[KneePoint], by_count: dict[int, list[Sample]], tolerance: float
) -> tuple[int, bool]:
    """Its place (past the end, for none), and whether it was seen more than once."""
    none = len(points), False
    start = drop_start(points)
    short = [point for point in points[start:] if not point.fed]
    if not short:
        return none
    for point in short:
        samples = [sample for sample in by_count[point.gpus] if sample.throughput is not None]
        if any(is_within(sample.throughput or 0.0, point.expected, tolerance) for sample in samples):
            if len(short) == 1:
                return none
        elif len(samples) > 1 or samples[0].repeated:
            return start, True
    return (start, len(short) > 1) if stands_out(points, start, tolerance) else none
