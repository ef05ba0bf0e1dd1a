from dataclasses import replace

from seatrial_analysis.delivery import judge_presence
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Action, Finding, Kind, Remarks, State
from seatrial_analysis.health.causes import hides, key_of, one_for_each_cause
from seatrial_analysis.health.during_run import add_health
from seatrial_analysis.health.records import IDLE_CHECK
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.live import NodeResult
from seatrial_analysis.standing import Standing


def on(gpu, kind, state=State.FAULTY, action=Action.RESET, **more):
    return Finding(f"n1/gpu{gpu}", state, kind, str(kind), action, uuid=f"GPU-{gpu}", **more)


def test_a_card_that_drops_out_is_one_finding_and_its_neighbours_are_not_accused():
    gone, link, hot = on(0, Kind.DEVICE_ERROR, pci="0000:1a:00.0"), on(1, Kind.NVLINK), on(2, Kind.THERMAL)
    reboots = [on(gpu, Kind.RECOVERY, action=Action.REBOOT) for gpu in range(2)]

    lost, other = one_for_each_cause([link, *reboots, gone, on(0, Kind.XID, action=Action.REBOOT), hot])

    assert (lost.subject, lost.kind, other) == ("n1/gpu0", "xid", hot)
    assert lost.evidence == (
        "also: recovery",
        "also: device_error",
        "also n1/gpu1: nvlink",
        "also n1/gpu1: recovery",
    )
    assert hides(gone, link) and not hides(gone, hot)


def test_a_call_for_a_reboot_on_every_card_accuses_the_node():
    (finding,) = one_for_each_cause([on(gpu, Kind.RECOVERY, action=Action.REBOOT) for gpu in range(4)])

    assert (finding.subject, finding.uuid, finding.state) == ("n1", None, "faulty")


def test_failing_memory_is_one_finding_with_the_gravest_remedy():
    (finding,) = one_for_each_cause(
        [on(0, Kind.XID), on(0, Kind.ECC), on(0, Kind.ROW_REMAP, action=Action.REPLACE)]
    )

    assert (finding.kind, finding.action, len(finding.evidence)) == ("row_remap", "replace", 2)


def test_an_xid_stays_one_finding_as_it_mellows_and_a_card_that_answers_hides_nothing():
    assert key_of(on(0, Kind.XID)) == key_of(on(0, Kind.XID, State.WARNING))
    assert not hides(on(0, Kind.RECOVERY, State.WARNING), on(0, Kind.THERMAL))


def test_a_mistyped_declaration_is_no_hardware_fault():
    inventory = Inventory((Device("GPU-0", DeviceKind.GPU, "NVIDIA H100", "gpu0"),))
    node = NodeRecord("n1", inventory, declared_by="hall", declared_model="H10O", declared_gpus=2)

    def judged(most_gpus):
        return {finding.kind: finding.state for finding in judge_presence(node, most_gpus)}

    assert judged(1) == {"wrong_model": "warning", "missing": "warning"}
    assert judged(2) == {"wrong_model": "warning", "missing": "faulty"}


def test_a_retest_is_not_failed_by_what_asked_for_it():
    remarks = Remarks()

    add_health(
        remarks, [on(0, Kind.DEVICE_ERROR, part=IDLE_CHECK), on(1, Kind.XID, State.WARNING, Action.RETEST)]
    )

    assert (remarks.findings, [note.subject for note in remarks.notes]) == ([], ["n1/gpu1"])


def test_what_a_run_took_from_the_health_checks_clears_with_them():
    remarks, standing = Remarks(), Standing()
    add_health(remarks, [replace(on(0, Kind.CONFIGURATION, State.WARNING), subject="n1/mlx5_0", uuid=None)])

    standing.add(NodeResult(1, 0.0, findings=tuple(remarks.findings)))

    assert (len(remarks.findings), standing.open_findings(())) == (1, [])
