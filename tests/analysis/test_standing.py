from dataclasses import replace

import pytest

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.live import NodeResult, PastResult
from seatrial_analysis.standing import Standing, health_of

CARD = Device("GPU-1", DeviceKind.GPU, "H100", "gpu0")
CRASH = Finding("a/gpu0", State.FAULTY, Kind.CRASH, "it died", Action.RETEST, uuid=CARD.uuid)
CRASHED = NodeResult(1, 0, findings=(CRASH,))
BUSY = NodeResult(2, 0, findings=(replace(CRASH, state=State.UNTESTED, kind=Kind.BUSY),))
PASSED = NodeResult(3, 0, (PastResult("a/gpu0", "matmul", "MatMul", 650, 650, "TFLOPS", None, CARD.uuid),))


def health(*results, card=CARD, online=True):
    standing = Standing()
    for result in results:
        standing.add(result)
    findings, passed = standing.open_findings([card]), standing.has_passed("a", card)
    return health_of("a", card, findings, online=online, testing=False, passed=passed)


def test_a_card_is_ok_only_once_a_run_has_passed_it():
    assert (health(), health(PASSED), health(PASSED, online=False)) == ("untested", "ok", "offline")


def test_only_a_new_measurement_clears_a_fault():
    assert health(PASSED, CRASHED) == health(CRASHED, BUSY) == health(CRASHED, online=False) == "faulty"
    assert health(CRASHED, PASSED) == "ok"


def test_a_replacement_inherits_neither_fault_nor_pass():
    new = replace(CARD, uuid="GPU-2")

    assert health(CRASHED, card=new) == health(PASSED, card=new) == "untested"


def test_a_job_neither_passes_a_card_nor_clears_a_slow_node():
    job = NodeResult(
        4, 0, (PastResult("a", "models", "LLaMA on 4", 10, None, "samples/s"),), uuids=(CARD.uuid,)
    )
    slow = NodeResult(1, 0, findings=(Finding("a", State.WARNING, Kind.SLOW, "slow", Action.RETEST),))

    assert (health(job), health(slow, job)) == ("untested", "warning")


def test_a_faulty_card_that_vanishes_keeps_its_finding():
    standing = Standing()
    standing.add(CRASHED)

    assert standing.open_findings([]) == [CRASH]


def run(title, *findings, card=CARD, stage="first"):
    """Of one test on one card. Plans may give unlike tests one stage name."""
    found = tuple(replace(each, stage=stage) for each in findings)
    state = found[0].state if found else None
    result = PastResult(f"a/{card.label}", stage, title, 650, 650, "TFLOPS", state, card.uuid)
    return NodeResult(1, 0, (result,), found, (card.uuid,))


def test_only_the_test_that_found_a_fault_clears_it():
    crashed = run("Soak", CRASH)

    assert health(crashed, run("MatMul")) == health(crashed, run("MatMul", stage="other")) == "faulty"
    assert health(crashed, run("Soak", stage="other")) == "ok"


def test_a_job_does_not_clear_what_another_test_found_on_its_node():
    wrong = Finding("a", State.FAULTY, Kind.CORRUPT, "a wrong sum", Action.CHECK_NODE, "collectives")
    test = PastResult("a", "collectives", "All-reduce", None, 300, "GB/s", State.FAULTY)
    job = NodeResult(2, 0, (PastResult("a", "models", "LLaMA on 4", 10, None, "samples/s"),))
    found, passed = NodeResult(1, 0, (test,), (wrong,)), NodeResult(3, 0, (replace(test, state=None),))

    assert health(PASSED, found, job) == "faulty"
    assert health(PASSED, found, job, passed) == "ok"


def test_a_stand_in_does_not_clear_a_card_nor_take_its_finding_when_it_returns_to_another_slot():
    stand_in, returned = replace(CARD, uuid="GPU-2"), replace(CARD, label="gpu8")
    standing = Standing()
    standing.add(run("MatMul", CRASH))
    standing.add(run("MatMul", card=stand_in))

    assert standing.open_findings([stand_in]) == standing.open_findings([]) == []
    assert [each.subject for each in standing.open_findings([stand_in, returned])] == ["a/gpu8"]


