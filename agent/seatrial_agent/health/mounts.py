"""The host's file systems, from the kernel's table. Reading it touches none of them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from seatrial_agent.probes.files import read_all
from seatrial_analysis.wording import printable

DISK_TYPES = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs"})
_LOOP_MAJOR = 7
_LINE = re.compile(r"\d+ \d+ (\d+):(\d+) ([^ ]+) (/[^ ]*) (\S+) (?:\S+ )*?- (\S+) ([^ ]*) (\S+)", re.ASCII)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2})")


@dataclass(frozen=True, slots=True)
class Mount:
    device: tuple[int, int]
    whole: bool  # not a bind mount of one folder
    path: str
    writable: bool  # this mount's own flag; the file system's is in `options`
    type: str
    source: str
    options: frozenset[str]

    @property
    def name(self) -> str:
        return printable(self.path)

    @property
    def on_disk(self) -> bool:
        return self.type in DISK_TYPES and self.device[0] != _LOOP_MAJOR


class MountTable:
    def __init__(self) -> None:
        self.mounts: list[Mount] = []
        self._text = b""

    def refresh(self, root: Path) -> bool:
        """Whether it has changed. Raises OSError."""
        text = read_process_file(root, "mountinfo")
        if text == self._text:
            return False
        self._text, self.mounts = text, parse_mounts(os.fsdecode(text))
        return True

    def file_systems(self) -> list[list[Mount]]:
        """The mounts of each, with the one that names it first."""
        by_device: dict[tuple[int, int], list[Mount]] = {}
        for mount in sorted(self.mounts, key=lambda mount: (not mount.whole, len(mount.path))):
            by_device.setdefault(mount.device, []).append(mount)
        return list(by_device.values())


def read_process_file(root: Path, name: str) -> bytes:
    """Init's view is the host's; a container or systemd's sandbox changes the agent's. Raises OSError."""
    try:
        return read_all(f"{root}/proc/1/{name}")
    except OSError:
        return read_all(f"{root}/proc/self/{name}")


def parse_mounts(text: str) -> list[Mount]:
    return [
        Mount(
            device=(int(match[1]), int(match[2])),
            whole=match[3] == "/",
            path=_ESCAPE.sub(lambda escape: chr(int(escape[1], 8)), match[4]),
            writable=match[5].startswith("rw"),
            type=match[6],
            source=match[7],
            options=frozenset(match[8].split(",")),
        )
        for line in text.split("\n")
        if (match := _LINE.match(line))
    ]
