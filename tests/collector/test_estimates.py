import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.results import TaskState
from seatrial_collector.estimates import Durations, Forecast
from tests.collector.test_reproduction import ACCEPTANCE, begun


def durations():
    return Durations(SimpleNamespace(save_duration=lambda key, seconds: None), {})


def forecast(run, known=None):
    return Forecast(replace(run, stages=[], tasks=[]), known or durations())


@pytest.mark.parametrize("simulated", [False, True])
def test_only_a_real_run_teaches_the_estimate(simulated):
    run, known = replace(begun(ACCEPTANCE), simulated=simulated), durations()
    for task in run.tasks:
        task.state, task.started_at, task.ended_at = TaskState.SUCCEEDED, 100, 102

    known.learn(run, run.tasks)

    later = forecast(replace(run, id=2), known)
    assert (later.learned, later.seconds < forecast(run).seconds) == (not simulated, not simulated)


def test_the_forecast_names_the_nodes_that_are_offline():
    run = begun(ACCEPTANCE)
    some, none = (
        forecast(replace(run, nodes=run.nodes | {name: NodeRecord(name) for name in names}))
        for names in ("b", "ab")
    )

    assert "offline or never registered: b (1 of 2 nodes)" in some.notes[0].text
    assert none.notes[0].text.endswith("a,b (2 of 2 nodes), so nothing can be tested")
    assert (none.tasks, none.seconds) == ([], 0)


def test_the_acceptance_plan_takes_about_as_long_as_it_says():
    minutes = int(re.search(r"about (\d+) minutes", ACCEPTANCE.description)[1])

    assert forecast(begun(ACCEPTANCE)).seconds / 60 == pytest.approx(minutes, rel=0.25)


def test_a_simulated_run_is_estimated_at_the_pace_that_it_has_shown():
    run, known = replace(begun(ACCEPTANCE), simulated=True), durations()
    before = Forecast(run, known)
    for task in run.tasks:
        task.state, task.started_at, task.ended_at = (
            TaskState.SUCCEEDED,
            100,
            100 + known.of(run, task)[0] / 10,
        )

    known.learn(run, run.tasks)

    assert Forecast(run, known).seconds == pytest.approx(before.seconds / 10, rel=0.05)
    assert "simulated nodes may work faster" in before.notes[0].text
