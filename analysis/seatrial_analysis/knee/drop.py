"""Where a lasting drop starts, among points that noise may have put on the wrong side."""

from collections.abc import Sequence
from statistics import median

from seatrial_analysis.stats.medians import MAD_TO_DEVIATION
from seatrial_analysis.storage.results import KneePoint

_DEVIATIONS = 3
_PLATEAU_POINTS = 3


def is_within(value: float, expected: float, tolerance: float) -> bool:
    # Rounding keeps a value at exactly the tolerance from falling under it in binary.
    return value > 0 and round(value / expected, 12) >= round(1 - tolerance, 12)


def share(point: KneePoint) -> float:
    """Of what was expected."""
    return point.throughput / point.expected if point.expected else 0.0


def drop_start(points: Sequence[KneePoint]) -> int:
    """The place that leaves the fewest points on the wrong side of it: past the end, with no drop."""
    end = len(points)
    if all(point.fed for point in points[-2:]):
        return end
    best, fewest = end, end + 1
    wrong = sum(point.fed for point in points)
    for place in range(end + 1):
        is_edge = (place == 0 or points[place - 1].fed) and (place == end or not points[place].fed)
        if is_edge and (wrong < fewest or (wrong == fewest and not _was_lucky(points, best, place))):
            best, fewest = place, wrong
        if place < end:
            wrong += -1 if points[place].fed else 1
    return best


def _was_lucky(points: Sequence[KneePoint], short: int, after: int) -> bool:
    """A short point, then a fed one: the odd one is that which is further from the plateau that follows."""
    if after == len(points):
        return False
    plateau = median(point.throughput for point in points[after : after + _PLATEAU_POINTS])
    return abs(points[short].throughput - plateau) < points[after - 1].throughput - plateau


def stands_out(points: Sequence[KneePoint], start: int, tolerance: float) -> bool:
    """Whether the drop is more than the scatter of the fed points explains."""
    shares = [share(point) for point in points[:start] if point.fed] or [1.0]
    centre = median(shares)
    noise = _DEVIATIONS * MAD_TO_DEVIATION * median(abs(each - centre) for each in shares)
    shortfalls = [1 - share(point) for point in points[start:] if not point.fed]
    least = noise if len(shortfalls) > 1 else tolerance + max(tolerance, noise)
    # Nothing falls short by more than all, however wide the tolerance.
    return round(max(shortfalls), 12) > min(least, (1 + tolerance) / 2)
