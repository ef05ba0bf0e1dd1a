"""A card's telemetry, as a list in the order of DeviceSample's fields."""

from ctypes import c_ulonglong
from operator import attrgetter

import pynvml

from seatrial_agent.probes.nvml import layouts
from seatrial_agent.probes.nvml.prepared import Call, Fields, Line, ProcessCount, held_counts

_NARROW = 1 << 32
_FIELDS = (
    (layouts.MEMORY_TEMPERATURE, 0),
    (layouts.PCIE_SENT_BYTES, 0),
    (layouts.PCIE_RECEIVED_BYTES, 0),
    (layouts.NVLINK_SENT_KIB, layouts.ALL_LINKS),
    (layouts.NVLINK_RECEIVED_KIB, layouts.ALL_LINKS),
)
_NVLINK5_FIELDS = tuple(
    (field, link)
    for field in (layouts.NVLINK5_SENT_BYTES, layouts.NVLINK5_RECEIVED_BYTES)
    for link in range(layouts.MOST_LINKS)
)


class Unwrapped:
    """PCIe's byte counters wrap at 32 bits. A whole turn between two readings cannot be seen."""

    def __init__(self) -> None:
        self._last = self._total = 0

    def add(self, reading: int | None) -> int | None:
        if reading is None:
            return None
        step = reading - self._last
        if step < 0:
            step = step + _NARROW if self._last < _NARROW else reading  # a wider one has started again
        self._last = reading
        self._total += step
        return self._total


class SampleReader:
    def __init__(self, line: Line, major: Call) -> None:
        self._line = line
        self._major = major
        used = attrgetter("used")
        self._rates = Call(
            line, "UtilizationRates", into=[layouts.Utilization()], answer=attrgetter("gpu", "memory")
        )
        self._memory = Call(
            line,
            "MemoryInfo_v2",
            into=[layouts.versioned(layouts.MemoryV2, 2)],
            answer=used,
            otherwise=Call(line, "MemoryInfo", into=[layouts.MemoryV1()], answer=used),
        )
        self._temperature = Call(
            line,
            "TemperatureV",
            into=[layouts.versioned(layouts.Temperature, 1)],
            answer=attrgetter("temperature"),
            otherwise=Call(line, "Temperature", pynvml.NVML_TEMPERATURE_GPU),
        )
        self._power = Call(line, "PowerUsage")
        self._energy = Call(line, "TotalEnergyConsumption", into=[c_ulonglong()])
        self._sm_clock = Call(line, "ClockInfo", pynvml.NVML_CLOCK_SM)
        self._memory_clock = Call(line, "ClockInfo", pynvml.NVML_CLOCK_MEM)
        self._clock_events = Call(
            line,
            "CurrentClocksEventReasons",
            into=[c_ulonglong()],
            otherwise=Call(line, "CurrentClocksThrottleReasons", into=[c_ulonglong()]),
        )
        self._corrected, self._uncorrected = (
            Call(line, "TotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC, into=[c_ulonglong()])
            for kind in (pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
        )
        self._generation = Call(line, "CurrPcieLinkGeneration")
        self._width = Call(line, "CurrPcieLinkWidth")
        self._replays = Call(line, "PcieReplayCounter")
        self._processes = ProcessCount(line)
        self._fields = Fields(line, _FIELDS)
        self._nvlink5_fields = Fields(line, _NVLINK5_FIELDS)
        self._nvlink5_bytes = [0] * len(_NVLINK5_FIELDS)
        self.core_c: int | None = None  # of the last reading
        self._is_blackwell: bool | None = None
        self._pcie_sent, self._pcie_received = Unwrapped(), Unwrapped()

    def read(self, uuid: str | None) -> list[object]:
        busy_percent, memory_percent = self._rates.read() or (None, None)
        used_bytes = self._memory.read()
        self.core_c = self._temperature.read()
        power_mw, energy_mj = self._power.read(), self._energy.read()
        memory_c, pcie_sent, pcie_received, sent_kib, received_kib = self._fields.read()
        if 0 in self._fields.codes:  # the sensor speaks for the card's health, and the byte counters do not
            self._line.gateway.refused(f"field {layouts.MEMORY_TEMPERATURE}", self._fields.codes[0])
        if sent_kib is None or received_kib is None:
            nvlink_sent, nvlink_received = self._read_nvlink5()
        else:
            nvlink_sent, nvlink_received = sent_kib << 10, received_kib << 10
        return [
            uuid,
            None if busy_percent is None else float(busy_percent),
            used_bytes,
            self.core_c,
            memory_c or None,  # no running memory is at 0 °C: that is a card without the sensor
            None if power_mw is None else power_mw / 1000,
            None if energy_mj is None else energy_mj / 1000,
            self._sm_clock.read(),
            self._memory_clock.read(),
            self._clock_events.read(),
            self._corrected.read(),
            self._uncorrected.read(),
            self._generation.read(),
            self._width.read(),
            self._replays.read(),
            self._processes.read(),
            self._line.gateway.error,
            None if memory_percent is None else float(memory_percent),
            self._pcie_sent.add(pcie_sent),
            self._pcie_received.add(pcie_received),
            nvlink_sent,
            nvlink_received,
        ]

    def failures(self) -> dict[str, str | None]:
        """Of the last reading, by the kind of finding that needs it."""
        return {
            "ecc": self._uncorrected.failure or self._corrected.failure,
            "slowdown": self._clock_events.failure,
            "pcie": self._width.failure or self._generation.failure or self._replays.failure,
        }

    def _read_nvlink5(self) -> tuple[int | None, int | None]:
        if self._is_blackwell is None and (major := self._major.read()) is not None:
            self._is_blackwell = major >= layouts.BLACKWELL
        if not self._is_blackwell:
            return None, None
        counts = self._nvlink5_fields.read()
        if counts.count(None) == len(counts):
            return None, None
        held = self._nvlink5_bytes = held_counts(counts, self._nvlink5_bytes)
        return sum(held[: layouts.MOST_LINKS]), sum(held[layouts.MOST_LINKS :])
