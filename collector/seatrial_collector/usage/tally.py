"""Adds up nodes' readings, weighted by time, in memory that does not grow with their number."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.profile.usage import Spread, Usage
from seatrial_analysis.telemetry import Traffic
from seatrial_proto.v1 import types_pb2 as types

_IDLE_PERCENT = 5
_MOST_POWER_W = 100_000
_MOST_TRAFFIC_NAMES = 1024
# The field of a Usage, by the counter of a GPU.
_GPU_RATES = {
    "pcie_received_bytes": "pcie_to_device_b_s",
    "pcie_sent_bytes": "pcie_to_host_b_s",
    "nvlink_sent_bytes": "nvlink_sent_b_s",
}
_GPU_COUNTERS = ("energy_j", *_GPU_RATES)
_HOST_NETWORK = ""  # no port or mount has this name


class _Histogram:
    def __init__(self, most: float, digits: int) -> None:
        self._most, self._digits = most, digits
        self._seconds_by_value: dict[float, float] = defaultdict(float)

    def add(self, value: float | None, seconds: float) -> None:
        if value is not None and 0 <= value <= self._most:
            self._seconds_by_value[round(value, self._digits)] += seconds

    def share_under(self, limit: float) -> float | None:
        under_s = sum(seconds for value, seconds in self._seconds_by_value.items() if value < limit)
        return under_s / sum(self._seconds_by_value.values()) if self._seconds_by_value else None

    def spread(self, divisor: float = 100) -> Spread | None:
        bins = [(value / divisor, seconds) for value, seconds in sorted(self._seconds_by_value.items())]
        if not bins:
            return None
        total_s = sum(seconds for _, seconds in bins)

        def quantile(share: float) -> float:
            passed_s = 0.0
            return next(
                value for value, seconds in bins if (passed_s := passed_s + seconds) >= share * total_s
            )

        mean = sum(value * seconds for value, seconds in bins) / total_s
        return Spread(min(mean, bins[-1][0]), quantile(0.5), quantile(0.95), bins[-1][0])


@dataclass(slots=True)
class _Rate:
    amount: float = 0.0
    seconds: float = 0.0


class Tally:
    """What all series come to."""

    def __init__(self) -> None:
        self.utilization, self.memory_used, self.memory_activity, self.host_cpu, self.host_memory = (
            _Histogram(100, 1) for _ in range(5)
        )
        self.power_w = _Histogram(_MOST_POWER_W, 0)
        self.energy_j: float | None = None
        self.has_energy_counter = False
        self.gpu_rates: dict[str, _Rate] = defaultdict(_Rate)
        self.node_rates: dict[tuple[str, str], _Rate] = defaultdict(_Rate)  # by field and node
        self.covered_s: dict[str, float] = defaultdict(float)  # by node
        self.restarts = 0

    def fill(self, usage: Usage, presence: Mapping[str, float] | None = None) -> Usage:
        """`presence` is each node's share of the time, where that is not all of it."""
        rates: dict[str, Any] = {name: rate.amount / rate.seconds for name, rate in self.gpu_rates.items()}
        for (name, node), rate in self.node_rates.items():
            if rate.seconds:
                share = presence[node] if presence else 1.0
                rates[name] = rates.get(name, 0.0) + share * rate.amount / rate.seconds
        return replace(
            usage,
            utilization=self.utilization.spread(),
            idle_share=self.utilization.share_under(_IDLE_PERCENT),
            memory_used=self.memory_used.spread(),
            memory_activity=self.memory_activity.spread(),
            host_cpu=self.host_cpu.spread(),
            host_memory=self.host_memory.spread(),
            power_w=self.power_w.spread(1),
            energy_j=self.energy_j,
            remarks=(*usage.remarks, *self._remarks(usage.covered_share)),
            **rates,
        )

    def _remarks(self, covered_share: float) -> Iterable[str]:
        if covered_share < 0.95:
            yield f"Readings cover {covered_share:.1%} of the time. Energy and all else are of that part."
        if self.restarts:
            yield (
                f"Counters started again or wrapped {self.restarts:,} time{'s' * (self.restarts > 1)}. "
                "Those intervals are left out of the rates."
            )
        if self.gpu_rates.keys() & {"pcie_to_device_b_s", "pcie_to_host_b_s"}:
            yield "PCIe rates are lower bounds: a counter may wrap at 4 GiB, unseen, between two readings."
        if self.energy_j is not None and not self.has_energy_counter:
            yield "No energy counter was read: energy is power times time."


