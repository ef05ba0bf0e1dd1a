from dataclasses import replace

import pytest

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.inventory import DeviceProblem, Inventory
from seatrial_collector.estimates import Forecast
from seatrial_collector.plans import parse_plan
from seatrial_collector.state import Stage
from seatrial_collector.waves.stages import next_wave
from seatrial_collector.waves.storage import likely_first_trial
from tests.collector.test_estimates import durations
from tests.collector.test_reproduction import ACCEPTANCE, NOTHING, begun


def run_of(workload):
    plan = parse_plan(f'[targets.shared]\nlocation = "/data"\n[[stages]]\nworkload = "{workload}"', "x")
    return replace(begun(ACCEPTANCE), plan=plan, stages=[], tasks=[])


@pytest.mark.parametrize("driver_answers", [True, False])
@pytest.mark.parametrize(("workload", "clients"), [("storage-read", "ab"), ("storage-train", "b")])
def test_only_real_training_needs_a_sound_card(workload, clients, driver_answers):
    run = run_of(workload)
    cards = tuple(replace(each, problem=DeviceProblem.MIG) for each in run.sound_devices("a"))
    run.nodes["a"] = (
        NodeRecord("a", Inventory(cards)) if driver_answers else NodeRecord("a", Inventory(), "", cards)
    )
    run.stages.append(Stage())

    (first,) = likely_first_trial(run, NOTHING)[0].assignments

    assert list(run.stages[0].clients.ranks_by_node) == [*clients]
    assert run.subject(first.node, first.workers[0].device_uuid) == f"{clients[0]}/gpu0"


def test_a_stage_that_waits_for_its_first_trial_still_counts_in_the_estimate():
    run = run_of("storage-read")
    before_s = Forecast(run, durations()).seconds

    assert next_wave(run, NOTHING, lambda _: True) == []
    assert Forecast(run, durations()).seconds == before_s > 0
