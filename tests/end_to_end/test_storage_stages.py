"""A storage plan's later stages, after a hang."""

from tests.end_to_end.test_storage import CHECKPOINTS, TRAINING, named, simulate


def test_a_hung_client_is_one_finding_and_the_rest_go_on(rig):
    plan = CHECKPOINTS.replace("parameters", "hang_timeout_seconds = 5\nparameters")

    result = simulate(rig, plan + TRAINING, "storage:sim0000=1", nodes=2)

    assert len(result["findings"]) == 1 and named(result) == {"sim0000": ("faulty", "hang")}
    assert result["stages"][1]["verdict"] == "incomplete"
    assert result["stages"][1]["storage"][0]["measured_nodes"] == "sim0001"
