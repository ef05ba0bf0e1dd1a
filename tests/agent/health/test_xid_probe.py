import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from seatrial_agent.health.log_source import GAP, LogRecord
from seatrial_agent.health.probe import Look, Memory
from seatrial_agent.health.probes.xid import EXPIRY_S, MAX_EVENTS, Xid
from seatrial_agent.health.xid_recovery import TRUSTED_S
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.inventory import Device, DeviceKind, DriverProblem, Inventory
from seatrial_analysis.telemetry import DeviceSample, Frame

HOUR_S = 3600
CARD = Device("GPU-a", DeviceKind.GPU, "H100", serial="165", pci="0000:1a:00.0", power_limit_w=700)
PEER = replace(CARD, uuid="GPU-b", serial="166", pci="0000:2b:00.0")
LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.127.05"
FATAL_SXID = "nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 12 LTSSM Fault Up"


def xid(code, payload="pid=7, name=train, text"):
    return f"NVRM: Xid (PCI:0000:1a:00): {code}, {payload}"


class Node:
    """Two cards at 100 W, a month after boot."""

    def __init__(self, restarts):
        self.restarts, self.probe = restarts, Xid(Memory())
        self.now_s, self.records = 720.0 * HOUR_S, 0
        self.inventory = Inventory((CARD, PEER), pci_gpus=(CARD.pci, PEER.pci))
        self.samples = [DeviceSample(card.uuid, energy_j=100 * self.now_s) for card in (CARD, PEER)]
        self.card, self.action, self.silent = self.samples[0], None, False

    def look(self, *texts, after_s=1.5, age_s=0.0, error=None):
        self.now_s += after_s
        for sample in self.samples:
            if sample.energy_j is not None:
                sample.energy_j += 100 * after_s
        if self.restarts:
            self.probe = Xid(Memory(**json.loads(json.dumps(asdict(self.probe.memory), allow_nan=False))))
        log = [LogRecord(str(self.records + n), age_s, text) for n, text in enumerate(texts)]
        self.records += len(log)
        frames = () if self.silent else (Frame(self.now_s, devices=tuple(self.samples)),)
        cards = {CARD.uuid: CardVitals(CARD.uuid, recovery_action=self.action)}
        look = Look(self.now_s, 1e9 + self.now_s, Path("/absent"), self.inventory, frames, cards, log, error)
        return self.probe.look(look)

    def states(self, *texts, **options):
        return [finding.state for finding in self.look(*texts, **options).findings]


@pytest.fixture(params=[False, True], ids=["agent", "checks"])
def node(request):
    return Node(restarts=request.param)


def test_a_fault_is_tied_to_its_card_and_its_words_stay(node):
    sight = node.look("eth0: up", xid(48), xid(45), age_s=2)
    (finding,) = sight.findings
    assert (finding.subject, finding.state, finding.kind, finding.action) == ("", "faulty", "xid", "reset")
    assert (finding.uuid, finding.serial, finding.pci) == (CARD.uuid, CARD.serial, CARD.pci)
    events = [(e.key, e.code, e.origin, e.pci, e.at) for e in sight.events]
    at = 1e9 + node.now_s - 2
    assert events == [("1", 48, "hardware", CARD.pci, at), ("2", 45, "secondary", CARD.pci, at)]
    for after_s in (1.5, HOUR_S, 2 * EXPIRY_S):
        later = node.look(after_s=after_s)
        assert (later.findings[0].reason, later.findings[0].state, later.events) == (
            finding.reason,
            "faulty",
            [],
        )


def test_an_applications_xid_is_an_event_and_a_note(node):
    sight = node.look(xid(31))
    assert (sight.findings, len(sight.events), len(sight.notes)) == ([], 1, 1)
    assert node.look(after_s=EXPIRY_S + 1).notes == []


def test_a_message_that_quotes_an_xid_is_none(node):
    sight = node.look(f"oom-kill:task_memcg=/{xid(79)}", f"a[7]: segfault in lib\n{xid(79)}")
    assert (sight.findings, sight.events) == ([], [])


def test_another_jobs_card_gets_a_note_for_as_long_as_it_is_not_ours():
    node = Node(restarts=False)
    ours, hidden = node.inventory, replace(node.inventory, devices=(PEER,), hidden_pci_gpus=(CARD.pci,))
    node.inventory = hidden
    sight = node.look(xid(79))
    assert (sight.findings, len(sight.events)) == ([], 1)
    assert "0000:1a:00.0, which is hidden from us: Xid 79" in sight.notes[0].text
    node.inventory = Inventory(pci_gpus=ours.pci_gpus, driver_problem=DriverProblem.HUNG)
    assert node.states() == []
    node.inventory = Inventory((PEER,), pci_gpus=(PEER.pci,))
    assert node.states() == []
    node.inventory = ours
    assert node.states() == ["faulty"]


def test_a_warning_expires(node):
    assert node.states(xid(92)) == node.states(after_s=EXPIRY_S - 10) == ["warning"]
    assert node.states(after_s=20) == []


def test_lesson_6_a_reset_clears_and_a_new_xid_opens_again(node):
    node.look(xid(119))
    node.silent = True
    assert node.states(after_s=HOUR_S) == ["faulty"]
    node.silent, node.card.energy_j = False, 500
    sight = node.look()
    assert sight.findings == []
    assert "Xid 119; the card was reset since" in sight.notes[0].text
    assert node.states(xid(119)) == ["faulty"]


