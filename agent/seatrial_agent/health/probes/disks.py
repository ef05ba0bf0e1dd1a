"""Local file systems that are full, or that the kernel has stopped writing to."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from seatrial_agent.health.host_rules import shortage, unchecked
from seatrial_agent.health.mounts import DISK_TYPES, Mount, MountTable
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_agent.probes.files import read_number
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.wording import printable

_SHORT_PERCENT = 2.0
_AMPLE_BYTES = 50 << 30  # 2% of a large disk is no shortage
_IN_MEMORY_TYPES = frozenset({"tmpfs", "overlay", "rootfs"})
_IN_MEMORY_PATHS = frozenset({"/", "/tmp", "/var/tmp", "/run", "/dev/shm"})
_NEVER_WAITING_TYPES = DISK_TYPES | _IN_MEMORY_TYPES | {"devtmpfs"}
# Tenants' volumes, plugged-in media, and what no job writes to.
_NOT_THE_NODES = (
    "/var/lib/kubelet/pods/",
    "/var/lib/kubelet/plugins/",
    "/run/containerd/",
    "/run/media/",
    "/media/",
    "/boot/",
)
_STOPPED_OPTIONS = frozenset({"emergency_ro", "shutdown"})  # newer kernels show these, and still say rw


class Disks(Probe):
    name = "disks"
    blocks = True
    period_s = 2.0

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._table = MountTable()
        self._watched: list[tuple[list[Mount], Path | None]] = []

    def look(self, look: Look) -> Sight:
        try:
            changed = self._table.refresh(look.root)
        except FileNotFoundError:
            return Sight(notes=[Note(THIS_NODE, "disks are not checked: the host's /proc lists no mounts")])
        except OSError as error:
            return Sight([unchecked(self.name, f"the list of mounts cannot be read: {error.strerror}")])
        if changed:
            topmost = {mount.path: mount for mount in self._table.mounts}
            self._watched = [
                (mounts, self._safe_path(mounts[0], look.root))
                for mounts in self._table.file_systems()
                if _is_watched(mounts[0]) and (mounts[0].on_disk or mounts[0] is topmost[mounts[0].path])
            ]
        sight, unreached = Sight(), []
        for mounts, path in self._watched:
            mount = mounts[0]
            if evidence := self._why_stopped(mounts, look.root):
                sight.findings.append(_stopped(mount, "is read-only after errors", evidence))
            elif "ro" not in mount.options:
                try:
                    status = path and _status(mount, path)
                except OSError as error:
                    if error.errno == errno.EIO:  # as XFS answers once it has shut down
                        sight.findings.append(_stopped(mount, "has failed", "It answers with an I/O error"))
                        continue
                    status = None
                if status:
                    sight.findings += self._full(mount, status)
                else:
                    unreached.append(mount.name)
        if unreached:
            text = f"free space is not checked where the agent cannot reach: {', '.join(unreached)}"
            sight.notes.append(Note(THIS_NODE, text))
        return sight

    def _safe_path(self, mount: Mount, root: Path) -> Path | None:
        """None where the way there leads through a mount that may hang, or wake an automounter."""
        for other in self._table.mounts:
            on_the_way = other.path != "/" and f"{mount.path}/".startswith(f"{other.path}/")
            if on_the_way and other.type not in _NEVER_WAITING_TYPES:
                mounted_already = other.type == "autofs" and other.path == mount.path
                if not mounted_already:
                    return None
        return root / mount.path.lstrip("/")

    def _why_stopped(self, mounts: list[Mount], root: Path) -> str | None:
        mount = mounts[0]
        if not mount.on_disk:
            return None
        if stopped := mount.options & _STOPPED_OPTIONS:
            return f"The kernel marks it {min(stopped)}"
        key = f"written {mount.source}"
        if "ro" not in mount.options:
            self.memory.of_boot[key] = True
            return None
        # An operator's remount also marks a mount read-only. The kernel marks the file system alone.
        if all(each.writable for each in mounts):
            return "It is mounted for writing, but the file system is read-only"
        if mount.type == "ext4" and (key in self.memory.of_boot or any(each.writable for each in mounts)):
            disk = (root / "sys/dev/block/{}:{}".format(*mount.device)).resolve().name
            if read_number(f"{root}/sys/fs/ext4/{disk}/errors_count"):
                return "It was writable, and ext4 has recorded errors"
        return None

    def _full(self, mount: Mount, status: os.statvfs_result) -> Iterator[Finding]:
        usable_blocks = status.f_blocks - status.f_bfree + status.f_bavail  # less root's reserve
        usable_bytes = min(usable_blocks * status.f_frsize, _AMPLE_BYTES * 100 / _SHORT_PERCENT)
        free = {
            "space": (status.f_bavail * status.f_frsize, usable_bytes, usable_blocks * status.f_frsize),
            "inodes": (status.f_favail, status.f_files, status.f_files),
        }
        for what, (left, judged_against, total) in free.items():
            if not total:  # btrfs has no count of inodes
                continue
            key = f"{what} {mount.name}"
            percent = shortage(self.memory.of_boot, key, 100 * left / judged_against, _SHORT_PERCENT)
            if percent is not None:
                share = judged_against / total
                yield Finding(
                    THIS_NODE,
                    State.WARNING,
                    Kind.DISK,
                    f"{mount.name} is nearly out of {what}: what is free fell to {percent * share:.2g}%",
                    Action.FREE_SPACE,
                    measured=round(percent * share, 2),
                    expected=round(_SHORT_PERCENT * share, 2),
                    unit="%",
                    evidence=(_described(mount),),
                    part=mount.name,
                )
                return


def _is_watched(mount: Mount) -> bool:
    if mount.type in _IN_MEMORY_TYPES:
        return mount.path in _IN_MEMORY_PATHS
    return mount.on_disk and not f"{mount.path}/".startswith(_NOT_THE_NODES)


def _status(mount: Mount, path: Path) -> os.statvfs_result | None:
    """None where another file system lies there, as in a container. Raises OSError."""
    device = path.stat().st_dev
    # These give their folders other device numbers than the table's.
    renumbered = mount.type in ("btrfs", "overlay") and os.major(device) == 0
    return os.statvfs(path) if renumbered or (os.major(device), os.minor(device)) == mount.device else None


def _stopped(mount: Mount, what: str, evidence: str) -> Finding:
    return Finding(
        THIS_NODE,
        State.FAULTY,
        Kind.DISK,
        f"{mount.name} {what}",
        Action.CHECK_NODE,
        evidence=(evidence, _described(mount)),
        part=mount.name,
    )


def _described(mount: Mount) -> str:
    return f"{mount.type} on {printable(mount.source)}"
