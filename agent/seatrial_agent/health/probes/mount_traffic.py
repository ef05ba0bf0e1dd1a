"""The bytes read from and written to each mount, from the kernel's own counts. No server is asked."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from seatrial_agent.health.mounts import Mount, MountTable, read_process_file
from seatrial_agent.health.pace import Every
from seatrial_agent.health.probe import Look, Memory, Probe, Sight
from seatrial_agent.probes.files import names_in, read_all
from seatrial_analysis.telemetry import Traffic

_MOST_MOUNTS = 32  # each travels in the node's frames
_SECTOR_BYTES = 512  # whatever the disk's own
_LUSTRE_FOLDERS = ("proc/fs/lustre/llite", "sys/kernel/debug/lustre/llite")
# The fifth and sixth count what crossed the network.
_NFS_BYTES = re.compile(r"\n\tbytes:\s+(?:\d+ ){4}(\d+) (\d+)")
_LUSTRE_BYTES = re.compile(rb"^(read|write)_bytes +\d+ samples \[\w+\] \d+ \d+ (\d+)", re.MULTILINE)

_Counts = Iterator[tuple[Mount, int, int]]


class MountTraffic(Probe):
    name = "mount traffic"
    period_s = 2.0

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._table, self._table_pace = MountTable(), Every(15.0)
        self._disks: dict[bytes, Mount] = {}  # by "MAJOR MINOR", or by name
        self._nfs: list[Mount] = []
        self._lustre: dict[str, Mount] = {}  # by the file system's name

    def look(self, look: Look) -> Sight:
        with contextlib.suppress(OSError):  # the disks' check reports it
            if self._table_pace.due(look.now_s) and self._table.refresh(look.root):
                self._choose(look.root)
        sight = Sight()
        for count in (self._count_disks, self._count_nfs, self._count_lustre):
            with contextlib.suppress(OSError):
                for mount, read_bytes, written_bytes in count(look.root):
                    sight.traffic.append(Traffic(mount.name, look.now_s, read_bytes, written_bytes))
        return sight

    def _choose(self, root: Path) -> None:
        named = (mounts[0] for mounts in self._table.file_systems())
        counted = {m.path: m for m in named if m.on_disk or m.type in ("nfs", "nfs4", "lustre")}
        self._disks, self._nfs, self._lustre = {}, [], {}
        for mount in list(counted.values())[:_MOST_MOUNTS]:
            if mount.type == "lustre":
                self._lustre.setdefault(mount.source.partition(":/")[2].partition("/")[0], mount)
            elif not mount.on_disk:
                self._nfs.append(mount)
            elif mount.device[0]:
                self._disks[b"%d %d" % mount.device] = mount
            elif mount.source.startswith("/dev/"):  # btrfs has a number of its own, not its disk's
                self._disks[os.fsencode((root / mount.source[1:]).resolve().name)] = mount

    def _count_disks(self, root: Path) -> _Counts:
        for line in read_all(f"{root}/proc/diskstats").splitlines() if self._disks else ():
            fields = line.split(None, 10)
            if len(fields) < 10:
                continue
            mount = self._disks.get(b" ".join(fields[:2])) or self._disks.get(fields[2])
            if mount and fields[5].isdigit() and fields[9].isdigit():
                yield mount, int(fields[5]) * _SECTOR_BYTES, int(fields[9]) * _SECTOR_BYTES

    def _count_nfs(self, root: Path) -> _Counts:
        text = "\n" + os.fsdecode(read_process_file(root, "mountstats")) if self._nfs else ""
        for mount in self._nfs:
            # Init's file is for root alone, and in the agent's own the export may be mounted elsewhere.
            heading = f"\ndevice {mount.source} mounted on "
            start = text.find(f"{heading}{mount.path} with ")
            start = start if start >= 0 else text.find(heading)
            end = text.find("\ndevice ", start + 1)
            if start >= 0 and (match := _NFS_BYTES.search(text, start, end if end >= 0 else len(text))):
                yield mount, int(match[1]), int(match[2])

    def _count_lustre(self, root: Path) -> _Counts:
        for name, mount in self._lustre.items():
            for folder in _LUSTRE_FOLDERS:
                clients = [each for each in names_in(root / folder) if each.rpartition("-")[0] == name]
                try:
                    texts = [read_all(f"{root}/{folder}/{client}/stats") for client in clients]
                except OSError:
                    continue
                if texts:
                    totals = {b"read": 0, b"write": 0}  # a line appears with its first byte
                    for direction, count in _LUSTRE_BYTES.findall(b"\n".join(texts)):
                        totals[direction] += int(count)
                    yield mount, totals[b"read"], totals[b"write"]
                    break
