"""A pretend host: a sys/, proc/ and dev/ whose faults can be injected beneath a running agent.

    host = FakeHost(fake_nvml.system_root)  # or any folder
    host.take_down("mlx5_1")  # once the agent has seen it active
    host.stop_fan(1)
    host.close()  # needed only after add_small_disk

It starts healthy, with InfiniBand ports mlx5_0 and up, then RoCE ports, 1 TiB of memory on two controllers,
/ and /data on disks, /home on NFS, fans 1 and 2, an empty fan header 3, and power supplies PSU1 and PSU2.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.fake_nvml import _write

GIB_IN_KIB = 1 << 20
# Messages for a kernel log.
UNCORRECTED_MACHINE_CHECK = (
    "mce: [Hardware Error]: CPU 12: Machine Check Exception: 7 Bank 1: bd80000000100134"
)
CORRECTED_MACHINE_CHECK = "mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 7: 8c00004000010090"
FATAL_PCIE_ERROR = (
    "pcieport 0000:97:01.0: PCIe Bus Error: severity=Uncorrected (Fatal),"
    " type=Transaction Layer, (Receiver ID)"
)
HEALTHY_SDR = {
    "Inlet Temp": ("ok", "7.1", "24 degrees C"),
    "FAN1": ("ok", "29.1", "7800 RPM"),
    "FAN2": ("ns", "29.2", "No Reading"),
    "Fan Redundancy": ("ok", "7.1", "Fully Redundant"),
    "PS1 Status": ("ok", "10.1", "Presence detected"),
    "PS2 Status": ("ok", "10.2", "Presence detected"),
    "PS3 Status": ("ok", "10.3", ""),
    "PS Redundancy": ("ok", "7.1", "Fully Redundant"),
}
_COUNTERS = (
    *("link_downed", "link_error_recovery", "symbol_error", "port_rcv_errors", "port_xmit_wait"),
    *("local_link_integrity_errors", "excessive_buffer_overrun_errors", "port_xmit_discards"),
    *("port_rcv_data", "port_xmit_data"),
)
_EMPTY_GID = ":".join(["0000"] * 8)
_FANS = "sys/class/hwmon/hwmon0"


class FakeHost:
    def __init__(self, root: Path, infiniband_ports: int = 2, roce_ports: int = 1) -> None:
        self.root = root
        self.environment: dict[str, str] = {}  # for the agent, after add_bmc
        self._adapters: dict[str, Path] = {}
        self._mounts: list[dict] = []
        self._holders: list[subprocess.Popen] = []
        self._sdr = dict(HEALTHY_SDR)
        self._memory_kib: dict[str, int] = {}
        for number in range(infiniband_ports + roce_ports):
            self.add_port(f"mlx5_{number}", f"0000:{0xE0 + number:02x}:00.0", roce=number >= infiniband_ports)
        self.set_memory(total_gib=1024, available_gib=900, corrupted_kib=0)
        for controller in range(2):
            self.add_memory_errors(controller=controller)
            self.write(
                f"sys/devices/system/edac/mc/mc{controller}/dimm0/dimm_label", f"CPU{controller}_DIMM_A1"
            )
        self.mount("/", "ext4", "/dev/nvme0n1p2", "259:902")
        self.mount("/data", "xfs", "/dev/nvme1n1", "259:903")
        self.mount("/home", "nfs4", "filer:/home", "0:953")
        self.write(f"{_FANS}/name", "nct6779")
        self.set_fan(1, 5400)
        self.set_fan(2, 5400)
        self.set_fan(3, 0, alarm=1)
        self.set_power_supply("PSU1")
        self.set_power_supply("PSU2")

    def write(self, path: str | Path, content: object) -> None:
        _write(self.root / path, content)

    def close(self) -> None:
        for holder in self._holders:
            holder.communicate()
        self._holders.clear()

    def list_as_unused(self, *names: str) -> None:
        self.write("etc/seatrial/unused-parts", "\n".join(names))

    # Ports

    def add_port(self, name: str, pci: str, *, roce: bool = False, virtual: bool = False) -> None:
        slot = self.root / "sys/devices/pci0000:00" / f"slot-{pci[:-2]}"
        device = self._adapters[name] = slot / pci
        self.write(slot / "max_link_width", 16)
        files = {"vendor": "0x15b3", "class": "0x020700", "config": b"\xb3\x15"}
        for file, value in (files | {"max_link_width": 16, "current_link_width": 16}).items():
            self.write(device / file, value)
        if virtual:
            (device / "physfn").symlink_to(slot)
        self._link(f"sys/bus/pci/devices/{pci}", device)
        self.write(self._port(name) / "link_layer", "Ethernet" if roce else "InfiniBand")
        for counter in _COUNTERS:
            self.set_counter(name, counter, 0)
        self.set_rate(name, 400)
        self.bring_up(name)
        if roce:
            for file, value in {"dev_port": 0, "flags": "0x1003", "carrier_down_count": 1}.items():
                self.write(self.interface(name) / file, value)
            self._link(f"sys/class/net/{self.interface(name).name}", self.interface(name))
            self.set_gid(name)
        (device / "infiniband" / name / "device").symlink_to(device)
        self._link(f"sys/class/infiniband/{name}", device / "infiniband" / name)

    def interface(self, name: str) -> Path:
        return self._adapters[name] / "net" / f"eth_{name}"

    def take_down(self, name: str, state: str = "1: DOWN", physical: str = "2: Polling") -> None:
        self.write(self._port(name) / "phys_state", physical)
        self.write(self._port(name) / "state", state)

    def bring_up(self, name: str) -> None:
        self.take_down(name, "4: ACTIVE", "5: LinkUp")

    def lose_adapter(self, name: str, *, stays_on_bus: bool = False) -> None:
        device = self._adapters.pop(name)
        if not stays_on_bus:
            (self.root / "sys/bus/pci/devices" / device.name).unlink()
        (self.root / "sys/class/infiniband" / name).unlink()
        shutil.rmtree(device / "infiniband")

    def set_rate(self, name: str, gbit_s: int) -> None:
        self.write(self._port(name) / "rate", f"{gbit_s} Gb/sec ({max(gbit_s // 100, 1)}X NDR)")

    def set_pcie_width(self, name: str, lanes: int, slot_lanes: int = 16) -> None:
        self.write(self._adapters[name].parent / "max_link_width", slot_lanes)
        self.write(self._adapters[name] / "current_link_width", lanes)

    def set_counter(self, name: str, counter: str, value: int | str) -> None:
        self.write(self._port(name) / "counters" / counter, value)

    def flap(self, name: str, times: int = 3) -> None:
        self._add(self._port(name) / "counters/link_downed", times)

    def add_port_errors(self, name: str, count: int = 500, counter: str = "symbol_error") -> None:
        self._add(self._port(name) / "counters" / counter, count)

    def set_gid(self, name: str, indexes=(2, 3), address: str = "0a00:0105", interface: str = "") -> None:
        table = dict.fromkeys((0, 1), "fe80:0000:0000:0000:0ac0:ebff:fe12:3456")
        table |= dict.fromkeys(indexes, f"0000:0000:0000:0000:0000:ffff:{address}")
        for index in reversed(range(8)):
            self.write(self._port(name) / f"gid_attrs/ndevs/{index}", interface or self.interface(name).name)
            self.write(self._port(name) / f"gids/{index}", table.get(index, _EMPTY_GID))

    def lose_gid(self, name: str) -> None:
        self.set_gid(name, indexes=())

    # Memory

    def set_memory(self, *, total_gib=None, available_gib=None, corrupted_kib=None) -> None:
        for field, value, scale in (
            ("MemTotal", total_gib, GIB_IN_KIB),
            ("MemAvailable", available_gib, GIB_IN_KIB),
            ("HardwareCorrupted", corrupted_kib, 1),
        ):
            if value is not None:
                self._memory_kib[field] = int(value * scale)
        self.write(
            "proc/meminfo", "\n".join(f"{name}: {kib:12} kB" for name, kib in self._memory_kib.items())
        )

    def add_memory_errors(self, *, corrected: int = 0, uncorrected: int = 0, controller: int = 0) -> None:
        folder = self.root / f"sys/devices/system/edac/mc/mc{controller}"
        for counter, count in (("ce_count", corrected), ("ue_count", uncorrected)):
            self._add(folder / f"dimm0/dimm_{counter}", count)
            self._add(folder / counter, count)

    # Disks

    def mount(self, path, kind, source, device, *, flags="rw", options="rw", folder="/") -> None:
        mount = {"kind": kind, "source": source, "device": device, "flags": flags, "options": options}
        self._mounts.append(mount | {"path": path, "folder": folder, "read_bytes": 0, "written_bytes": 0})
        self.change_mount(path)

    def change_mount(self, path: str, **changes) -> None:
        """`flags` are the mount's, `options` the file system's; also `read_bytes` and `written_bytes`."""
        next(mount for mount in self._mounts if mount["path"] == path).update(changes)
        table, disks, statistics = [], {}, []
        for number, m in enumerate(self._mounts, 20):
            where = "".join(f"\\{ord(c):03o}" if c in " \t\n\\" else c for c in m["path"])
            table.append(
                f"{number} 1 {m['device']} {m['folder']} {where} {m['flags']},relatime shared:{number}"
                f" - {m['kind']} {m['source']} {m['options']}"
            )
            statistics.append(f"device {m['source']} mounted on {where} with fstype {m['kind']}")
            if m["kind"].startswith("nfs"):
                statistics[-1] += " statvers=1.1\n\topts:\trw,vers=4.1\n\tage:\t60"
                statistics.append(f"\tbytes:\t7 7 0 0 {m['read_bytes']} {m['written_bytes']} 1 1 ")
            elif m["source"].startswith("/dev/"):
                major, minor = m["device"].split(":")
                sectors = f"9 0 {m['read_bytes'] // 512} 5 9 0 {m['written_bytes'] // 512}"
                disks.setdefault(m["device"], f"{major:>4} {minor:>7} {m['source'][5:]} {sectors} 5 0 8 10")
        self.write("proc/1/mountinfo", "\n".join(table))
        self.write("proc/1/mountstats", "\n".join(statistics))
        self.write("proc/diskstats", "\n".join(disks.values()))

    def turn_read_only(self, path: str = "/data") -> None:
        """As the kernel does after errors."""
        self.change_mount(path, options="ro")

    def add_small_disk(self, path: str = "/scratch") -> Path:
        """A real file system of 1 MiB and 64 inodes, in a mount namespace that ends with this process."""
        place = self.root.parent / f"disk{len(self._holders)}"
        place.mkdir()
        script = 'mount -t tmpfs -o size=1m,nr_inodes=64 small "$0" && echo mounted && exec cat'
        if not shutil.which("unshare"):
            pytest.skip("a small file system needs unshare")
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, place]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holders.append(holder)
        if not holder.stdout.readline():
            self.close()
            pytest.skip("this machine does not let a test mount a small file system")
        folder = self._link(path[1:], Path(f"/proc/{holder.pid}/root{place}"))
        device = folder.stat().st_dev
        self.mount(path, "xfs", f"/dev/small{len(self._holders)}", f"{os.major(device)}:{os.minor(device)}")
        return folder

    def fill_disk(self, path: str = "/scratch") -> None:
        """Adds a small disk there, if there is none. Removing its file `filler` heals it."""
        folder = self.root / path[1:]
        if not folder.is_symlink():
            self.add_small_disk(path)
        (folder / "filler").write_bytes(bytes(1 << 20))

    # Fans and power

    def set_fan(self, number: int, rpm: int, *, alarm: int = 0, fault: int = 0, minimum: int = 600) -> None:
        for file, value in {"min": minimum, "alarm": alarm, "fault": fault, "input": rpm}.items():
            self.write(f"{_FANS}/fan{number}_{file}", value)

    def stop_fan(self, number: int = 1) -> None:
        self.set_fan(number, 0, alarm=1)

    def set_power_supply(
        self, name: str, *, online: int = 1, health: str = "Good", kind: str = "Mains"
    ) -> None:
        for file, value in {"type": kind, "health": health, "online": online}.items():
            self.write(f"sys/class/power_supply/{name}/{file}", value)

    def fail_power_supply(self, name: str = "PSU2") -> None:
        self.set_power_supply(name, online=0, health="Unspecified failure")

    def add_bmc(self, script: str | None = None) -> None:
        """A device node, and a stand-in ipmitool that `environment` puts first on PATH."""
        tool = self.root.parent / "bmc/ipmitool"
        body = script or '[ "$*" = "-I open sdr elist" ] && exec cat "${0%/*}/sdr"'
        _write(tool, f"#!/bin/sh\n{body}")
        tool.chmod(0o755)
        self.environment["PATH"] = f"{tool.parent}:{os.environ['PATH']}"
        self.set_bmc_sensor("FAN1", *HEALTHY_SDR["FAN1"])
        self.write("dev/ipmi0", "")

    def set_bmc_sensor(self, name: str, status: str, entity: str, reading: str) -> None:
        self._sdr[name] = (status, entity, reading)
        rows = (
            f"{sensor:<16} | {number:02X}h | {row[0]:<3} | {row[1]:>4} | {row[2]}"
            for number, (sensor, row) in enumerate(self._sdr.items(), 0x30)
        )
        _write(self.root.parent / "bmc/sdr", "\n".join(rows))

    def _port(self, name: str) -> Path:
        return self._adapters[name] / "infiniband" / name / "ports/1"

    def _add(self, path: Path, amount: int) -> None:
        self.write(path, amount + (int(path.read_text()) if path.exists() else 0))

    def _link(self, path: str, target: Path) -> Path:
        link = self.root / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        return link
