from dataclasses import replace

from seatrial_analysis.findings import Action, Finding, Kind, State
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
