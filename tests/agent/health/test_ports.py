import pytest

from seatrial_agent.health.probes.ports import Ports
from seatrial_analysis.health.records import Port
from tests.agent.health.host_watch import DAY_S, HOUR_S, Watch, host_fixture  # noqa: F401


@pytest.fixture
def watch(host):
    watch = Watch(Ports, host.root)
    assert watch.found() == []
    return watch


def test_ports_and_their_bytes_are_listed_without_virtual_functions(host):
    host.add_port("mlx5_9", "0000:e0:00.2", virtual=True)
    host.take_down("mlx5_1")
    host.set_counter("mlx5_0", "port_rcv_data", 250)
    host.set_counter("mlx5_0", "port_xmit_data", "N/A (no PMA)")

    sight = Watch(Ports, host.root).look()

    assert sight.ports == [
        Port("mlx5_0", "InfiniBand", True, "ACTIVE", 400),
        Port("mlx5_1", "InfiniBand", False, "DOWN, Polling"),
        Port("mlx5_2", "Ethernet", True, "ACTIVE", 400),
    ]
    assert [(t.name, t.received_bytes, t.sent_bytes) for t in sight.traffic] == [
        ("mlx5_0", 1000, None),
        ("mlx5_2", 0, 0),
    ]
    assert sight.findings == []  # it was never seen active


def test_a_port_that_goes_down_is_faulty_at_the_next_look_until_it_returns(host, watch):
    host.take_down("mlx5_1")
    (finding,) = watch.look(0.1).findings
    assert (finding.subject, finding.state, finding.kind) == ("mlx5_1", "faulty", "port_down")

    host.take_down("mlx5_1", physical="3: Disabled")
    watch.restart()
    assert watch.look(30 * DAY_S).findings == [finding]

    host.add_port_errors("mlx5_1")  # from training again
    host.bring_up("mlx5_1")
    assert watch.found() == []


def test_a_missing_subnet_manager_or_a_switched_off_interface_drains_nothing(host, watch):
    host.take_down("mlx5_0", "2: INIT", "5: LinkUp")
    host.take_down("mlx5_2", physical="3: Disabled")
    assert watch.found() == [("mlx5_0", "warning", "port_down"), ("mlx5_2", "faulty", "port_down")]

    host.write(host.interface("mlx5_2") / "flags", "0x1002")
    assert watch.found()[1] == ("mlx5_2", "warning", "port_down")


@pytest.mark.parametrize(("used_s", "expected"), [(HOUR_S, [("mlx5_1", "faulty", "port_down")]), (60, [])])
def test_a_reboot_forgives_only_a_port_that_was_barely_used(host, watch, used_s, expected):
    watch.look(used_s)
    host.take_down("mlx5_1")
    watch.reboot()

    assert watch.found() == []  # links are still training
    assert watch.found(300) == expected


@pytest.mark.parametrize(("stays_on_bus", "state"), [(False, "faulty"), (True, "warning")])
def test_a_lost_adapter(host, watch, stays_on_bus, state):
    host.lose_adapter("mlx5_1", stays_on_bus=stays_on_bus)

    assert watch.found(0.1) == [("mlx5_1", state, "port_down")]


def test_an_unreadable_port_is_unchecked_unless_its_adapter_is_dead(host, watch):
    (host.root / "sys/class/infiniband/mlx5_1/ports/1/state").unlink()
    assert watch.found() == [("mlx5_1", "untested", "unchecked")]

    host.write("sys/bus/pci/devices/0000:e1:00.0/config", b"\xff\xff")
    assert watch.found() == [("mlx5_1", "faulty", "port_down")]


def test_the_lost_adapter_is_named_when_the_others_take_new_names(host, watch):
    watch.look(HOUR_S)
    for name in ("mlx5_0", "mlx5_1", "mlx5_2"):
        host.lose_adapter(name)
    host.add_port("mlx5_0", "0000:e1:00.0")
    host.add_port("mlx5_1", "0000:e2:00.0")
    watch.reboot()

    (finding,) = watch.look(300).findings
    assert (finding.subject, finding.evidence[0]) == ("mlx5_0", "Nothing answers at 0000:e0:00.0")


