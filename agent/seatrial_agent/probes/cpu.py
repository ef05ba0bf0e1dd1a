"""CPU devices: equal groups of the cores that this process may use."""

import os
import platform
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from seatrial_agent.probes.files import read_text
from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device, DeviceKind

_MOST_BY_DEFAULT = 4


def find_cpu_devices(name: str, count: int | None, system_root: Path) -> tuple[Device, ...]:
    model = _model_name(system_root)
    return tuple(
        Device(
            uuid=f"CPU-{uuid.uuid5(uuid.NAMESPACE_URL, f'seatrial:{name}:{cores}')}",
            kind=DeviceKind.CPU,
            model=f"{model} ({len(cores)} core{'s' if len(cores) > 1 else ''})",
            cores=cores,
        )
        for cores in group_cores(_allowed_cores(), count, system_root)
    )


def group_cores(allowed: Collection[int], count: int | None, system_root: Path) -> list[tuple[int, ...]]:
    """Cores that do not divide evenly stay unused, since peers must be alike."""
    usable = max(1, int(min([len(allowed), *_quotas_in_cores(system_root)])))
    physical = _physical_cores(allowed, system_root)
    if count is None:
        count = min(_MOST_BY_DEFAULT, usable, max(len(physical), 2))
    elif count > usable:
        raise InputError(f"{count} CPU devices need {count} cores, and this process may use {usable}")
    if count > len(physical):  # only then are siblings parted
        physical = [[core] for siblings in physical for core in siblings]
    share = len(physical) // count
    groups = [
        [core for siblings in physical[index * share : (index + 1) * share] for core in siblings]
        for index in range(count)
    ]
    size = min(usable // count, *map(len, groups))
    return [tuple(sorted(group[:size])) for group in groups]


def _allowed_cores() -> Collection[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)


def _physical_cores(allowed: Collection[int], system_root: Path) -> list[list[int]]:
    by_siblings: dict[str, list[int]] = {}
    for core in sorted(allowed):
        siblings = read_text(system_root / f"sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        by_siblings.setdefault(siblings or str(core), []).append(core)
    return list(by_siblings.values())


def _quotas_in_cores(system_root: Path) -> Iterator[float]:
    """The quota of our cgroup and of each one above it, under cgroup v2 or v1."""
    for line in read_text(system_root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if controllers:
                folder = system_root / "sys/fs/cgroup/cpu" / level
                quota, period = (read_text(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period"))
            else:
                quota, _, period = read_text(system_root / "sys/fs/cgroup" / level / "cpu.max").partition(" ")
            if quota.isdecimal() and period.isdecimal():  # no limit reads "max" or -1
                yield int(quota) / int(period)


def _model_name(system_root: Path) -> str:
    for line in read_text(system_root / "proc/cpuinfo").splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "model name" and value.strip():
            return " ".join(value.split())
    return f"{platform.machine()} CPU"  # Arm kernels give no name
