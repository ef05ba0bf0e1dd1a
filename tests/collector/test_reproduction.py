import pytest

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Action, Finding, Kind, State, Verdict
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.results import Judgement
from seatrial_collector.plans import parse_plan, template_text
from seatrial_collector.reproduction import Reproducer
from seatrial_collector.state import Run, Stage
from seatrial_collector.waves.stages import first_tasks
from seatrial_workloads.catalogue import SCALING, WORKLOADS

NOTHING = Judgement(Verdict.PASS, "", "")
ACCEPTANCE = parse_plan(template_text("acceptance"), "")


def begun(plan):
    def record(name):
        model, facts = "NVIDIA H100 80GB HBM3", {"memory_bytes": 80 << 30, "compute_capability": "9.0"}
        cards = tuple(Device(f"{name}-{n}", DeviceKind.GPU, model, f"gpu{n}", **facts) for n in range(2))
        return NodeRecord(name, Inventory(cards))

    run = Run(1, plan, "", ["a", "b"], None, 0, stages=[Stage()], nodes={name: record(name) for name in "ab"})
    first_tasks(run, NOTHING)
    return run


@pytest.mark.parametrize(
    "stage",
    [each for each in ACCEPTANCE.stages if WORKLOADS[each.workload] is not SCALING],
    ids=lambda s: s.name,
)
def test_the_plan_for_a_vendor_resolves_to_the_very_settings_of_the_run(stage):
    stage = stage.model_copy(update={"name": 'a "stage" \\ é'})
    run = begun(ACCEPTANCE.model_copy(update={"stages": [stage]}))
    crash = Finding("a", State.FAULTY, Kind.CRASH, "it died", Action.RETEST, stage.name)

    text, nodes = Reproducer(run, NOTHING).plan_and_nodes(crash)

    again = begun(parse_plan(text, ""))
    assert again.stages[0].groups[0].settings == run.stages[0].groups[0].settings
    assert (again.stage_plan.name, nodes) == (stage.name, ["a", "b"] if stage.workload == "links" else ["a"])
