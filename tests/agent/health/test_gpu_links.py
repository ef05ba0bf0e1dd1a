"""PCIe, NVLink and the fabric: each fault, and the healthy machines that look like one."""

import pytest

from tests.agent.health.gpu_node import A100, A100_PCIE, B200, T4, V100
from tests.agent.health.gpu_node import gpu_node as gpu_node
from tests.fake_nvml import Code, Link, add_pci_device

LOADED = {"utilization_percent": 100}


def put_in_slot(node, place, width, speed):
    """As in sysfs, where a card's folder lies in that of the port above it."""
    folder = node.fake.system_root / "sys/bus/pci/devices" / node.fake.gpus[place].pci
    port = node.fake.system_root / f"sys/devices/port{place}"
    port.mkdir(parents=True)
    (port / "max_link_width").write_text(f"{width}\n")
    (port / "max_link_speed").write_text(f"{speed} GT/s PCIe\n")
    folder.symlink_to(folder.rename(port / folder.name))


def add_nvswitch(node):
    add_pci_device(node.fake.system_root, "0000:05:00.0", 0x068000, device_id=0x22A3)
    node.take_inventory()


def test_a_narrow_link_is_a_warning_until_load_confirms_it(gpu_node):
    node = gpu_node([{}, {"pcie_width": 8}])
    assert node.verdicts() == [(1, "warning pcie reseat")]
    node.update_all(**LOADED)
    [finding] = node.look()
    assert (finding.state, finding.part, finding.measured, finding.expected) == ("faulty", "width", 8, 16)
    node.update_all(utilization_percent=0)
    node.restart_probes()
    assert node.look() == [finding]
    node.fake.update(1, pcie_width=16)
    assert node.look() == []


def test_the_generation_is_judged_under_load_and_remembered_when_idle(gpu_node):
    node = gpu_node(1, pcie_generation=1, pcie_width=8)
    assert node.look() == []
    node.fake.update(0, **LOADED)
    assert node.look(frames=1) == []
    node.fake.update(0, pcie_generation=3, pcie_width=16)
    [finding] = node.look()
    assert (finding.state, finding.part, finding.measured, finding.expected) == (
        "warning",
        "generation",
        3,
        5,
    )
    node.fake.update(0, utilization_percent=0, pcie_generation=1)
    assert node.look() == [finding]
    node.fake.update(0, pcie_generation=5)
    assert node.look() == []


def test_cards_that_are_healthy_on_a_lesser_link(gpu_node):
    cards = [
        T4 | {"pcie_width": 8},
        A100_PCIE | {"pcie_generation": 3, "pcie_max_generation": 3},
        A100_PCIE | {"pcie_width": 8, "pcie_max_width": 8},
        A100_PCIE | {"pcie_width": 8, "pcie_generation": 3},
        T4 | {"model": "NVIDIA GH200 480GB", "pcie_width": 1},
    ]
    node = gpu_node(cards, **LOADED)
    put_in_slot(node, 3, 8, "8.0")
    assert node.look() == []
    assert len([note for note in node.notes if "its slot" in note]) == 4


def test_a_slotted_card_is_faulty_only_once_it_has_lost_lanes(gpu_node):
    node = gpu_node([T4, A100_PCIE | {"pcie_width": 4}], **LOADED)
    put_in_slot(node, 1, 16, "16.0")
    assert node.verdicts() == [(1, "warning pcie reseat")]
    node.fake.update(0, pcie_width=8)
    assert node.verdicts() == [(0, "faulty pcie reseat"), (1, "warning pcie reseat")]


def test_in_a_virtual_machine_a_slotted_card_is_set_against_its_like(gpu_node):
    node = gpu_node(2, **A100_PCIE | {"virtual": True, "pcie_width": 8, "pcie_generation": 3}, **LOADED)
    assert node.look() == []
    assert len([note for note in node.notes if "cannot tell" in note]) == 4
    node.fake.update(0, pcie_width=16, pcie_generation=4)
    assert node.verdicts() == [(1, "warning pcie reseat")] * 2


def test_no_slot_excuses_a_guests_lone_card_at_x1_and_generation_1(gpu_node):
    node = gpu_node(1, **A100_PCIE | {"virtual": True, "pcie_width": 1, "pcie_generation": 1}, **LOADED)
    assert [(f.state, f.measured, f.expected) for f in node.look()] == [("warning", 1, 8), ("warning", 1, 3)]


def test_replays_count_by_their_rate(gpu_node):
    node = gpu_node(1, pcie_replays=5000)
    assert node.look() == []
    node.fake.update(0, pcie_replays=5030)
    assert node.look() == []
    node.fake.update(0, pcie_replays=5031)
    [finding] = node.look()
    assert (finding.state, finding.part, finding.measured, finding.expected) == ("warning", "replays", 31, 30)
    assert node.look(after_s=61) == []
    node.restart_probes()
    node.fake.update(0, pcie_replays=6000)
    assert node.verdicts(after_s=300) == [(0, "warning pcie reseat")]


