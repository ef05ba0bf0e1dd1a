"""Faults beneath real agents, as findings at a real collector."""

import signal
import sqlite3
from contextlib import closing

from seatrial_proto.v1.types_pb2 import Frame
from tests.fake_node import FAULT_GROUPS, FakeNode, full_node, open_findings
from tests.fake_nvml import Code
from tests.rig import kill, named, plan_text, wait_ended, wait_for

THERMAL, COOL = {"clock_events": 0x68, "temperature_c": 92}, {"clock_events": 0x1, "temperature_c": 30}


def watch(rig, *arguments, gpus=2):
    rig.running_collector = rig.collector("--clear-seconds", 1, *arguments)
    client = rig.client()
    return client, FakeNode(rig, "n1", gpus).start().wait_watched(client)


def becomes(client, *findings):
    try:
        wait_for(lambda: open_findings(client) == set(findings), timeout_s=45)
    finally:
        assert open_findings(client) == set(findings)


def test_each_fault_becomes_its_finding_and_no_other(rig):
    rig.collector()
    client = rig.client()
    groups = {name.replace(" ", "-"): faults for name, faults in FAULT_GROUPS.items() if name != "driver"}
    nodes = {name: full_node(rig, name).start("--cluster", name) for name in groups}
    for node in nodes.values():
        node.wait_seen(client)
    assert rig.json("findings")["verdict"] == "pass"

    for name, faults in groups.items():
        for fault in faults:
            fault.inject(nodes[name])

    becomes(client, *((f.subject(nodes[n]), f.kind, f.state) for n, faults in groups.items() for f in faults))
    for finding in rig.json("findings", "--nodes", "cards")["findings"]:
        gpu = nodes["cards"].nvml.gpus[int(finding["subject"][-1])]
        assert (finding["uuid"], finding["serial"], finding["pci"]) == (gpu.uuid, gpu.serial, gpu.pci)


def test_a_hung_driver_is_a_finding_and_clears_no_other(rig):
    client, node = watch(rig)
    node.nvml.update(0, **THERMAL)
    hot = ("n1/gpu0", "thermal", "faulty")
    becomes(client, hot)

    node.nvml.fail(Code.HANG)
    becomes(client, hot, ("n1", "driver", "warning"))
    becomes(client, hot, ("n1", "driver", "faulty"))

    node.nvml.heal()
    becomes(client, hot)
    assert len(client.alerts(history=True).alerts) == 2


def test_an_agent_whose_driver_will_not_load_stays_up_and_checks_the_rest(rig):
    rig.collector()
    client, node = rig.client(), FakeNode(rig, "n1", 2)
    node.nvml.fail(Code.DRIVER_NOT_LOADED)
    node.start().wait_seen(client).host.stop_fan()

    becomes(client, ("n1", "driver", "untested"), ("n1", "fan", "faulty"))


def test_a_card_that_drops_out_is_one_finding_with_every_event_across_restarts(rig):
    client, node = watch(rig)
    node.xid(0, 13, "pid=7, name=python, Graphics Exception")
    node.nvml.fail(Code.GPU_IS_LOST, gpu=1)
    becomes(client, ("n1/gpu1", "device_error", "faulty"))
    node.xid(1, 79, "GPU has fallen off the bus.")
    node.xid(1, 45)
    becomes(client, ("n1/gpu1", "xid", "faulty"))

    node.stop()
    node.xid(0, 31)
    node.start()
    wait_for(lambda: len(client.node("n1").log_events) >= 4, "the events")
    assert [event.code for event in client.node("n1").log_events] == [13, 79, 45, 31]
    assert [(alert.id, alert.cleared_at) for alert in client.alerts(history=True).alerts] == [(1, None)]

    node.stop()
    node.nvml.heal()
    node.reboot()
    node.start()
    becomes(client)


def test_a_card_that_is_gone_after_a_reboot_is_missing_until_its_count_is_declared(rig):
    client, node = watch(rig)
    node.stop()
    node.nvml.update(1, listed=False, on_bus=False)
    node.start("--cluster", "hall")
    becomes(client, ("n1/gpu1", "missing", "faulty"))
    assert client.alerts().alerts[0].finding.serial == node.nvml.gpus[1].serial

    rig.seatrial("cluster", "set", "hall", "--gpus-per-node", 1)
    becomes(client)


def test_history_follows_a_card_to_another_node_and_outlives_the_collector(rig):
    client, node = watch(rig)
    card = node.nvml.gpus[1]
    node.nvml.update(1, **THERMAL)
    becomes(client, ("n1/gpu1", "thermal", "faulty"))
    assert "1 finding acknowledged" in rig.seatrial("ack", 1, "--comment", "RMA \x1b[2J44").stdout
    rig.seatrial("maintenance", "start", "n1", "--reason", "fans")

    kill(rig.running_collector)
    rig.collector("--clear-seconds", 1)
    client = rig.client()
    listed = rig.seatrial("findings")
    assert listed.returncode == 1
    assert "acknowledged by owner: RMA \\x1b[2J44; in maintenance" in listed.stdout

    node.wait_watched(client).nvml.update(1, **COOL)
    becomes(client)
    node.stop()
    rig.seatrial("nodes", "--forget", "n1")
    other = FakeNode(rig, "n2", [card])
    other.nvml.update(0, **THERMAL)
    other.start()
    becomes(client, ("n2/gpu0", "thermal", "faulty"))

    history = rig.json("findings", "--history", "--card", card.serial)["findings"]
    told = [(each["subject"], each["earlier"], each["cleared_at"] is None) for each in history]
    assert told == [("n2/gpu0", 1, True), ("n1/gpu1", 0, False)]
    assert rig.json("maintenance", "list") == {"maintenance": []}


