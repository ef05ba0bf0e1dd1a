"""Tables of `gpus`, `throughput` and perhaps `reference` and `utilization`, as samples for the knee."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from seatrial_analysis.errors import InputError
from seatrial_analysis.knee.finder import Sample
from seatrial_analysis.wording import count
from seatrial_formats.readers.header import Column
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.table import Table, read_tables
from seatrial_formats.readers.throughputs import USABLE, gpu_count, scatter

_MOST_SHARE = 1.05  # a column with more is in per cent
_OTHER_UNIT = 200  # times


def read_knee_samples(
    paths: Sequence[str],
    *,
    gpus: str = "gpus",
    throughput: str = "throughput",
    reference: str | None = None,
    utilization: str | None = None,
    decimal: DecimalMark | None = None,
) -> tuple[list[Sample], list[str]]:
    """With remarks for the user. A column that is named must be there; the default ones may be."""
    reference_column = reference or "reference"
    spellings = [utilization] if utilization else ["utilization", "utilisation"]
    # A doubt about a column's scale is harmless only where `_refuse_other_unit` would show it.
    lone = len(paths) == 1
    columns = [
        Column(gpus, numeric=True, option="--gpus"),
        Column(throughput, numeric=True, option="--throughput", relative=lone),
        Column(reference_column, numeric=True, required=bool(reference), option="--reference", relative=lone),
        *(
            Column(name, numeric=True, required=bool(utilization), option="--utilization", relative=True)
            for name in spellings
        ),
    ]
    # A default name that the user gave another role has that role alone.
    taken = {column.name for column in columns if column.required}
    columns = [column for column in columns if column.required or column.name not in taken]
    roles = {column.option: [c.name for c in columns if c.option == column.option] for column in columns}

    samples: list[Sample] = []
    remarks: list[str] = []
    for table in read_tables(paths, columns, decimal):
        own = list(table.remarks)
        counts = [gpu_count(table, gpus, row) for row in range(len(table.lines))]
        rates = _rates(table, throughput, own, may_be_zero=True)
        references: list[float | None] = [None] * len(counts)
        if "--reference" in roles and reference_column in table.numbers:
            references = _rates(table, reference_column, own, may_be_zero=False)
        shares = _shares(table, roles.get("--utilization", []))
        samples += map(Sample, counts, rates, references, shares)
        remarks += (f"{table.file_name}: {remark}" for remark in own)
    if reference and all(sample.reference is None for sample in samples):
        raise InputError(f"column {reference!r} has no usable value; fill it, or leave out --reference")
    _refuse_other_unit(samples, throughput, reference_column)
    return samples, [*remarks, *_scatter(samples)]


def _rates(table: Table, column: str, remarks: list[str], *, may_be_zero: bool) -> list[float | None]:
    rates = [
        value if USABLE[0] <= value <= USABLE[1] or (may_be_zero and value == 0) else None
        for value in table.numbers[column].tolist()
    ]
    if lines := [line for line, rate in zip(table.lines, rates, strict=True) if rate is None]:
        more = f" and {count(len(lines) - 1, 'more line')}" if lines[1:] else ""
        why = f"missing, {'' if may_be_zero else 'zero, '}negative or out of range"
        remarks.append(f"column {column!r} was left out on line {lines[0]}{more}: it is {why}")
    return rates


def _shares(table: Table, names: Sequence[str]) -> list[float | None]:
    name = next((name for name in names if name in table.numbers), None)
    if name is None:
        return [None] * len(table.lines)
    values: list[float] = table.numbers[name].tolist()
    whole = 100 if any(value > _MOST_SHARE for value in values) else 1
    for row, value in enumerate(values):
        if value < 0 or value > whole * _MOST_SHARE:
            raise table.error(
                row, f"{value:g} in column {name!r} is no utilisation; give 0 to 1, or 0 to 100 per cent"
            )
    return [None if math.isnan(value) else min(value / whole, 1.0) for value in values]


def _refuse_other_unit(samples: Sequence[Sample], throughput: str, reference: str) -> None:
    """By the best rate of a GPU in each column, which starvation does not move so far."""
    own = max((s.throughput / s.gpus for s in samples if s.throughput), default=None)
    other = max((s.reference / s.gpus for s in samples if s.reference), default=None)
    if own and other and (times := max(own / other, other / own)) > _OTHER_UNIT:
        raise InputError(
            f"columns {throughput!r} and {reference!r} are {times:.4g} times apart; give both in one unit, "
            "or say which is the decimal mark with --decimal point or --decimal comma"
        )


def _scatter(samples: Sequence[Sample]) -> Iterator[str]:
    by_count: dict[int, list[float]] = defaultdict(list)
    for sample in samples:
        if sample.throughput is not None:
            by_count[sample.gpus].append(sample.throughput)
    return scatter(by_count, "give one target and one setting at a time")
