"""What training makes of a client that an earlier stage found slow."""

from tests.end_to_end.test_storage import READS, TRAINING, simulate


def test_training_adds_a_slow_client_last(rig):
    plan = READS.replace("[128]", "[16384]").replace("[2]", "[16]") + TRAINING + "gpus = [8, 24]"

    result = simulate(rig, plan, "storage:sim0000=0.9")

    (training,) = result["stages"][1]["storage"]
    assert [each["subject"] for each in result["findings"]] == ["sim0000"]
    assert (training["measured_nodes"], training["knee"]["at_least_gpus"]) == ("sim[0001-0003]", 24)