def test_peers_show_drift_and_dead_ports_and_a_port_unused_everywhere_is_no_fault(rig):
    rig.collector("--clear-seconds", 1)
    client, clock = rig.client(), rig.folder / "clock"
    nodes = [FakeNode(rig, f"n{number}", 2, infiniband_ports=3, roce_ports=0) for number in range(3)]
    for node in nodes:
        node.host.take_down("mlx5_2")
    nodes[0].nvml.driver_version = "570.86.10"
    nodes[0].nvml.update(1, vbios="96.00.74.00.0D")
    nodes[1].host.take_down("mlx5_0")
    nodes[1].host.write("etc/ld.so.cache", b"\0libnccl-net.so\0")
    nodes[2].host.set_rate("mlx5_1", 200)
    clock.write_text("-90")
    for node in nodes:
        node.start(environment={"PRETEND_CLOCK": str(clock)} if node is nodes[2] else None)

    lasting = [("n0", "drift"), ("n0/gpu1", "drift"), ("n1", "drift"), ("n2/mlx5_1", "port_slow")]
    becomes(
        client, *((*each, "warning") for each in [*lasting, ("n1/mlx5_0", "port_down"), ("n2", "clock_skew")])
    )
    parts = {alert.finding.part for alert in client.alerts().alerts}
    assert parts == {"driver", "VBIOS", "NCCL plugins", None}
    # No node was accused in passing as they started. While only two were in, the fleet was split.
    assert len([alert for alert in client.alerts(history=True).alerts if alert.node != "fleet"]) == 6

    clock.write_text("0")
    nodes[1].host.list_as_unused("mlx5_0")
    becomes(client, *((*each, "warning") for each in lasting))


def test_a_silent_node_keeps_its_findings_and_one_that_was_shut_down_is_only_unchecked(rig):
    client, node = watch(rig)
    other = FakeNode(rig, "n2", 2).start().wait_watched(client)
    node.nvml.update(0, **THERMAL)
    hot, left = ("n1/gpu0", "thermal", "faulty"), ("n2", "offline", "untested")
    becomes(client, hot)

    node.agent.send_signal(signal.SIGSTOP)
    other.stop()
    becomes(client, hot, left, ("n1", "offline", "warning"))

    node.agent.send_signal(signal.SIGCONT)
    becomes(client, hot, left)


def test_a_run_does_not_pass_a_card_that_is_fast_and_failing(rig):
    client, node = watch(rig, gpus=3)
    node.wait_seen(client).nvml.update(2, remap_failed=True)
    node.host.set_memory(available_gib=1)
    becomes(client, ("n1/gpu2", "row_remap", "faulty"), ("n1", "host_memory", "warning"))

    run = wait_ended(client, client.start_run(plan_text("matmul")).id)
    node.nvml.update(2, remap_failed=False)
    wait_for(lambda: len(client.alerts().alerts) == 1, "it to clear")

    assert [unit.iterations for unit in run.judgement.stages[0].groups[0].units] == [10] * 3
    for result in (rig.json("show", 1), rig.json("show", 1, "--rule", "sigma")):
        assert named(result) == {"n1/gpu2": ("faulty", "row_remap")}
        assert any("health checks" in note["text"] for note in result["notes"])


def test_stored_telemetry_has_the_counters_that_a_profile_needs(rig):
    client, node = watch(rig)
    node.wait_seen(client).nvml.update(0, memory_activity_percent=40, nvlink_sent_kib=5, pcie_sent_bytes=7000)
    node.host.set_counter("mlx5_0", "port_xmit_data", 250)
    node.host.change_mount("/home", read_bytes=4096)

    def stored():
        with closing(sqlite3.connect(rig.state / "seatrial.db")) as db:
            frames = [Frame.FromString(blob) for (blob,) in db.execute("SELECT frame FROM routine_frames")]
        card, traffic = frames[-1].devices[0], {t.name: t for frame in frames for t in frame.traffic}
        of_card = card.memory_activity_percent, card.nvlink_sent_bytes, card.pcie_sent_bytes
        return *of_card, traffic["mlx5_0"].sent_bytes, traffic["/home"].received_bytes

    wait_for(lambda: stored() == (40, 5120, 7000, 1000, 4096), "the counters")


def test_wrong_requests_are_refused_by_name(rig):
    watch(rig)

    assert "no finding 7 is open" in rig.refused("ack", 7)
    assert "no card has the serial number or UUID '77'" in rig.refused("findings", "--card", 77)
    assert "unknown node n9" in rig.refused("maintenance", "start", "n9")
    assert "n1 is not in maintenance" in rig.refused("maintenance", "end", "n1")
    assert "at most a year" in rig.refused("maintenance", "start", "n1", "--hours", "nan")
    assert "at most 500 characters" in rig.refused("maintenance", "start", "n1", "--reason", "x" * 501)
