"""Whether someone's job is on a card. A process is only ever looked up, never signalled."""

from pathlib import Path
from typing import TypedDict

from seatrial_agent.probes.files import read_text

_GIB = 1 << 30
_UNEXPLAINED_LIMIT_BYTES = _GIB
_RESERVED_FRACTION = 0.02  # what the driver may keep for itself, where NVML counts that as used
_MOST_NAMED = 3
# As /proc/PID/comm gives them, cut to 15 characters. An MPS server's clients are listed by themselves.
_BYSTANDERS = {"nvidia-cuda-mps", "Xorg", "X", "Xwayland", "gnome-shell", "gnome-remote-de", "kwin_wayland"}

Process = tuple[int, int | None]  # PID, bytes on the card


class Usage(TypedDict):
    uuid: str
    compute: list[Process]
    mps_clients: list[Process]
    graphics: list[Process]
    memory_used_bytes: int | None  # None where it says nothing of jobs
    memory_total_bytes: int | None
    counts_reserved: bool


def why_busy(usage: Usage, system_root: Path) -> str | None:
    names = {pid: read_text(system_root / f"proc/{pid}/comm") for pid, _ in usage["compute"]}
    names |= {pid: read_text(system_root / f"proc/{pid}/comm") for pid, _ in usage["mps_clients"]}
    # A PID from another namespace has no name here, and counts all the same.
    jobs = [f"{pid} ({name or 'not visible here'})" for pid, name in names.items() if name not in _BYSTANDERS]
    if jobs:
        more = f" and {len(jobs) - _MOST_NAMED} more" if len(jobs) > _MOST_NAMED else ""
        return f"in use by process{'es' if len(jobs) > 1 else ''} {', '.join(jobs[:_MOST_NAMED])}{more}"

    # In a container the list may be empty, with no error, while a neighbour's job runs.
    used_bytes = usage["memory_used_bytes"]
    if used_bytes is None:
        return None
    explained_bytes = sum(size or 0 for size in dict(usage["compute"] + usage["graphics"]).values())
    if usage["counts_reserved"]:
        explained_bytes += int(_RESERVED_FRACTION * (usage["memory_total_bytes"] or 0))
    if used_bytes - explained_bytes > _UNEXPLAINED_LIMIT_BYTES:
        return f"in use by a process that is not visible here ({used_bytes / _GIB:.1f} GiB of memory taken)"
    return None
