"""A run as Markdown, for a ticket or a chat: GitHub's flavour, with no HTML."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from seatrial_analysis.findings import Finding
from seatrial_analysis.links.grid import matrix_summary, matrix_title, sweep_table
from seatrial_analysis.links.results import LinkMatrix
from seatrial_analysis.models.results import ModelResult
from seatrial_analysis.results import GroupResult, RunDetail, RunSummary, StageResult
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.storage.tables import storage_tables
from seatrial_analysis.storage.wording import (
    accelerator_noun,
    answers,
    answers_by_target,
    method_marks,
    target_title,
)
from seatrial_analysis.tallies import cause_tally, open_first, retest_tally
from seatrial_analysis.wording import count
from seatrial_formats.reports import content, link_tables, model_tables
from seatrial_formats.reports.link_charts import MAX_FIGURE_ENDS, figure_grid
from seatrial_formats.reports.storage_clients import client_table
from seatrial_formats.reports.text import shown, visible

_LISTED_UNITS = 16
_LISTED_LINKS = 200
# Marks of syntax, and what makes a bare address, a mention or an emoji. An underscore in a word is inert.
_SYNTAX = re.compile(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=[/a-z+-])|(?<=www)\.", re.IGNORECASE)
_BLOCK_START = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))")


def render(detail: RunDetail, release: str) -> str:
    return "\n\n".join(block for block in _blocks(detail, release) if block) + "\n"


def _blocks(detail: RunDetail, release: str) -> Iterator[str]:
    run, judgement = detail.run, detail.judgement
    yield f"# {content.title(run)}"
    for mark, sentence in content.cautions(run).items():
        yield f"> **{mark.upper()}.** {sentence}"
    yield f"**Verdict: {_state(judgement.verdict).upper()}.** {_text(judgement.summary)}"
    for title, lines in answers_by_target(detail).items():
        yield f"**{_text(title)}**"
        yield "\n".join(f"- {_paragraph(line)}" for line in lines)
    yield _facts(content.run_facts(detail, release))
    if judgement.retest_of is not None:
        yield f"## {retest_tally(judgement)}"
        yield _table(
            ("Now", "Subject", "Then", "This run"),
            (
                (_state(each.resolution), each.earlier.subject, each.earlier.reason, each.text)
                for each in open_first(judgement.follow_ups)
            ),
        )
    yield "## Findings"
    if causes := cause_tally(judgement.findings):
        yield f"Slow results by cause: {_text(causes)}."
    if not judgement.findings:
        yield "None."
    for finding in judgement.findings:
        yield from _finding(finding)
    for stage in judgement.stages:
        yield f"## Stage {_text(stage.name)}: {_state(stage.verdict)}{stage.caveat}"
        for result in stage.storage:
            yield from _storage(result, run)
        for group in stage.groups:
            yield from _group(group, stage)
        for model in stage.models:
            yield from _model(model, content.device_noun(run))
        if not (stage.groups or stage.models or stage.storage):
            yield "No results."
    for name in content.unjudged_stages(detail):
        yield f"## Stage {_text(name)}: not begun"
    if judgement.notes:
        yield "## Notes"
        yield _table(
            ("Subject", "Stage", "Note"), ((n.subject, n.stage or "", n.text) for n in judgement.notes)
        )
    if tasks := content.failed_tasks(detail):
        yield "## Failed tasks"
        for task in tasks:
            yield f"### {_text(content.task_heading(task))}"
            yield _paragraph(task.message)
            yield _fenced(content.log_excerpt(task), "text")
    if detail.plan_text:
        yield "## Plan"
        yield _fenced(detail.plan_text.replace("\r\n", "\n").rstrip(), "toml")


def _finding(finding: Finding) -> Iterator[str]:
    yield f"### {_state(finding.state)}: {_text(finding.subject)}"
    yield _paragraph(finding.reason)
    evidence = (f"- Evidence: {_text(line)}" for line in finding.evidence)
    yield "\n".join((_facts(content.finding_facts(finding)), *evidence))


def _storage(result: StorageResult, run: RunSummary) -> Iterator[str]:
    noun, marks = accelerator_noun(result, run), "; ".join(method_marks(result, run))
    yield f"### {_text(target_title(result))}{f' ({_text(marks)})' if marks else ''}"
    said, tables = answers(result), list(storage_tables(result, noun, brief=False))
    yield from map(_paragraph, said if said or tables else ["No results."])
    yield "\n".join(f"- {_paragraph(fact)}" for fact in result.facts)
    for table in tables:
        yield f"#### {_text(table.title)}"
        yield _table(table.headings, table.rows)


def _group(group: GroupResult, stage: StageResult) -> Iterator[str]:
    unit = stage.unit
    yield f"### {_text(group.title)} on {_text(group.hardware)}"
    yield _paragraph(content.group_summary(group, unit))
    yield "\n".join(f"- {_paragraph(fact)}" for fact in group.facts)
    few = len(group.units) <= _LISTED_UNITS
    rows = [
        (each.subject, shown(each.median), _state(state))
        for each in group.units
        if (state := content.unit_state(each)) != content.OK or few
    ]
    if rows and few and stage.storage:
        clients = client_table(group, stage)
        yield _table(clients.headings, clients.rows)
    elif rows:
        yield _table(("Unit" if few else "Unit that is not ok", unit, "State"), rows)
    if group.sweep:
        yield "#### Bus bandwidth by size, in GB/s, on the median node"
        yield _table(*sweep_table(group.sweep))
    for matrix in link_tables.worth_showing(group.links):
        yield from _matrix(matrix)
    yield link_tables.sound_nodes_note(group.links)


def _matrix(matrix: LinkMatrix) -> Iterator[str]:
    yield f"#### {_text(matrix_title(matrix))}"
    yield f"{matrix_summary(matrix)}."
    if grid := figure_grid(matrix):
        names, headings = link_tables.grid_headings(grid)
        cells = [
            [name, *(link_tables.cell_text(grid.cells.get((row, column))) for column in range(len(names)))]
            for row, name in enumerate(names)
        ]
        yield _table(
            ("Suspects and partners" if len(matrix.ends) > MAX_FIGURE_ENDS else "", *headings), cells
        )
        yield link_tables.reading_note(matrix)
    headings, rows = link_tables.trouble_table(matrix)
    if rows:
        yield _table(headings, rows[:_LISTED_LINKS])
    if len(rows) > _LISTED_LINKS:
        yield f"And {count(len(rows) - _LISTED_LINKS, 'more pair')}: the CSV and JSON reports list them all."


def _model(model: ModelResult, noun: str) -> Iterator[str]:
    yield f"### {_text(model_tables.model_title(model))}"
    yield f"{_paragraph(model_tables.model_summary(model))}. {model_tables.INTERVAL_LEGEND}"
    counts = [count(point.gpus, noun) for point in model.points]
    shared, differing = model_tables.settings_of(model)
    for heading, rows in (("Figure", model_tables.figure_rows(model)), ("Setting", differing)):
        if rows:
            yield _table((heading, *counts), ((name, *map(str, cells)) for name, cells in rows.items()))
    if shared:
        yield _table(("Setting", "At every count"), shared.items())


def _state(state: str) -> str:
    return f"{content.GLYPHS[state]} {state}"


def _text(text: str) -> str:
    """On one line, with nothing that a renderer would act on."""
    return _SYNTAX.sub(r"\\\g<0>", " ".join(visible(text).split()))


def _paragraph(text: str) -> str:
    return _BLOCK_START.sub(r"\1\\\2", _text(text))


def _facts(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {_text(value)}" for name, value in facts.items())


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in (headers, *rows)]
    return "\n".join((lines[0], "|---" * len(headers) + "|", *lines[1:]))


def _fenced(text: str, language: str) -> str:
    # Longer than any run of backticks inside, which therefore cannot end it.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible(text)}\n{fence}" if text else ""