@pytest.mark.parametrize(
    "model", [{}, A100, B200, {"model": "NVIDIA X900"}], ids=["H100", "A100", "B200", "new"]
)
def test_links_down_from_the_start_are_judged_against_the_model(gpu_node, model):
    node = gpu_node(5, **model)
    count = len(node.fake.gpus[0].nvlinks)
    node.fake.set_links(1, Link.DOWN, 4, 5)
    node.fake.set_links(2, Link.DOWN)
    node.fake.set_links(3, Link.UNSUPPORTED, 0)
    node.fake.update(4, nvlinks=())
    findings = node.look()
    assert [(f.state, f.kind, f.measured, f.expected) for f in findings] == [
        ("faulty", "nvlink", up, count) for up in (count - 2, 0, count - 1, 0)
    ]
    node.update_all(nvlinks=(Link.UP,) * count)
    assert node.look() == []


def test_a_link_down_on_every_card_is_still_down(gpu_node):
    node = gpu_node(2, nvlinks=(Link.DOWN,) + (Link.UP,) * 17)
    assert [finding.evidence[0] for finding in node.look()] == ["links not up: 0"] * 2


@pytest.mark.parametrize(
    "cards",
    [
        pytest.param([A100] * 2, id="twelve links are all that an A100 has"),
        pytest.param([A100_PCIE] * 2, id="no bridges"),
        pytest.param([A100_PCIE | {"nvlinks": (Link.UP,) * 12}] * 2 + [A100_PCIE], id="one card unbridged"),
        pytest.param(
            [
                {"model": "NVIDIA H100 NVL", "nvswitch": False, "fabric_status": 3, "nvlinks": (up,) * 12}
                for up in (1, 1, 0)
            ],
            id="one card unbridged, with no fabric to join",
        ),
        pytest.param([{"virtual": True, "nvlinks": (Link.DOWN,) * 18}], id="a VM with one GPU"),
        pytest.param([B200 | {"nvlinks": (Link.ASLEEP,) * 18}, B200], id="asleep"),
        pytest.param([V100 | {"nvlinks": (1, 1, 1, 1, 0, 0)}] * 4, id="a board that uses four links"),
        pytest.param(
            [V100 | {"virtual": True, "nvlinks": (1, 1, 1, 1, n, 0)} for n in (0, 0, 1, 1)], id="half a board"
        ),
        pytest.param(
            [
                A100 | {"nvswitch": False, "mig": n == 0, "nvlinks": (1,) * n + (0,) * (12 - n)}
                for n in (0, 8, 8, 8)
            ],
            id="links to a card with MIG on",
        ),
    ],
)
def test_links_that_need_not_be_up(gpu_node, cards):
    assert gpu_node(cards).look() == []


def test_the_counters_of_unused_links_may_fail(gpu_node):
    node = gpu_node([A100_PCIE, A100_PCIE | {"nvlinks": (Link.UP,) * 12}])
    node.fake.fail(Code.UNKNOWN, "field52")
    assert node.verdicts() == [(1, "untested unchecked check_node")]


def test_a_bridge_that_fails_is_noticed(gpu_node):
    node = gpu_node(2, **A100_PCIE | {"nvlinks": (Link.UP,) * 12})
    assert node.look() == []
    node.restart_probes()
    node.fake.set_links(0, Link.DOWN, 0, 1, 2, 3)
    assert node.verdicts() == [(0, "faulty nvlink reset")]


def test_without_switches_a_card_is_set_against_its_peers(gpu_node):
    node = gpu_node([V100, V100 | {"nvlinks": (1, 1, 1, 1, 1, 0)}, V100 | {"nvlinks": (0,) * 6}])
    assert node.verdicts() == [(1, "warning nvlink reset"), (2, "faulty nvlink reset")]


def test_links_to_a_lost_card_accuse_no_other(gpu_node):
    node = gpu_node(2, **V100)
    assert node.look() == []
    node.fake.fail(Code.GPU_IS_LOST, gpu=0)
    node.fake.set_links(1, Link.DOWN)
    assert node.look() == []


def test_beside_a_hidden_card_only_links_that_drop_count_and_only_as_a_warning(gpu_node):
    node = gpu_node([{}, {"nvlinks": (1, 1, 1, 1, 0, 0)}, {"listed": False, "device_file": "denied"}], **V100)
    assert node.look() == []
    node.fake.set_links(0, Link.DOWN, 4, 5)
    assert node.verdicts() == [(0, "warning nvlink reset")]