class Series:
    """One node's readings, in order. Of its devices, only the GPUs among `devices` count."""

    def __init__(self, tally: Tally, node: str, devices: Iterable[Device]) -> None:
        self._tally, self._node = tally, node
        self._capacities = {each.uuid: each.memory_bytes for each in devices if each.kind is DeviceKind.GPU}
        self.interrupt()

    def interrupt(self) -> None:
        """No rate is taken across this point."""
        self._last_s = -math.inf
        self._counters: dict[str, tuple[float, list[float | None]]] = {}
        self._traffic: dict[str, Traffic] = {}
        self._known_until_s: dict[str, float] = {}

    def restart(self) -> None:
        self._tally.restarts += 1
        self.interrupt()

    def add(self, frame: types.Frame, seconds: float) -> None:
        """The reading stands for the `seconds` before it. With none, it only sets the counters."""
        tally, host = self._tally, frame.host
        if frame.monotonic_s < self._last_s:
            self.restart()
        self._last_s = frame.monotonic_s
        if seconds > 0 and (frame.devices or frame.HasField("host")):
            tally.covered_s[self._node] += seconds
            tally.host_cpu.add(_read(host, "cpu_percent"), seconds)
            tally.host_memory.add(
                _percent(_read(host, "memory_used_bytes"), host.memory_total_bytes), seconds
            )
        for sample in frame.devices:
            if sample.uuid in self._capacities:
                self._add_gpu(sample, frame.monotonic_s, seconds)
        network = Traffic(_HOST_NETWORK, frame.monotonic_s, None, _read(host, "network_sent_bytes"))
        others = (
            Traffic(each.name, each.monotonic_s, _read(each, "received_bytes"), _read(each, "sent_bytes"))
            for each in frame.traffic
        )
        self._add_traffic([network, *others])

    def _add_gpu(self, sample: types.DeviceSample, now_s: float, seconds: float) -> None:
        rates = self._gpu_rates(sample, now_s)
        if seconds <= 0:
            return
        tally, power_w = self._tally, _read(sample, "power_w")
        tally.utilization.add(_read(sample, "utilization_percent"), seconds)
        tally.memory_activity.add(_read(sample, "memory_activity_percent"), seconds)
        used_bytes = _read(sample, "memory_used_bytes")
        tally.memory_used.add(_percent(used_bytes, self._capacities[sample.uuid]), seconds)
        tally.power_w.add(power_w, seconds)
        tally.has_energy_counter |= sample.HasField("energy_j")
        mean_w = rates.pop("energy_j", power_w)
        if mean_w is not None and 0 <= mean_w <= _MOST_POWER_W:
            tally.energy_j = (tally.energy_j or 0.0) + mean_w * seconds
        for counter, per_s in rates.items():
            rate = tally.gpu_rates[_GPU_RATES[counter]]
            rate.amount += per_s * seconds
            rate.seconds += seconds

    def _gpu_rates(self, sample: types.DeviceSample, now_s: float) -> dict[str, float]:
        values = [_read(sample, counter) for counter in _GPU_COUNTERS]
        then_s, earlier = self._counters.get(sample.uuid, (now_s, values))
        self._counters[sample.uuid] = now_s, values
        if not now_s - then_s > 1e-6:
            return {}
        rates = {
            counter: (value - before) / (now_s - then_s)
            for counter, before, value in zip(_GPU_COUNTERS, earlier, values, strict=True)
            if before is not None and value is not None
        }
        # The others of a card whose driver started again may have passed their old values by now.
        if any(rate < 0 for rate in rates.values()):
            self._tally.restarts += 1
            return {}
        return rates

    def _add_traffic(self, readings: list[Traffic]) -> None:
        if len(self._traffic) > _MOST_TRAFFIC_NAMES:
            self._traffic.clear()
        mounts_seen = set()
        for now in readings:
            then, self._traffic[now.name] = self._traffic.get(now.name), now
            if then is None or not now.monotonic_s - then.monotonic_s > 1e-6:
                continue
            sent = then.sent_bytes, now.sent_bytes
            if now.name.startswith("/"):
                received = then.received_bytes, now.received_bytes
                if (received, sent) in mounts_seen:  # the same counters, under another name
                    continue
                mounts_seen.add((received, sent))
                pairs = {"storage_read_b_s": received, "storage_written_b_s": sent}
            else:
                pairs = {"network_sent_b_s" if now.name == _HOST_NETWORK else "rdma_sent_b_s": sent}
            rises = {name: b - a for name, (a, b) in pairs.items() if a is not None and b is not None}
            if any(rise < 0 for rise in rises.values()):
                self._tally.restarts += 1
                continue
            for name, rise in rises.items():
                # Bytes add up over ports and mounts, and time does not: so a renamed mount counts once too.
                rate = self._tally.node_rates[name, self._node]
                from_s = max(then.monotonic_s, self._known_until_s.get(name, then.monotonic_s))
                self._known_until_s[name] = max(from_s, now.monotonic_s)
                rate.amount += rise
                rate.seconds += max(0.0, now.monotonic_s - from_s)


def outline(source: str, nodes: int, devices: Iterable[Device], seconds: float, covered: float) -> Usage:
    """A Usage that says what it is of, and has no figures yet."""
    listed = list(devices)
    models = Counter(each.model for each in listed if each.kind is DeviceKind.GPU)
    gpus, commonest = models.total(), max(sorted(models), key=models.__getitem__, default=None)
    return Usage(source, nodes, gpus, len(listed) - gpus, seconds, min(covered, 1.0), gpu_model=commonest)


def _read(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def _percent(part: int | None, whole: int | None) -> float | None:
    return min(100.0, 100 * part / whole) if part is not None and whole else None