def test_a_moved_adapter_and_a_new_bond_are_not_lost(host, watch):
    host.add_port("mlx5_3", "0000:e2:00.1", roce=True)
    watch.look()
    watch.look(HOUR_S)
    for name in ("mlx5_0", "mlx5_2", "mlx5_3"):
        host.lose_adapter(name)
    host.add_port("mlx5_0", "0000:f0:00.0")
    host.add_port("mlx5_bond_0", "0000:e2:00.0", roce=True)
    watch.reboot()

    assert watch.found(300) == []


def test_a_port_listed_as_unused_is_forgotten(host, watch):
    watch.look(HOUR_S)
    host.take_down("mlx5_0")
    host.lose_adapter("mlx5_1")
    assert len(watch.found()) == 2

    host.list_as_unused("mlx5_0", "mlx5_1")
    assert watch.found() == []
    host.list_as_unused()
    assert watch.found() == []


def test_a_port_slower_than_it_was_even_after_a_reboot(host, watch):
    watch.look(HOUR_S)
    host.set_rate("mlx5_0", 200)
    watch.reboot()
    (finding,) = watch.look().findings
    assert (finding.kind, finding.state, finding.measured, finding.expected) == (
        "port_slow",
        "warning",
        200,
        400,
    )

    host.set_rate("mlx5_0", 400)
    assert watch.found() == []


def test_flaps_between_looks_are_counted_and_age_out(host, watch):
    host.flap("mlx5_0", 1)
    assert watch.found() == []

    host.flap("mlx5_0", 1)
    host.write(host.interface("mlx5_2") / "carrier_down_count", 4)
    assert watch.found() == [("mlx5_0", "warning", "port_flapping"), ("mlx5_2", "warning", "port_flapping")]
    assert watch.found(601) == []


def test_flaps_are_seen_when_the_counter_is_full(host):
    host.set_counter("mlx5_0", "link_downed", 255)
    watch = Watch(Ports, host.root)
    assert "link_downed" in watch.look().notes[0].text

    for _ in range(2):
        host.take_down("mlx5_0")
        watch.look()
        host.bring_up("mlx5_0")
        found = watch.found()
    assert found == [("mlx5_0", "warning", "port_flapping")]


def test_only_a_rise_in_errors_counts(host):
    host.set_counter("mlx5_0", "symbol_error", 60000)
    host.set_counter("mlx5_1", "symbol_error", "N/A (no PMA)")
    watch = Watch(Ports, host.root)
    watch.look()
    host.set_counter("mlx5_0", "symbol_error", 0)
    host.set_counter("mlx5_1", "symbol_error", 900)
    host.add_port_errors("mlx5_0", 10**9, "port_xmit_wait")
    host.add_port_errors("mlx5_0", 10**4, "port_xmit_discards")
    assert watch.found() == []

    host.add_port_errors("mlx5_0", 510)
    (finding,) = watch.look().findings
    assert (finding.kind, finding.measured, finding.action) == ("port_errors", 500, "check_cable")
    host.add_port_errors("mlx5_0", 7)
    assert watch.look().findings == [finding]
    assert watch.found(601) == []


def test_a_narrow_pcie_link_is_reported_once_and_a_narrow_slot_is_not(host):
    host.add_port("mlx5_3", "0000:e0:00.1")
    host.set_pcie_width("mlx5_1", 8, slot_lanes=8)
    watch = Watch(Ports, host.root)
    assert watch.found() == []

    host.set_pcie_width("mlx5_0", 4)
    host.set_pcie_width("mlx5_3", 4)
    (finding,) = watch.look().findings
    assert (finding.subject, finding.kind, finding.measured, finding.expected) == ("mlx5_0", "pcie", 4, 16)


def test_a_gid_that_is_lost_or_moves_but_not_one_that_is_replaced(host, watch):
    host.lose_gid("mlx5_2")
    assert "lost its RoCE GID" in watch.look().findings[0].reason

    host.set_gid("mlx5_2", indexes=(4, 5))
    assert "from index 2 and 3 to 4 and 5" in watch.look().findings[0].reason

    host.set_gid("mlx5_2", address="0a00:0909")
    assert watch.found() == []


def test_the_gid_of_a_container_may_come_and_go(host):
    host.set_gid("mlx5_2", interface="net1")
    watch = Watch(Ports, host.root)
    watch.look()
    host.lose_gid("mlx5_2")

    assert watch.found() == []