@pytest.mark.parametrize("kind", [Kind.CORRUPT, Kind.MEMORY])
def test_a_proven_loss_of_data_stands_until_the_card_is_replaced(kind):
    proof = replace(CRASH, kind=kind, action=Action.REPLACE)
    doubt = replace(proof, state=State.WARNING, action=Action.RETEST)
    proven, new = run("MatMul", proof), replace(CARD, uuid="GPU-2")

    assert health(proven, run("MatMul")) == health(proven, run("MatMul", doubt), run("MatMul")) == "faulty"
    assert health(proven, run("MatMul", card=new), card=new) == "ok"
    assert health(run("MatMul", doubt), run("MatMul")) == "ok"


PAIR = (CARD.uuid, "GPU-2")


def job(title, *findings):
    """On a node of two cards."""
    return NodeResult(1, 0, (PastResult("a", "models", title, 10, None, "samples/s"),), findings, PAIR)


def test_a_job_clears_a_failed_one_only_if_it_used_the_card_or_the_network():
    error = Finding("a", State.FAULTY, Kind.DEVICE_ERROR, "an error", Action.RESET, "models", uuid=CARD.uuid)
    cut_off = Finding("a", State.FAULTY, Kind.UNREACHABLE, "no answer", Action.CHECK_NETWORK, "models")

    for finding, too_small, enough in ((error, "1", "2"), (cut_off, "2", "1,024")):
        failed = NodeResult(1, 0, (), (finding,), PAIR)
        assert health(PASSED, failed, job(f"BERT on {too_small}")) == "faulty"
        assert health(PASSED, failed, job(f"BERT on {enough}")) == "ok"


def test_a_clean_rerun_of_its_job_clears_a_straggler():
    reason = "held up LLaMA on 64 devices"
    slow = replace(CRASH, state=State.WARNING, kind=Kind.STRAGGLER, reason=reason, stage="models")
    busy = replace(slow, state=State.UNTESTED, kind=Kind.BUSY)
    found = job("LLaMA on 64", slow)

    assert health(PASSED, found, job("BERT on 64")) == "warning"
    assert health(PASSED, found, job("LLaMA on 64", busy)) == "warning"
    assert health(PASSED, found, job("LLaMA on 64")) == "ok"


def test_a_node_that_was_kept_from_a_stage_is_cleared_once_all_its_cards_take_it():
    setup = Finding("a", State.UNTESTED, Kind.SETUP, "no torch", Action.FIX_CONFIGURATION, "matmul")
    kept, first = NodeResult(1, 0, (), (setup,), PAIR), PASSED.results[0]
    second = replace(first, subject="a/gpu1", uuid="GPU-2")

    assert health(kept, NodeResult(2, 0, (first,), (), PAIR)) == "untested"
    assert health(kept, NodeResult(2, 0, (first, second), (), PAIR)) == "ok"


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Kind.HANG, "BERT on 1,024 devices failed, with no one node to blame: no step for 60 s"),
        (Kind.POOR_SCALING, "BERT keeps 61.0% of linear scaling from 8 to 1,024 devices, below the minimum"),
    ],
)
def test_a_finding_on_a_whole_job_is_cleared_only_at_its_size(kind, reason):
    finding, standing = (
        Finding(FLEET, State.WARNING, kind, reason, Action.CHECK_NETWORK, "models"),
        Standing(),
    )
    standing.add(NodeResult(1, 0, findings=(finding,)))

    for size, left in (("8", [finding]), ("512", [finding]), ("1,024", [])):
        standing.add(
            NodeResult(2, 0, (PastResult(FLEET, "models", f"BERT on {size}", 10, None, "samples/s"),))
        )
        assert standing.open_findings(()) == left
