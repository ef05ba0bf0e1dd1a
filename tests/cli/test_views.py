from dataclasses import replace

import pytest
import typer

from seatrial_analysis.findings import Action, Cause, Finding, Kind, State
from seatrial_cli.output import stdout
from seatrial_cli.views import conclude
from tests.formats.runs import fleet


def test_the_line_of_causes_counts_every_culprit():
    link = Finding("a", State.WARNING, Kind.LINK, "it is slow", Action.CHECK_CABLE)
    hot, absent = replace(link, cause=Cause.HEAT), replace(link, state=State.UNTESTED, kind=Kind.OFFLINE)
    detail = fleet(4)
    judgement = replace(detail.judgement, findings=(hot, link, link, absent))

    with stdout.capture() as printed, pytest.raises(typer.Exit):
        conclude(replace(detail, judgement=judgement), json=False)

    assert "Causes: heat 1; the rest by kind: link 2\n" in printed.get()
