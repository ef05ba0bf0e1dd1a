"""A model's figures and configuration, as tables with a column for each device count."""

from collections.abc import Callable
from dataclasses import dataclass

from seatrial_analysis.models.results import Interval, ModelResult, ScalePoint
from seatrial_analysis.wording import figure
from seatrial_formats.reports.text import UNKNOWN, bounds, milliseconds, percent, shown

INTERVAL_LEGEND = "Ranges are 95% confidence intervals. A figure with too few iterations has none."
_BYTES_PER_GIB = 1 << 30


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    bounds: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.bounds})" if self.bounds else self.text


def model_title(model: ModelResult) -> str:
    if not model.configuration or model.configuration == model.model:
        return model.model
    return f"{model.model} ({model.configuration})"


def model_summary(model: ModelResult) -> str:
    size = f"{model.parameters:,} parameters" if model.parameters else "Unknown size"
    return f"{size}, on {model.hardware}"


def score_text(score: float) -> str:
    return f"{score:.3f}"


def figure_rows(model: ModelResult) -> dict[str, list[Cell]]:
    rows: dict[str, list[Cell]] = {}
    for point in model.points:
        for name, cell in point_figures(point, model.currency).items():
            rows.setdefault(name, []).append(cell)
    return rows


def point_figures(point: ScalePoint, currency: str | None) -> dict[str, Cell]:
    pareto = {True: "yes", False: "no", None: "not compared"}
    return {
        "Throughput, samples/s": _cell(point.throughput),
        "Throughput, tokens/s": _cell(point.tokens_per_s),
        "Scalability score": _cell(point.score, score_text),
        "Ideal score": _cell(point.ideal, score_text),
        "Scaling efficiency": _cell(point.efficiency, percent),
        "Latency median, ms": _cell(point.latency_s, milliseconds),
        "Latency p95, ms": _cell(point.latency_p95_s, milliseconds),
        "Latency p99, ms": _cell(point.latency_p99_s, milliseconds),
        "MFU": _cell(point.mfu, percent),
        "HFU": _cell(point.hfu, percent),
        "Peak memory of a device, GiB": _cell(point.peak_memory_bytes, lambda n: figure(n / _BYTES_PER_GIB)),
        "Joules per sample": _cell(point.joules_per_sample),
        "Joules per token": _cell(point.joules_per_token),
        f"Cost per million samples{f', {currency}' if currency else ''}": _cell(
            point.cost_per_million_samples
        ),
        "CO2 per million samples, kg": _cell(point.co2_kg_per_million_samples),
        "Loss at the start": _cell(point.first_loss),
        "Loss at the end": _cell(point.last_loss),
        "On the Pareto front": Cell(pareto[point.on_pareto_front]),
        "Transport": Cell(point.transport or UNKNOWN),
        "Straggler": Cell(point.straggler or "none named"),
        "Throughput lost to it": _cell(point.straggler_cost, percent) if point.straggler else Cell("n/a"),
        "Task": Cell(str(point.task)),
        "Nodes": Cell(point.nodes),
    }


def _cell(value: Interval | float | None, style: Callable[[float], str] = figure) -> Cell:
    if isinstance(value, Interval):
        return Cell(shown(value.value, style), bounds(value, style))
    return Cell(shown(value, style))


def settings_of(model: ModelResult) -> tuple[dict[str, str], dict[str, list[Cell]]]:
    """Those that every count shares, and those that differ."""
    shared, differing = {}, {}
    for name in sorted({name for point in model.points for name in point.settings}):
        values = [point.settings.get(name, "not set") for point in model.points]
        if len(set(values)) == 1:
            shared[name] = values[0]
        else:
            differing[name] = [Cell(value) for value in values]
    return shared, differing
