"""A storage target in the terminal: the answers, and then brief tables."""

from seatrial_analysis.results import RunDetail, RunSummary
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.storage.tables import storage_tables
from seatrial_analysis.storage.wording import (
    accelerator_noun,
    answers,
    answers_by_target,
    method_marks,
    target_title,
)
from seatrial_cli.output import print_table, say


def print_storage_answers(detail: RunDetail) -> None:
    for title, lines in answers_by_target(detail).items():
        say("")
        say(title, "bold")
        for line in lines:
            say(f"  {line}")


def print_storage(result: StorageResult, run: RunSummary) -> None:
    noun, marks = accelerator_noun(result, run), "; ".join(method_marks(result, run))
    say(f"  {target_title(result)}{f' ({marks})' if marks else ''}", "bold")
    said, tables = answers(result), list(storage_tables(result, noun, brief=True))
    for answer in said if said or tables else ["No results."]:
        say(f"  {answer}", "bold")
    for fact in result.facts:
        say(f"  {fact}")
    for table in tables:
        say("")
        say(f"  {table.title}", "yellow" if table.cached else "")
        headings, *rows = ([f"  {first}", *others] for first, *others in (table.headings, *table.rows))
        print_table(headings, rows)
    say("")
