"""Tables of `gpus`, `throughput` and perhaps `model`, as each model's throughput by GPU count."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from seatrial_analysis.findings import FLEET, Note
from seatrial_analysis.wording import count
from seatrial_formats.readers.header import Column
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.table import Table, all_have, left_out, read_tables

_MAX_GPUS = 100_000_000
_SCATTER = 1.5  # times
USABLE = (1e-100, 1e100)  # beyond these lie placeholders, whose ratios overflow


@dataclass(frozen=True, slots=True)
class Series:
    model: str | None
    throughputs: dict[int, float]  # the median of each count's usable rows
    unmeasured: list[int]  # counts with no usable row


def read_throughputs(
    paths: Sequence[str],
    *,
    gpus: str = "gpus",
    throughput: str = "throughput",
    model: str | None = None,
    decimal: DecimalMark | None = None,
) -> tuple[list[Series], list[Note]]:
    """The files make one table. `model` names a column that must be there; None, one that may be."""
    model_column = model or "model"
    columns = [
        Column(gpus, numeric=True, option="--gpus"),
        # A doubt about one file's scale is harmless only when there is no other file.
        Column(throughput, numeric=True, option="--throughput", relative=len(paths) == 1),
        Column(model_column, required=model is not None, option="--model"),
    ]
    tables = read_tables(paths, columns, decimal)
    notes = [note for table in tables for note in table.notes()]
    named = all_have(tables, model_column)

    spellings: dict[str, str] = {}
    repeats: dict[str | None, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for table in tables:
        unusable_lines = []
        for row, value in enumerate(table.numbers[throughput].tolist()):
            name = _model_name(table, model_column, row, spellings) if named else None
            values = repeats[name][gpu_count(table, gpus, row)]
            if USABLE[0] <= value <= USABLE[1]:
                values.append(value)
            else:
                unusable_lines.append(table.lines[row])
        if unusable_lines:
            why = "its throughput is missing, zero, negative or out of range"
            notes.append(Note(FLEET, f"{table.file_name}: {left_out(unusable_lines, why)}"))
    series = [
        Series(
            name,
            {number: statistics.median(values) for number, values in by_count.items() if values},
            sorted(number for number, values in by_count.items() if not values),
        )
        for name, by_count in repeats.items()
    ]
    advice = "if they are different models or settings, keep them apart with --model"
    notes += (Note(FLEET, text) for name, own in repeats.items() for text in scatter(own, advice, name))
    return series, notes


def _model_name(table: Table, column: str, row: int, spellings: dict[str, str]) -> str:
    name = table.texts[column][row]
    if not name:
        raise table.error(row, f"column {column!r} is empty; name the model on every row")
    return spellings.setdefault(name.casefold(), name)


def gpu_count(table: Table, column: str, row: int) -> int:
    value = float(table.numbers[column][row])
    if math.isnan(value):
        raise table.error(row, f"column {column!r} has no value; give the GPU count, or remove the row")
    if not (value.is_integer() and 1 <= value <= _MAX_GPUS):
        raise table.error(
            row,
            f"{value:.15g} in column {column!r} is no GPU count; give a whole number from 1 to "
            f"{_MAX_GPUS:,}, with no thousands mark",
        )
    return int(value)


def scatter(by_count: Mapping[int, list[float]], advice: str, model: str | None = None) -> Iterator[str]:
    """A remark, if repeats are so far apart that their median probably means nothing."""
    for number, values in sorted(by_count.items()):
        if values and max(values) > _SCATTER * min(values):
            yield (
                f"the {len(values):,} rows at {count(number, 'GPU')}{f' of {model}' if model else ''} run "
                f"from {min(values):g} to {max(values):g}, and their median was taken; {advice}"
            )
            return
