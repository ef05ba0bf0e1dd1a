"""What the job and its children read and compute, by the kernel's counts in /proc."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_PROC = Path("/proc")
_WORKER_NAME = "pt_data_worker"  # as torch's DataLoader names them
# Up to this, reads are of /proc, of modules and of the loaders' queues, not of a data set.
_NOISE_BYTES, _NOISE_BYTES_A_STEP = 1 << 20, 16 << 10
# File systems that may fetch without counting it.
_UNCOUNTED = re.compile(
    r" (fuse|fuse\.(?!lxcfs|portal|gvfsd)\S+|nfs4?|lustre|gpfs|wekafs|beegfs|ceph|cifs|smb3|9p|virtiofs|zfs) "
)


@dataclass(slots=True)
class Tree:
    """The kernel adds a child's counts to its parent's when it has ended, so `whole` loses none."""

    whole: Counter[str] = field(default_factory=Counter)
    own_threads: Counter[str] = field(default_factory=Counter)
    worker_cpu_s: dict[str, float] = field(default_factory=dict)  # by process id


def written_bytes() -> int | None:
    """By this process, so far."""
    try:
        return _read_io(_PROC / "self")["wchar"]
    except (OSError, ValueError):
        return None


def read_tree() -> Tree | None:
    """None where the kernel does not tell, or a child ended meanwhile."""
    tree = Tree()
    try:
        (_PROC / "thread-self/children").stat()
        for thread in (_PROC / "self/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                tree.own_threads.update(_read_io(thread))
        _add_process(tree, str(os.getpid()))
    except (OSError, ValueError, IndexError):
        return None
    return tree


def figures(before: Tree | None, after: Tree | None, seconds: float, steps: int) -> dict[str, Any]:
    if before is None or after is None:
        return {}
    whole, own = after.whole - before.whole, after.own_threads - before.own_threads
    # Reads count pipes too. What the job read from its children is at most what they wrote.
    piped_bytes = min(own["rchar"], max(0, whole["wchar"] - own["wchar"]))
    requested, fetched = whole["rchar"] - piped_bytes, whole["read_bytes"]
    # Reads miss memory maps and sockets. Where the data came that way, its amount is unknown.
    known = requested > max(_NOISE_BYTES + steps * _NOISE_BYTES_A_STEP, fetched / 2)
    counted = known and (fetched > requested / 100 or not _may_fetch_uncounted())
    busy_s = [
        after.worker_cpu_s[pid] - s for pid, s in before.worker_cpu_s.items() if pid in after.worker_cpu_s
    ]
    same_workers = busy_s and before.worker_cpu_s.keys() == after.worker_cpu_s.keys()
    return {
        "requested_bytes": requested if known else None,
        "fetched_bytes": min(fetched, requested) if counted else None,  # the rest is read-ahead
        "loader_busy_share": min(1.0, sum(busy_s) / len(busy_s) / seconds) if same_workers else None,
    }


def _add_process(tree: Tree, pid: str) -> None:
    folder = _PROC / pid
    name, _, rest = (folder / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
    if name == _WORKER_NAME:
        user_ticks, system_ticks = rest.split()[11:13]
        tree.worker_cpu_s[pid] = (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
    tree.whole.update(_read_io(folder))
    children = []
    for thread in (folder / "task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            children += (thread / "children").read_text().split()
    for child in children:
        _add_process(tree, child)


def _read_io(folder: Path) -> dict[str, int]:
    lines = (line.partition(":") for line in (folder / "io").read_text().splitlines())
    return Counter({name: int(count) for name, _, count in lines})


def _may_fetch_uncounted() -> bool:
    try:
        return bool(_UNCOUNTED.search((_PROC / "self/mounts").read_text(errors="replace")))
    except OSError:
        return True
