from dataclasses import replace

import pytest

from seatrial_analysis.delivery import judge_delivery
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Kind, State
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem, Inventory

H100 = "NVIDIA H100 80GB HBM3"


def pci(index):
    return f"0000:{index + 16:02x}:00.0"


def gpu(index, model=H100, **rest):
    return Device(f"GPU-{index}", DeviceKind.GPU, model, label=f"gpu{index}", pci=pci(index), **rest)


def node(name, cards=8, *, on_bus=None, hidden=(), model=H100, **rest):
    devices = tuple(gpu(i, model) for i in range(cards)) if isinstance(cards, int) else tuple(cards)
    inventory = Inventory(
        devices=devices,
        pci_gpus=tuple(map(pci, range(len(devices) if on_bus is None else on_bus))),
        hidden_pci_gpus=tuple(map(pci, hidden)),
    )
    return NodeRecord(name, inventory=inventory, declared_by="order", **rest)


def found(*nodes):
    return [(finding.subject, finding.state, finding.kind) for finding in judge_delivery(nodes).findings]


def noted(*nodes):
    return {note.subject: note.text for note in judge_delivery(nodes).notes}


def test_a_whole_delivery_draws_no_remark():
    nodes = [node(name, declared_model="H100", declared_gpus=8) for name in "ab"]
    assert (found(*nodes), noted(*nodes)) == ([], {})


def test_an_absent_host_is_untested():
    assert found(node("a"), NodeRecord("b", absence="is offline")) == [("b", State.UNTESTED, Kind.OFFLINE)]


def test_a_delivery_that_is_short_on_every_node_cannot_pass():
    findings = judge_delivery([node(name, 7, declared_gpus=8) for name in "abc"]).findings
    assert [(f.state, f.kind, f.measured, f.expected) for f in findings] == [
        (State.FAULTY, Kind.MISSING, 7, 8)
    ] * 3


@pytest.mark.parametrize("cards", [7, 0])
def test_undeclared_the_majority_sets_the_count(cards):
    assert found(node("a"), node("b"), node("c", cards)) == [("c", State.FAULTY, Kind.MISSING)]


def test_nodes_of_another_model_have_a_count_of_their_own():
    nodes = node("a"), node("b"), node("c", 4, model="NVIDIA L40S")
    assert found(*nodes) == []
    assert "4 x NVIDIA L40S" in noted(*nodes)["c"]


def test_with_no_majority_a_short_node_gets_a_note():
    nodes = node("a"), node("b", 7)
    assert found(*nodes) == []
    assert list(noted(*nodes)) == ["b"]


def test_a_lone_node_that_lost_a_card_gets_a_note():
    assert "no longer has gpu7" in noted(node("a", 7, former_devices=(gpu(7),)))["a"]


def test_a_card_that_fell_off_the_bus_is_named():
    (finding,) = judge_delivery([node("a", 7, former_devices=(gpu(7),), declared_gpus=8)]).findings
    assert (finding.subject, finding.uuid, finding.pci) == ("a/gpu7", "GPU-7", pci(7))


@pytest.mark.parametrize("declared", [None, 8])
def test_a_card_on_the_bus_that_the_driver_lacks_is_one_finding(declared):
    (finding,) = judge_delivery([node("a", 7, on_bus=8, declared_gpus=declared)]).findings
    assert (finding.state, finding.kind, finding.pci) == (State.FAULTY, Kind.MISSING, pci(7))


def test_a_card_with_no_address_is_not_also_missing():
    assert found(node("a", [gpu(0), replace(gpu(1), pci=None)])) == []


def test_hidden_cards_are_never_faulty_and_untested_only_where_declared():
    hidden = {"on_bus": 8, "hidden": [6, 7]}
    assert found(node("a"), node("b"), node("c", 6, **hidden)) == []
    assert "2 GPUs on the PCI bus hidden" in noted(node("c", 6, **hidden))["c"]
    assert found(node("c", 6, **hidden, declared_gpus=8)) == [("c", State.UNTESTED, Kind.SETUP)]