def test_links_have_time_to_train_after_a_boot_but_none_to_fail(gpu_node):
    node = gpu_node(2, **A100 | {"nvlinks": (Link.DOWN,) * 12})
    node.now_s, unchecked = 60, "untested unchecked retest"
    assert node.verdicts() == [(0, unchecked), (1, unchecked)]
    node.fake.set_links(0, Link.UP)
    node.fake.set_links(1, Link.UP, 0, 1)
    assert node.verdicts() == [(1, unchecked)]
    node.fake.set_links(0, Link.DOWN, 3)
    assert node.verdicts() == [(0, "faulty nvlink reset"), (1, unchecked)]
    assert node.verdicts(after_s=240) == [(0, "faulty nvlink reset"), (1, "faulty nvlink reset")]


def test_no_link_anywhere_is_said_once_and_at_its_cause(gpu_node):
    node = gpu_node(**A100 | {"nvlinks": (Link.DOWN,) * 12})
    assert node.verdicts() == [(None, "warning nvlink check_node")]
    add_nvswitch(node)
    assert node.verdicts() == [(None, "warning fabric fix_configuration")]


def test_a_card_that_alone_is_silent_on_its_links_is_unchecked(gpu_node):
    assert gpu_node([{}, {"nvlinks": None}]).verdicts() == [(1, "untested unchecked check_node")]


@pytest.mark.parametrize(
    ("model", "counter", "harmless", "harmful"),
    [
        ({}, "nvlink_replays", 0, 1),
        ({}, "nvlink_crc_errors", 5999, 6000),
        (A100, "nvlink_recoveries", 0, 1),
        (B200, "nvlink_recoveries", 0, 1),
        (B200, "nvlink_symbol_errors", 0, 20),
    ],
)
def test_only_new_link_errors_count(gpu_node, model, counter, harmless, harmful):
    node = gpu_node(2, **model, **{counter: {7: 10**6}})
    assert node.look() == []
    node.fake.update(1, **{counter: {7: 10**6 + harmless}})
    assert node.look() == []
    node.fake.update(1, **{counter: {7: 10**6 + harmful}})
    [finding] = node.look()
    assert (finding.uuid, finding.state, finding.measured) == (node.fake.gpus[1].uuid, "warning", harmful)
    assert finding.evidence[-1].endswith("loaded: 7") == (model is not A100)
    assert node.look(after_s=601) == []


def test_the_fabric_has_time_to_start_and_its_links_to_train(gpu_node):
    node = gpu_node(fabric_state=1, nvlinks=(Link.UNSUPPORTED,) * 18)
    assert (node.look(), node.notes) == ([], ["the NVLink fabric is still starting"])
    assert node.verdicts(after_s=180) == [(None, "warning fabric check_node")]
    node.update_all(fabric_state=3, nvlinks=(Link.UP,) * 18)
    assert (node.look(), node.notes) == ([], [])


def test_a_card_that_stays_out_of_the_fabric(gpu_node):
    node = gpu_node([{}, {}, {"fabric_state": 2, "nvlinks": (Link.DOWN,) * 18}])
    assert node.look() == []
    node.fake.update(1, fabric_state=2)
    assert node.verdicts() == [(1, "warning fabric reset")]
    node.restart_probes()
    assert node.verdicts(after_s=180) == [(1, "faulty fabric reset"), (2, "faulty fabric reset")]


def test_the_health_of_a_joined_fabric(gpu_node):
    node = gpu_node(2, **B200)
    for status, mask, summary, verdict in [
        (0, 0b1_10_10_10_10, 1, None),
        (Code.NOT_SUPPORTED, 0, 0, None),
        (Code.UNKNOWN, 0, 0, "faulty fabric reset"),
        (0, 0b10_01_10_10, 2, "faulty fabric check_node"),
        (0, 0b10_10_10_01, 0, "warning fabric check_node"),
        (0, 0, 3, "warning fabric check_node"),
        (0, 4 << 8, 2, "warning fabric fix_configuration"),
    ]:
        node.fake.update(1, fabric_status=status, fabric_health_mask=mask, fabric_health_summary=summary)
        assert node.verdicts() == ([(1, verdict)] if verdict else [])


def test_the_fabric_manager_is_missed_only_where_it_could_be_seen(gpu_node):
    node = gpu_node(**A100)
    add_nvswitch(node)
    (node.fake.system_root / "proc/self").symlink_to("1")
    assert node.look() == []
    assert "out of sight" in node.notes[0]
    node.fake.name_process(2, "kthreadd")
    assert node.verdicts() == [(None, "warning fabric fix_configuration")]
    node.fake.name_process(900, "nv-fabricmanager")
    node.take_inventory()
    assert node.look() == []
