"""The host's load, through psutil."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import psutil

from seatrial_agent.probes.files import read_text
from seatrial_analysis.inventory import Device
from seatrial_analysis.telemetry import DeviceSample, HostSample

_UNREADABLE = (OSError, psutil.Error)  # a sandbox may lack any file of /proc


class Host:
    """Loads are averages since the last sample. psutil's own percentages would share that between users."""

    def __init__(self, system_root: Path) -> None:
        self._root = system_root
        self._earlier_times_s: dict[str, tuple[float, float]] = {}
        self._interfaces: frozenset[str] = frozenset()
        self._counted_interfaces: list[str] = []
        self.sample()

    def sample(self) -> HostSample:
        cpu_percent = used_bytes = total_bytes = received_bytes = sent_bytes = None
        with contextlib.suppress(*_UNREADABLE):
            cpu_percent = self._load_percent("host", [psutil.cpu_times()])
        with contextlib.suppress(*_UNREADABLE):
            memory = psutil.virtual_memory()
            used_bytes, total_bytes = memory.total - memory.available, memory.total
        with contextlib.suppress(*_UNREADABLE):
            counters = psutil.net_io_counters(pernic=True)
            counted = [counters[name] for name in self._choose_interfaces(frozenset(counters))]
            received_bytes = sum(each.bytes_recv for each in counted)
            sent_bytes = sum(each.bytes_sent for each in counted)
        return HostSample(cpu_percent, used_bytes, total_bytes, received_bytes, sent_bytes)

    def sample_cpu_devices(self, devices: Sequence[Device]) -> tuple[DeviceSample, ...]:
        times: dict[int, Any] = {}
        with contextlib.suppress(*_UNREADABLE):
            rows = psutil.cpu_times(percpu=True)  # of the online cores only, without their numbers
            online = _parse_core_list(read_text(self._root / "sys/devices/system/cpu/online"))
            times = dict(zip(online if len(online) == len(rows) else range(len(rows)), rows, strict=True))
        return tuple(
            DeviceSample(
                device.uuid, self._load_percent(device.uuid, [times[c] for c in device.cores if c in times])
            )
            for device in devices
        )

    def _load_percent(self, key: str, rows: Iterable[Any]) -> float | None:
        idle_s = total_s = 0.0
        for row in rows:
            idle_s += row.idle + getattr(row, "iowait", 0.0)
            # A guest's time is also counted as the user's.
            total_s += sum(row) - getattr(row, "guest", 0.0) - getattr(row, "guest_nice", 0.0)
        earlier_idle_s, earlier_total_s = self._earlier_times_s.get(key, (idle_s, total_s))
        self._earlier_times_s[key] = idle_s, total_s
        if total_s <= earlier_total_s:
            return None
        busy = 1 - (idle_s - earlier_idle_s) / (total_s - earlier_total_s)
        return round(100 * min(max(busy, 0.0), 1.0), 1)

    def _choose_interfaces(self, names: frozenset[str]) -> list[str]:
        """Bonds, bridges and VLANs repeat the bytes of real ports. A container has only virtual ones."""
        if names != self._interfaces:
            real = [name for name in names if (self._root / "sys/class/net" / name / "device").exists()]
            self._interfaces, self._counted_interfaces = names, real or list(names - {"lo"})
        return self._counted_interfaces


def _parse_core_list(text: str) -> list[int]:
    spans = (span.split("-") for span in text.split(",") if span)
    return [core for span in spans for core in range(int(span[0]), int(span[-1]) + 1)]
