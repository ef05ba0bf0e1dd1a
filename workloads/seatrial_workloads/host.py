"""What a worker may take of its host: memory, open files, and the cores next to its card."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from seatrial_workloads.capabilities import MIB

ROOT = Path("/")

# Left for all else that runs, the node's other workers too: a tenth of each limit, within these bounds.
_LEAST_RESERVE_BYTES, _MOST_RESERVE_BYTES = 256 * MIB, 8192 * MIB
# For cgroup v2 and v1: the mount, the limits, the use, and the part of that use which is idle page cache.
_CGROUP_V2 = ("sys/fs/cgroup", ("memory.max", "memory.high"), "memory.current", "inactive_file")
_CGROUP_V1 = (
    "sys/fs/cgroup/memory",
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    "total_inactive_file",
)


def read_text(path: Path) -> str:
    """Empty where there is no such file to read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def spare_memory_bytes(root: Path = ROOT) -> int:
    """What we can touch with no fear of the OOM killer, the machine's or a cgroup's."""
    machine = _counts(root / "proc/meminfo")
    whole = (1024 * machine.get("MemTotal", 0), 1024 * machine.get("MemAvailable", 0))
    spare = (
        available - min(max(limit // 10, _LEAST_RESERVE_BYTES), _MOST_RESERVE_BYTES)
        for limit, available in (whole, *_cgroup_memory(root))
    )
    return max(0, min(spare))


def allow_most_open_files() -> None:
    with suppress(ValueError, OSError):
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def bind_near(pci: str, root: Path = ROOT) -> int | None:
    """Moves this thread to the NUMA node of that PCI device, where its new pages will then lie.

    Gives the node, or None if the device has none, or we are allowed none of its cores.
    """
    folder = root / "sys/bus/pci/devices" / pci
    with suppress(ValueError, OSError):
        node = int(read_text(folder / "numa_node"))
        cores = _cores(read_text(folder / "local_cpulist")) & os.sched_getaffinity(0)
        if node >= 0 and cores:
            os.sched_setaffinity(0, cores)
            return node
    return None


def _cgroup_memory(root: Path) -> Iterator[tuple[int, int]]:
    """Each limit of our cgroup and those above it, with what is left of it."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_names, use_name, cache_name = _CGROUP_V1 if controllers else _CGROUP_V2
        own = PurePosixPath(path.lstrip("/"))
        for folder in (root / mount / level for level in (own, *own.parents)):
            for limit in filter(str.isdecimal, (read_text(folder / name) for name in limit_names)):
                cache_bytes = _counts(folder / "memory.stat").get(cache_name, 0)
                yield int(limit), int(limit) - int(read_text(folder / use_name) or 0) + cache_bytes


def _counts(path: Path) -> dict[str, int]:
    rows = (line.replace(":", " ").split() for line in read_text(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


def _cores(text: str) -> set[int]:
    """From a list such as 0-23,48-71."""
    spans = (span.partition("-") for span in text.split(","))
    return {core for first, _, last in spans for core in range(int(first), int(last or first) + 1)}
