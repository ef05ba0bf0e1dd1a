"""A profile, and a comparison of two, in the terminal."""

from collections.abc import Sequence

from seatrial_analysis.profile.amounts import amount, assumptions_of, cell_text, heading, mark
from seatrial_analysis.profile.comparison import SAME, ProfileComparison
from seatrial_analysis.profile.report import Profile, Section, Table
from seatrial_cli.comparison_view import DIRECTION_STYLES
from seatrial_cli.output import plain, print_remarks, print_table, print_verdict, say
from seatrial_formats.reports.text import clipped

_SHOWN_ROWS = 24
_CELL_CHARS = 160


def print_profile(profile: Profile) -> None:
    say("Profile of" + " simulated figures from" * profile.simulated, "bold")
    for line in profile.inputs:
        say(f"  {line}")
    say("")
    for section in profile.sections:
        print_section(section)
    print_remarks(profile.findings, profile.notes)
    print_verdict(profile.verdict, profile.summary)


def print_section(section: Section) -> None:
    assumptions = assumptions_of(section)
    say(section.title, "bold underline")
    for sentence in section.summary:
        say(sentence)
    if section.figures:
        say("")
        rows = [
            (each.label, amount(each.value, each.unit), mark(each.basis, each.assumptions, assumptions))
            for each in section.figures
        ]
        print_table(("figure", "value", "basis"), rows)
    for table in section.tables:
        _print_table(table, assumptions)
    if assumptions:
        say("")
    for number, text in enumerate(assumptions, 1):
        say(f"[{number}] {text}", "dim")
    for text in section.to_collect:
        say(f"To collect: {text}", "cyan")
    say("")


def _print_table(table: Table, assumptions: Sequence[str]) -> None:
    say("")
    say(f"{table.title}: {mark(table.basis, table.assumptions, assumptions)}", "bold")
    rows = [
        [
            clipped(cell_text(value, column.unit), _CELL_CHARS)
            for value, column in zip(row, table.columns, strict=True)
        ]
        for row in table.rows[:_SHOWN_ROWS]
    ]
    print_table([heading(column.label, column.unit) for column in table.columns], rows)
    if len(table.rows) > _SHOWN_ROWS:
        say(f"... and {len(table.rows) - _SHOWN_ROWS:,} more: --json lists them all")


def print_profile_comparison(comparison: ProfileComparison, profiles: Sequence[Profile]) -> None:
    for letter, profile in zip("AB", profiles, strict=True):
        say(f"{letter}: {'; '.join(profile.inputs)}" + " (simulated)" * profile.simulated, "bold")
    rows = [
        (
            each.section,
            each.label,
            amount(each.before, each.unit),
            amount(each.after, each.unit),
            "" if each.change is None else f"{each.change:+.1%}",
            each.basis,
            plain(each.direction, DIRECTION_STYLES.get(each.direction, "")),
        )
        for each in comparison.figures
        if each.direction != SAME
    ]
    if rows:
        say("")
        print_table(("section", "figure", "A", "B", "change", "basis", ""), rows)
    say("")
    print_remarks(comparison.findings, comparison.notes)
    print_verdict(comparison.verdict, comparison.summary)