def test_cpu_devices_do_not_stand_in_for_declared_gpus():
    inventory = Inventory(devices=(Device("cpu-0", DeviceKind.CPU, "EPYC", label="cpu0"),))
    assert found(NodeRecord("a", inventory=inventory)) == []
    assert found(NodeRecord("a", inventory=inventory, declared_model="H100")) == [
        ("a", State.FAULTY, Kind.MISSING)
    ]


def test_a_node_with_nothing_to_test_is_untested():
    assert found(node("a", 0)) == [("a", State.UNTESTED, Kind.SETUP)]


@pytest.mark.parametrize("problem", DriverProblem)
def test_a_driver_problem_is_one_finding_and_no_missing_cards(problem):
    inventory = Inventory(pci_gpus=tuple(map(pci, range(8))), driver_problem=problem)
    state = State.FAULTY if problem in (DriverProblem.HUNG, DriverProblem.FAILED) else State.UNTESTED
    assert found(node("a"), NodeRecord("b", inventory=inventory, declared_gpus=8)) == [
        ("b", state, Kind.DRIVER)
    ]


@pytest.mark.parametrize("problem", DeviceProblem)
def test_a_cards_problem_is_its_own(problem):
    ((subject, state, _),) = found(node("a", [gpu(0), gpu(1, problem=problem)], declared_gpus=2))
    assert (subject, state) == ("a/gpu1", State.FAULTY if problem is DeviceProblem.FAULT else State.UNTESTED)


@pytest.mark.parametrize(
    ("declared", "model", "memory_gib", "matches"),
    [
        ("h100", H100, 79.6, True),
        ("H100 SXM", H100, 79.6, True),
        ("NVIDIA HGX H100-SXM5-80GB", H100, 79.6, True),
        ("H100 80 GB", "NVIDIA H100 PCIe", 79.6, True),
        ("H200 141GB HBM3e", "NVIDIA H200", 140.4, True),
        ("H200 141GB", "NVIDIA H200", None, True),
        ("B200 192GB", "NVIDIA B200", 179, True),
        ("A100 SXM", "NVIDIA A100-SXM4-80GB", 80, True),
        ("L40S PCIe", "NVIDIA L40S", 45, True),
        ("H800 PCIe", "NVIDIA H800 PCIe", 79.6, True),
        ("H200 PCIe", "NVIDIA H200 NVL", 140.4, True),
        ("H800 SXM", "NVIDIA H800", 79.6, True),
        ("RTX4090", "NVIDIA GeForce RTX 4090", 24, True),
        ("H20", "NVIDIA H200", 140.4, False),
        ("H200", "NVIDIA GH200 480GB", 95, False),
        ("L40", "NVIDIA L40S", 45, False),
        ("H100 SXM", "NVIDIA H100 PCIe", 79.6, False),
        ("H100 SXM", "NVIDIA H100 NVL", 93.6, False),
        ("H100 PCIe", H100, 79.6, False),
        ("H800 PCIe", "NVIDIA H800", 79.6, False),
        ("H200 PCI-E", "NVIDIA H200", 140.4, False),
        ("H100 NVL", H100, 79.6, False),
        ("H20 141GB", "NVIDIA H20", 95.6, False),
        ("A100 80GB", "NVIDIA A100-SXM4-40GB", 40, False),
        ("A100 80GB", "NVIDIA A100-SXM4-40GB", None, False),
    ],
)
def test_a_model_is_matched_as_an_order_spells_it(declared, model, memory_gib, matches):
    card = gpu(0, model, memory_bytes=memory_gib and int(memory_gib * 2**30))
    wrong = [("a/gpu0", State.FAULTY, Kind.WRONG_MODEL)]
    assert found(node("a", [card], declared_model=declared)) == ([] if matches else wrong)
