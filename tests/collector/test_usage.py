"""Spans of stored telemetry, through the real store."""

import asyncio
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.telemetry import DeviceSample, Frame, HostSample, Traffic
from seatrial_collector.state import Node
from seatrial_collector.store.documents import dump
from seatrial_collector.store.opening import connect_writer
from seatrial_collector.store.routine import RoutineFrames
from seatrial_collector.store.writer import Writer
from seatrial_collector.usage import sampling
from seatrial_collector.usage.of_span import Span, span_usage
from seatrial_collector.usage.tally import Series, Tally, outline
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import types_pb2

DAY_S = 86_400
GPU = Device("GPU-0", DeviceKind.GPU, "H100", memory_bytes=1000)


def reading(up_s, busy=100.0, mounts=("/data",)):
    """Of a node that has run at steady rates since it started."""
    card = DeviceSample(GPU.uuid, busy, 250, power_w=500, energy_j=400 * up_s, pcie_received_bytes=70 * up_s)
    traffic = [Traffic(name, up_s, 1000 * up_s, 10 * up_s) for name in mounts]
    ports = [Traffic(name, up_s, 0, 30 * up_s) for name in ("mlx5_0/1", "mlx5_1/1")]
    return Frame(up_s, HostSample(50, 1, 4, 0, 5 * up_s), (card,), traffic=(*traffic, *ports))


def usage_of(folder, frames, since_at, until_at, names=("n1",), interval_s=1.0):
    """`frames` are a node, a time and a Frame each."""
    connection = connect_writer(folder / "db")

    async def fill(writer):
        routine, running = RoutineFrames(writer, 1 << 30), asyncio.create_task(writer.run())
        for name in names:
            writer.append("INSERT INTO nodes", (name, dump(Node(name, Inventory(devices=(GPU,))))))
        for name, at, frame in frames:
            blob = to_message(frame, types_pb2.Frame).SerializeToString()
            routine.add(name, at, blob, lambda blob=blob: blob)
        routine.trim(frames[-1][1])
        await writer.committed()
        running.cancel()

    with closing(Writer(connection)) as writer:
        asyncio.run(fill(writer))
        return span_usage(connection, Span(names, since_at, until_at, until_at), interval_s)


def test_nodes_add_up_and_a_silent_one_is_named(tmp_path):
    frames = [(n, at, reading(at, 100 if n == "n1" else 0)) for at in range(101) for n in ("n1", "n2")]

    usage = usage_of(tmp_path, frames, 20, 80, ("n1", "n2", "n3"))

    assert (usage.nodes, usage.gpus, usage.gpu_model, usage.seconds, usage.covered_share) == (
        2,
        2,
        "H100",
        60,
        1,
    )
    assert (usage.utilization.mean, usage.utilization.p95, usage.idle_share) == (0.5, 1, 0.5)
    assert (usage.memory_used.most, usage.host_memory.mean, usage.energy_j) == (0.25, 0.25, 2 * 400 * 60)
    assert (usage.storage_read_b_s, usage.rdma_sent_b_s, usage.network_sent_b_s) == (2000, 120, 10)
    assert usage.pcie_to_device_b_s == 70
    assert usage.pcie_to_host_b_s is usage.nvlink_sent_b_s is usage.memory_activity is None
    assert "n3" in usage.remarks[0] and "lower bounds" in usage.remarks[1]


@pytest.mark.parametrize("most_readings", [30_000, 900])
def test_each_moment_of_three_tiers_counts_once(tmp_path, monkeypatch, most_readings):
    monkeypatch.setattr(sampling, "MOST_READINGS", most_readings)
    end_s = 16 * DAY_S
    frames = [("n1", at, reading(at, 100 * (at > end_s * 0.75))) for at in range(0, end_s + 1, 300)]

    usage = usage_of(tmp_path, frames, None, end_s, interval_s=300)

    assert (usage.seconds, usage.covered_share, usage.energy_j) == (end_s, 1, 400 * end_s)
    assert usage.utilization.mean == pytest.approx(0.25, abs=0.005)
    assert usage.storage_read_b_s == 1000
    assert any("900 s apart" in remark for remark in usage.remarks)
    assert any("from a sample" in remark for remark in usage.remarks) == (most_readings == 900)


def test_a_gap_and_a_reboot_invent_nothing(tmp_path):
    ups_s = {at: at + 5000 for at in range(20)} | {at: at - 21 for at in (*range(22, 41), *range(80, 101))}

    usage = usage_of(tmp_path, [("n1", at, reading(up_s)) for at, up_s in ups_s.items()], 0, 100)

    assert (usage.covered_share, usage.storage_read_b_s, usage.pcie_to_device_b_s) == (0.6, 1000, 70)
    assert "60.0% of the time" in usage.remarks[0] and "started again or wrapped 1 time." in usage.remarks[1]


@pytest.mark.parametrize(
    "names", [lambda at: ("/data", "/mnt/data"), lambda at: ("/a",) if at < 9 else ("/b",)]
)
def test_a_mount_under_two_names_counts_once(tmp_path, names):
    usage = usage_of(tmp_path, [("n1", at, reading(at, mounts=names(at))) for at in range(20)], 0, 19)

    assert (usage.storage_read_b_s, usage.storage_written_b_s) == (1000, 10)


@settings(derandomize=True)
@given(st.lists(st.integers(0, 50), min_size=2, max_size=20))
def test_counters_that_start_again_give_only_the_true_rate(counts):
    tally = Tally()
    series = Series(tally, "n1", [GPU])
    for up_s in counts:
        series.add(to_message(reading(up_s), types_pb2.Frame), 1.0)

    usage = tally.fill(outline("n1", 1, [GPU], len(counts), 1.0))

    assert usage.pcie_to_device_b_s in (None, pytest.approx(70))
    assert usage.storage_read_b_s in (None, pytest.approx(1000))
