"""Each node's own figures in a storage stage, which arrive in its unit's `figures`."""

from collections.abc import Callable

from seatrial_analysis.results import GroupResult, StageResult
from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.tables import Table, milliseconds_text
from seatrial_analysis.storage.wording import share_text, written
from seatrial_formats.reports.content import GLYPHS, unit_state

_COLUMNS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    names.GB_S: ("GB/s", written),
    names.IOPS: ("IOPS", written),
    names.LATENCY_P50_S: ("p50 ms", milliseconds_text),
    names.LATENCY_P95_S: ("p95 ms", milliseconds_text),
    names.LATENCY_P99_S: ("p99 ms", milliseconds_text),
    names.WRITE_S: ("write s", written),
    names.READ_S: ("read s", written),
    names.UTILIZATION: ("utilisation", share_text),
    names.WAITING_SHARE: ("waiting", share_text),
    names.READING_SHARE: ("loaders reading", share_text),
    names.HOST_BUSY_SHARE: ("cores busy", share_text),
    names.CORE_WAIT_SHARE: ("waiting for a core", share_text),
}


def figure_names(stage: StageResult) -> list[str]:
    """A node's figures do not say whether its memory served a checkpoint's reading: the stage's do."""
    cached = any(point.read_gb_s is None for result in stage.storage for point in result.checkpoints)
    return [name for name in _COLUMNS if not (cached and name == names.READ_S)]


def client_table(group: GroupResult, stage: StageResult) -> Table:
    unit = stage.unit
    columns = {
        name: _COLUMNS[name]
        for name in figure_names(stage)
        if _COLUMNS[name][0] != unit and any(name in each.figures for each in group.units)
    }
    rows = [
        [
            each.subject,
            written(each.median),
            *(style(each.figures.get(name)) for name, (_, style) in columns.items()),
            f"{GLYPHS[unit_state(each)]} {unit_state(each)}",
        ]
        for each in group.units
    ]
    return Table(
        "Each node's figures", ["node", unit, *(name for name, _ in columns.values()), "state"], rows
    )
