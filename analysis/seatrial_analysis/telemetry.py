"""One reading of a node. A value that is unsupported or could not be read is None, never zero."""

from dataclasses import dataclass
from enum import IntFlag


class ClockEvent(IntFlag):
    """NVML's reasons for holding clocks down, of those that mean a fault. A power cap is normal."""

    HARDWARE_SLOWDOWN = 0x8
    SOFTWARE_THERMAL = 0x20
    HARDWARE_THERMAL = 0x40
    POWER_BRAKE = 0x80


POWER_CAP = 0x4
# Application or locked clocks, sync boost and display clocks: someone chose them.
CLOCK_SETTINGS = 0x2 | 0x10 | 0x100

CLOCK_EVENT_NAMES = {
    0x1: "idle",
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
    0x100: "display clocks",
    0x200: "board limit",
    0x400: "reliability",
}


# Not frozen: that makes it three times as slow to build, and a simulator builds thousands a second.
@dataclass(slots=True)
class DeviceSample:
    uuid: str
    utilization_percent: float | None = None
    memory_used_bytes: int | None = None
    temperature_c: float | None = None
    memory_temperature_c: float | None = None
    power_w: float | None = None
    energy_j: float | None = None  # since the driver loaded
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    clock_events: int | None = None  # all of NVML's bits
    ecc_corrected: int | None = None  # since the driver loaded
    ecc_uncorrected: int | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    pcie_replays: int | None = None
    process_count: int | None = None
    error: str | None = None  # the card answered with a fault, such as "GPU is lost"
    memory_activity_percent: float | None = None  # of the time, for which its memory was read or written
    # Counters, which start again with the driver or the agent.
    pcie_sent_bytes: int | None = None
    pcie_received_bytes: int | None = None
    nvlink_sent_bytes: int | None = None
    nvlink_received_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class HostSample:
    cpu_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    network_received_bytes: int | None = None
    network_sent_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Traffic:
    """The byte counters of an RDMA port or a mount. A mount receives what is read from it."""

    name: str  # a mount's begins with a slash
    monotonic_s: float
    received_bytes: int | None = None
    sent_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Frame:
    monotonic_s: float  # the agent's clock, which also times its iterations
    host: HostSample | None = None
    devices: tuple[DeviceSample, ...] = ()
    error: str | None = None  # the whole poll failed or hung
    traffic: tuple[Traffic, ...] = ()  # those that were read since the last frame
