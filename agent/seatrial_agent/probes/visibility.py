"""Whether a GPU that is on the bus, but that NVML does not give us, is kept from us or is broken.

A card counts as hidden only on evidence of someone's choice. Any other is missing, and is accused.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from seatrial_agent.probes.files import read_text
from seatrial_agent.probes.pci import PciGpu, gives_no_answer

NVIDIA_DRIVER = "nvidia"


class Inspection(TypedDict):
    minor: int | None  # the N of /dev/nvidiaN
    excluded: bool
    off_the_bus: bool


def inspect(system_root: Path, address: str) -> Inspection:
    """Both reads reach the driver or the card and may hang, so only the NVML child makes them."""
    lines = read_text(_driver_record(system_root, address) / "information").splitlines()
    record = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    minor = record.get("Device Minor", "")
    try:
        off_the_bus = gives_no_answer(system_root, address)
    except OSError:
        off_the_bus = False
    return Inspection(
        minor=int(minor) if minor.isdecimal() else None,
        excluded=record.get("GPU Excluded") == "Yes",
        off_the_bus=off_the_bus,
    )


def why_hidden(
    gpu: PciGpu, bus: Sequence[PciGpu], inspection: Inspection | None, system_root: Path, *, was_ours: bool
) -> str | None:
    """How the card is kept from us, or None. There is no inspection while NVML is down."""
    if gpu.driver is None:
        if gpu.driver_override not in (None, NVIDIA_DRIVER):
            return f"reserved for {gpu.driver_override}"
        return "a display card without a driver" if _is_console_card(gpu, bus) else None
    if gpu.driver != NVIDIA_DRIVER:
        return f"bound to {gpu.driver}"
    if inspection and inspection["excluded"]:
        return "excluded in the driver's settings"

    nodes = [system_root / "dev/nvidiactl"]
    if inspection and inspection["minor"] is not None:
        nodes.append(system_root / f"dev/nvidia{inspection['minor']}")
    # access() asks the device cgroup too; open() would also start the card, which may hang.
    if any(os.path.lexists(node) and not os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return "denied by a device cgroup or by file permissions"
    # A container that asked for all GPUs gets no node for a dead one, so absence alone is not enough.
    if was_ours or (inspection and inspection["off_the_bus"]):
        return None
    if not all(path.exists() for path in (*nodes, _driver_record(system_root, gpu.address))):
        return "without a device file here, as in a container that was not given it"
    return None


def _is_console_card(gpu: PciGpu, bus: Sequence[PciGpu]) -> bool:
    """A lone display card beside compute cards, often too old for their driver."""
    twins = [other for other in bus if other.device_id == gpu.device_id]
    return gpu.has_display and len(twins) == 1 and any(not other.has_display for other in bus)


def _driver_record(system_root: Path, address: str) -> Path:
    return system_root / "proc/driver/nvidia/gpus" / address
