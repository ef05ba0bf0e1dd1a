"""The metrics' names and meanings, and the fields of a frame that they come from."""

from typing import NamedTuple

from seatrial_analysis.telemetry import ClockEvent


class Reading(NamedTuple):
    field: str
    name: str
    help: str
    factor: float = 1.0  # to Prometheus's base unit


def _readings(prefix: str, *rows: Reading) -> tuple[Reading, ...]:
    return tuple(row._replace(name=f"seatrial_{prefix}_{row.name}") for row in rows)


DEVICE_READINGS = _readings(
    "device",
    Reading("utilization_percent", "utilization_ratio", "Share of the time spent computing.", 0.01),
    Reading("memory_activity_percent", "memory_activity_ratio", "Share of the time using memory.", 0.01),
    Reading("memory_used_bytes", "memory_used_bytes", "Memory in use."),
    Reading("temperature_c", "temperature_celsius", "Temperature of the core."),
    Reading("memory_temperature_c", "memory_temperature_celsius", "Temperature of the memory."),
    Reading("power_w", "power_watts", "Power drawn."),
    Reading("energy_j", "energy_joules_total", "Energy since the driver loaded."),
    Reading("sm_clock_mhz", "sm_clock_hertz", "Clock of the multiprocessors.", 1e6),
    Reading("memory_clock_mhz", "memory_clock_hertz", "Clock of the memory.", 1e6),
    Reading("ecc_corrected", "ecc_corrected_errors_total", "Since the driver loaded."),
    Reading("ecc_uncorrected", "ecc_uncorrected_errors_total", "Since the driver loaded."),
    Reading("pcie_generation", "pcie_generation", "Of the link now. It drops on an idle card."),
    Reading("pcie_width", "pcie_lanes", "Of the link now."),
    Reading("pcie_replays", "pcie_replays_total", "Packets that PCIe sent again."),
    Reading("pcie_sent_bytes", "pcie_sent_bytes_total", "Sent over PCIe."),
    Reading("pcie_received_bytes", "pcie_received_bytes_total", "Received over PCIe."),
    Reading("nvlink_sent_bytes", "nvlink_sent_bytes_total", "Sent over all NVLinks."),
    Reading("nvlink_received_bytes", "nvlink_received_bytes_total", "Received over all NVLinks."),
    Reading("process_count", "processes", "Compute processes."),
)
HOST_READINGS = _readings(
    "host",
    Reading("cpu_percent", "cpu_ratio", "Share of the CPU in use.", 0.01),
    Reading("memory_used_bytes", "memory_used_bytes", "Memory in use."),
    Reading("memory_total_bytes", "memory_bytes", "Memory in all."),
    Reading("network_received_bytes", "network_received_bytes_total", "Received by the kernel's network."),
    Reading("network_sent_bytes", "network_sent_bytes_total", "Sent by the kernel's network."),
)
PORT_READINGS = _readings(
    "port",
    Reading("received_bytes", "received_bytes_total", "Received on an InfiniBand or RoCE port."),
    Reading("sent_bytes", "sent_bytes_total", "Sent on an InfiniBand or RoCE port."),
)
MOUNT_READINGS = _readings(
    "mount",
    Reading("received_bytes", "read_bytes_total", "Read from a mount."),
    Reading("sent_bytes", "written_bytes_total", "Written to a mount."),
)
SLOWDOWN_BITS = sum(event.value for event in ClockEvent)

HELP = {
    "seatrial_build_info": "The collector's release.",
    "seatrial_node_up": "Whether the node's agent is connected and speaking.",
    "seatrial_node_maintenance": "Whether the node is in maintenance.",
    "seatrial_node_info": "The node's cluster and software.",
    "seatrial_node_sample_age_seconds": "Time since the node's latest reading arrived.",
    "seatrial_node_dropped_frames_total": "Readings that were not stored.",
    "seatrial_device_info": "What a GPU or CPU device is.",
    "seatrial_device_sample_valid": "Whether its latest reading is fresh and did not fail.",
    "seatrial_device_memory_bytes": "Memory in all.",
    "seatrial_device_power_limit_watts": "The enforced power limit.",
    "seatrial_device_slowdown": "Whether heat, the power brake or the hardware holds its clocks down.",
    "seatrial_finding_open": "One series for each open finding. It ends when the finding clears.",
    "seatrial_findings": "Open findings, by state.",
    "seatrial_runs": "Runs in the store, by state.",
    "seatrial_last_run_end_timestamp_seconds": "When the latest run to end did so, with its verdict.",
} | {each.name: each.help for each in (*DEVICE_READINGS, *HOST_READINGS, *PORT_READINGS, *MOUNT_READINGS)}
