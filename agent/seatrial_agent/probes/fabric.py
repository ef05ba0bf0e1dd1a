"""What a job over many nodes needs from the host."""

import os
import resource
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from seatrial_agent.probes.files import read_text
from seatrial_agent.probes.rdma import RdmaPort, find_ports, hardware_ports
from seatrial_analysis.inventory import Adapter, AdapterPort, Inventory

_NVIDIA, _BRIDGE_CLASS = "0x10de", "0x0680"
_FABRIC_MANAGER = "nv-fabricmanage"  # the kernel keeps 15 characters of a name


def with_fabric(inventory: Inventory, system_root: Path) -> Inventory:
    ports = find_ports(system_root)
    memlock_bytes, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    return replace(
        inventory,
        rdma_ports=tuple(
            f"{p.adapter_folder.name}/{p.number}" for p in ports if p.read_state().startswith("ACTIVE")
        ),
        memlock_bytes=None if memlock_bytes == resource.RLIM_INFINITY else memlock_bytes,
        shm_bytes=_size_bytes(Path("/dev/shm")),  # the agent's own, which its workers get
        fabric_manager_missing=_has_nvswitch(system_root) and not _fabric_manager_runs(system_root),
        rdma_adapters=_adapters(hardware_ports(ports)),
    )


def _adapters(ports: list[RdmaPort]) -> tuple[Adapter, ...]:
    by_adapter: dict[Path, list[RdmaPort]] = defaultdict(list)
    for port in sorted(ports, key=lambda each: each.folder):
        by_adapter[port.adapter_folder].append(port)
    return tuple(
        Adapter(
            folder.name,
            model=read_text(folder / "hca_type") or None,
            pci=own[0].pci,
            firmware=read_text(folder / "fw_ver") or None,
            board_id=read_text(folder / "board_id") or None,
            guid=read_text(folder / "node_guid") or None,
            ports=tuple(map(_port, own)),
        )
        for folder, own in by_adapter.items()
    )


def _port(port: RdmaPort) -> AdapterPort:
    """The rate of one that is down means nothing, and changes while it tries to come up."""
    rate_gbit_s = port.read_rate_gbit_s() if port.read_state() == "ACTIVE" else None
    return AdapterPort(port.number, port.link_layer or None, rate_gbit_s)


def _size_bytes(mount: Path) -> int:
    try:
        status = os.statvfs(mount)
    except OSError:
        return 0
    return status.f_blocks * status.f_frsize


def _has_nvswitch(system_root: Path) -> bool:
    return any(
        read_text(folder / "vendor") == _NVIDIA and read_text(folder / "class").startswith(_BRIDGE_CLASS)
        for folder in system_root.glob("sys/bus/pci/devices/*")
    )


def _fabric_manager_runs(system_root: Path) -> bool:
    return any(read_text(name).startswith(_FABRIC_MANAGER) for name in system_root.glob("proc/[0-9]*/comm"))
