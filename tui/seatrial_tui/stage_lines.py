"""A run's stages: how far each has come, and what each measured."""

import math
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from seatrial_analysis.findings import Verdict
from seatrial_analysis.links.grid import sweep_table
from seatrial_analysis.results import GroupResult, RunDetail, RunSummary, StageProgress
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.storage.wording import answers, method_marks, target_title
from seatrial_analysis.wording import count, figure
from seatrial_tui.look import badge, bar, cell, line, plain

_COLUMN_WIDTH = 40


def progress_lines(
    stages: Sequence[StageProgress], verdicts: Mapping[str, Verdict], width: int, height: int
) -> list[Text]:
    """A line each, or else in columns. Of too many even for those, the ones about the stage under way."""
    ended = {stage.name: verdicts.get(stage.name) for stage in stages if stage.state == "completed"}
    if len(stages) <= height:
        return [_full(stage, ended.get(stage.name)) for stage in stages]
    columns = max(1, width // _COLUMN_WIDTH)
    rows = max(1, min(height, math.ceil(len(stages) / columns)))
    first = max(0, min(len(ended) + 2, len(stages)) - rows * columns)
    cells = [_brief(stage, ended.get(stage.name)) for stage in stages[first : first + rows * columns]]
    return [Text().join(cells[row::rows]) for row in range(rows)]


def result_lines(detail: RunDetail) -> Iterator[Text]:
    for stage in detail.judgement.stages:
        yield line(plain(stage.name, "bold"), badge(stage.verdict) + plain(stage.caveat))
        for result in stage.storage:
            yield from _storage_lines(result, detail.run)
        for group in stage.groups:
            yield from _group_lines(group, stage.unit)
        if stage.models:
            yield plain(f"  {count(len(stage.models), 'model')}: b shows them, from the run's screen.")
        yield Text()


def _full(stage: StageProgress, verdict: Verdict | None) -> Text:
    outcome = badge(verdict) if verdict else plain(stage.activity)
    progress = bar(stage.fraction, 12)
    return line(
        cell(stage.name, 14), badge(stage.state, 11), progress, cell(_tasks(stage), 9), outcome, gap=" "
    )


def _brief(stage: StageProgress, verdict: Verdict | None) -> Text:
    if stage.state == "running":
        state = line(bar(stage.fraction, 6), stage.activity or _tasks(stage), gap=" ")
    else:
        state = line(badge(verdict or stage.state, 12), plain(_tasks(stage), "dim"), gap=" ")
    return cell(line(cell(stage.name, 14), state, gap=" "), _COLUMN_WIDTH - 1) + " "


def _tasks(stage: StageProgress) -> str:
    return f"{stage.tasks_ended}/{stage.tasks}" if stage.tasks else ""


def _storage_lines(result: StorageResult, run: RunSummary) -> Iterator[Text]:
    yield plain(f"  {'; '.join((target_title(result), *method_marks(result, run)))}")
    yield from (plain(f"  - {answer}") for answer in answers(result))
    yield plain("  t shows its charts and tables, from the run's screen.", "dim")


def _group_lines(group: GroupResult, unit: str) -> Iterator[Text]:
    yield plain(f"  {group.title} on {group.hardware}")
    parts = [
        "no result" if group.median is None else f"median {figure(group.median)} {unit} of {group.peers:,}"
    ]
    if group.low is not None and group.high is not None:
        parts.append(f"normal range {figure(group.low)} to {figure(group.high)}")
    elif group.low is not None:
        parts.append(f"normal from {figure(group.low)}")
    if group.floor is not None:
        parts.append(f"floor {figure(group.floor)}")
    yield plain(f"  {'; '.join(parts)}")
    yield from (plain(f"  - {fact}") for fact in group.facts)
    if group.sweep:
        yield plain("  Bus bandwidth by size, in GB/s, on the median node:")
        headings, rows = sweep_table(group.sweep)
        widths = [2 + max(10, len(heading)) for heading in headings]
        for row in (headings, *rows):
            text = "".join(each.rjust(width) for each, width in zip(row, widths, strict=True))
            yield plain(text, "bold" if row is headings else "")
