"""A storage plan's later stages, after a hang and after a stop."""

from tests.end_to_end.test_storage import CHECKPOINTS, TRAINING, named, simulate
from tests.rig import wait_ended, wait_for


def test_a_hung_client_is_one_finding_and_the_rest_go_on(rig):
    plan = CHECKPOINTS.replace("parameters", "hang_timeout_seconds = 5\nparameters")

    result = simulate(rig, plan + TRAINING, "storage:sim0000=1", nodes=2)

    assert len(result["findings"]) == 1 and named(result) == {"sim0000": ("faulty", "hang")}
    assert result["stages"][1]["verdict"] == "incomplete"
    assert result["stages"][1]["storage"][0]["measured_nodes"] == "sim0001"


def test_a_stopped_stage_is_not_shown_as_tried_again_or_completed(rig):
    rig.collector()
    fleet = rig.start("simulate", "--nodes", 2, "--speed", 5)
    wait_for(lambda: "Simulating" in fleet.log.read_text(), "the fleet")
    client = rig.client()
    run = client.start_run(TRAINING + '[targets.t]\nlocation = "/mnt/t"').id
    wait_for(lambda: "trial 2" in client.runs()[0].stages[0].activity, "the second trial")

    client.stop_run(run)

    assert client.runs()[0].stages[0].activity in ("stopping", "")
    assert wait_ended(client, run).run.stages[0].state == "stopped"