def test_another_cards_reset_clears_nothing(node):
    node.look(xid(119))
    node.samples[1].energy_j = 0
    assert node.states() == ["faulty"]


def test_an_xid_just_after_a_reset_stands(node):
    node.look()
    node.card.energy_j = 0
    assert node.states(xid(136)) == ["faulty"]
    assert {state for _ in range(100) for state in node.states(after_s=9)} == {"faulty"}


def test_a_reload_clears_all_but_a_failed_remap(node):
    assert node.states(xid(95), xid(79), LOADED, age_s=60) == []
    node.look(xid(64), LOADED)
    node.card.energy_j = 0
    assert node.states(after_s=2 * EXPIRY_S) == ["faulty"]


def test_the_driver_withdraws_its_call(node):
    node.action = 1
    assert node.states(xid(62)) == ["faulty"]
    node.action = 0
    assert node.states() == []


def test_a_card_that_has_left_keeps_its_name_and_its_fault(node):
    (before,) = node.look(xid(79)).findings
    node.inventory, node.samples = Inventory((PEER,)), node.samples[1:]
    assert node.look(LOADED, after_s=2 * EXPIRY_S).findings == [before]


def test_lesson_8_a_card_that_was_never_listed_has_its_address(node):
    fallen = "NVRM: The NVIDIA GPU 0000:3c:00.0\nNVRM: (PCI ID: 10de:2330) has\nNVRM: fallen off the bus and"
    (finding,) = node.look(fallen, LOADED, age_s=100 * HOUR_S).findings
    assert (finding.state, finding.uuid, finding.pci) == ("faulty", None, "0000:3c:00.0")


@pytest.mark.parametrize(
    ("sample", "action", "states"),
    [
        ({}, None, ["faulty"]),  # the counter has run since long before
        ({"energy_j": 20_000}, None, []),  # it cannot have run for five hours
        ({"energy_j": 100.0 * HOUR_S}, None, ["warning"]),
        ({"energy_j": None}, None, ["warning"]),
        ({"energy_j": None, "error": "GPU is lost"}, None, ["faulty"]),
        ({"energy_j": None}, 1, ["faulty"]),
        ({}, 0, ["warning"]),
        ({"ecc_uncorrected": 0}, None, ["warning"]),
    ],
)
def test_a_first_check_meets_an_old_xid(node, sample, action, states):
    node.samples[0], node.action = replace(node.card, **sample), action
    sight = node.look(xid(48), age_s=5 * HOUR_S)
    assert ([finding.state for finding in sight.findings], len(sight.events)) == (states, 1)
    assert node.states() == states


@pytest.mark.parametrize(
    "inventory",
    [
        Inventory((CARD,)),
        Inventory(driver_problem=DriverProblem.NO_PERMISSION),
        Inventory(driver_problem=DriverProblem.NOT_LOADED),
    ],
)
def test_an_old_xid_of_a_card_that_cannot_be_asked_drains_nothing(node, inventory):
    node.inventory, node.silent = inventory, True
    assert node.states(xid(48), age_s=5 * HOUR_S) == ["warning"]


def test_a_reset_between_checks_that_the_counter_hides(node):
    node.card.energy_j = 1000
    assert node.states(xid(119)) == ["faulty"]
    assert node.states(after_s=TRUSTED_S + 1) == ["warning"]
    assert node.states(after_s=EXPIRY_S) == []
    node.card.error = "GPU is lost"
    assert node.states() == ["faulty"]


def test_an_sxid_is_the_nodes_and_clears_with_all_cards(node):
    (finding,) = node.look(FATAL_SXID).findings
    assert (finding.state, finding.uuid, finding.pci, finding.part) == (
        "faulty",
        None,
        None,
        "NVSwitch 0000:07:00.0",
    )
    node.card.energy_j = 0
    assert node.states() == ["warning"]
    node.look(after_s=60)
    node.card.energy_j = node.samples[1].energy_j = 0
    assert node.states() == []


def test_a_storm_is_bounded_and_hides_nothing(node):
    sight = node.look(*[xid(13)] * 5000, xid(48))
    assert [event.code for event in sight.events] == [13] * MAX_EVENTS + [48]
    assert "4,900 records" in sight.notes[-1].text
    assert len(json.dumps(node.probe.memory.of_boot)) < 3000
    assert node.look(xid(13)).events == []
    assert len(node.look(xid(13), after_s=HOUR_S).events) == 1


def test_an_unreadable_log_is_unchecked_and_clears_nothing(node):
    node.look(xid(48))
    fault, unchecked = node.look(error="cannot read /dev/kmsg").findings
    assert (fault.state, unchecked.state, unchecked.kind) == ("faulty", "untested", "unchecked")
    assert unchecked.evidence == ("cannot read /dev/kmsg",)


def test_with_no_gpu_an_unreadable_log_is_a_note(node):
    node.inventory, node.samples = Inventory(), []
    sight = node.look(error="cannot read /dev/kmsg")
    assert (sight.findings, len(sight.notes)) == ([], 1)


def test_what_was_missed_or_not_understood_is_said(node):
    sight = node.look(GAP, "NVRM: Xid [new form] 79")
    assert [finding.state for finding in sight.findings] == ["untested"]
    assert "lost" in sight.notes[0].text
