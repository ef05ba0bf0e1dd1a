"""A card's vitals. The keys of the answer are the fields of CardVitals."""

import time
from ctypes import Structure, c_uint
from operator import attrgetter
from typing import Any

import pynvml

from seatrial_agent.probes.nvml import layouts
from seatrial_agent.probes.nvml.link_reader import LinkReader
from seatrial_agent.probes.nvml.prepared import Call, Fields, Line
from seatrial_agent.probes.vitals import FABRIC_COMPLETE

_FIELDS = (
    layouts.RECOVERY_ACTION,
    layouts.RESET_REQUIRED,
    layouts.DRAIN_AND_RESET,
    layouts.RETIRED_CORRECTED,
    layouts.RETIRED_UNCORRECTED,
    layouts.RETIREMENT_PENDING,
    layouts.RETIREMENT_PENDING_UNCORRECTED,
    layouts.NVLINK_COUNT,
    layouts.NVLINKS_TO_SWITCHES,
)
_OF_RECOVERY, _OF_RETIREMENT = range(1), range(3, 7)
_RESET, _DRAIN_AND_RESET = 1, 4
_IN_A_GUEST = (1, 2)  # passed through, or a vGPU
# Where a card has margins in place of limits, some drivers give those for the limits: 0, or -2 unsigned.
_PLAUSIBLE_LIMITS_C = range(40, 150)
# A driver may ask the card for each of some seventy error counters. Where that is dear, they get
# this share of a core.
_COUNTERS_DEAR_S = 0.002
_COUNTERS_SHARE = 0.0005
_COUNTERS_LONGEST_PERIOD_S = 30.0


class VitalsReader:
    def __init__(self, line: Line, major: Call) -> None:
        self._line = line
        self._major = major
        self._mig = Call(line, "MigMode", into=(c_uint(), c_uint()))
        self._power_limit = Call(line, "EnforcedPowerLimit")
        self._fields = Fields(line, [(field, 0) for field in _FIELDS])
        self._rows = Call(line, "RemappedRows", into=[c_uint() for _ in range(4)], answer=_values)
        margin = layouts.versioned(layouts.Margin, 1)
        self._margin = Call(line, "MarginTemperature", into=[margin], answer=attrgetter("marginTemperature"))
        sram = layouts.versioned(layouts.SramStatus, 1)
        self._sram = Call(line, "SramEccErrorStatus", into=[sram], answer=attrgetter("bThresholdExceeded"))
        self._fabric = Call(line, "GpuFabricInfo", into=[layouts.FabricV1()], answer=_fabric)
        for newer in (layouts.versioned(layouts.FabricV2, 2), layouts.versioned(layouts.FabricV3, 3)):
            self._fabric = Call(line, "GpuFabricInfoV", into=[newer], answer=_fabric, otherwise=self._fabric)
        self._links: LinkReader | None = None
        self._mode: tuple[object, ...] | None = None
        self._fixed: dict[str, object] = {}
        self._fixed_failure: str | None = None
        self._counters: dict[str, object] = {}
        self._counters_due_s = 0.0

    def read(self, core_c: int | None, failures: dict[str, str | None]) -> dict[str, object]:
        mig = self._mig.read()
        fabric = self._fabric.read() or {}
        action, reset, drain, *retired, link_count, to_switches = self._fields.read()
        # What a card supports changes with these.
        mode = (mig, link_count, fabric.get("fabric_state"))
        if mode != self._mode or self._links is None:
            if self._mode is not None:
                self._line.epoch += 1
            self._mode, self._counters_due_s = mode, 0.0
            self._links = LinkReader(self._line, self._major.read() or 0, link_count)
        if not self._fixed or self._fixed_failure:
            self._read_fixed()
        if action is None and (reset is not None or drain is not None):  # the flags of older drivers
            action = _RESET if reset else _DRAIN_AND_RESET if drain else 0
        rows = self._rows.read() or (None,) * 4
        margin_c = self._margin.read()
        vitals = {
            "recovery_action": action,
            "mig": _flag(mig),
            "power_limit_mw": self._power_limit.read(),
            "remapped_rows_corrected": rows[0],
            "remapped_rows_uncorrected": rows[1],
            "remap_pending": _flag(rows[2]),
            "remap_failed": _flag(rows[3]),
            "retired_pages_corrected": retired[0],
            "retired_pages_uncorrected": retired[1],
            "retirement_pending": _flag(retired[2]),
            "retirement_pending_uncorrected": _flag(retired[3]),
            "margin_zero_at_c": None if margin_c is None or core_c is None else core_c + margin_c,
            "nvlinks_up": self._links.read_up(),
            "nvlinks_to_switches": to_switches,
            **fabric,
            **self._fixed,
            **self._read_counters(self._links),
        }
        failures |= {
            "pcie": failures["pcie"] or self._fixed_failure,
            "recovery": self._fields.failure_of(_OF_RECOVERY),
            "retired_pages": self._fields.failure_of(_OF_RETIREMENT),
            "row_remap": self._rows.failure,
            "nvlink": self._links.failure,
            "fabric": self._fabric.failure,
        }
        known = {name: value for name, value in vitals.items() if value is not None}
        return known | {"unreadable": {kind: why for kind, why in failures.items() if why} or None}

    def _read_fixed(self) -> None:
        """What only a reset can change, which takes a new process."""
        line = self._line
        generation, width = Call(line, "MaxPcieLinkGeneration"), Call(line, "MaxPcieLinkWidth")
        virtualization = Call(line, "VirtualizationMode").read()
        self._fixed = {
            "virtual": None if virtualization is None else virtualization in _IN_A_GUEST,
            "ecc_enabled": _flag(Call(line, "EccMode", into=(c_uint(), c_uint())).read()),
            "temperature_limit_c": self._limit_c(pynvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX),
            "memory_temperature_limit_c": self._limit_c(pynvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
            "max_sm_clock_mhz": Call(line, "MaxClockInfo", pynvml.NVML_CLOCK_SM).read(),
            "pcie_max_generation": generation.read() or None,
            "pcie_card_generation": Call(line, "GpuMaxPcieLinkGeneration").read() or None,
            "pcie_max_width": width.read() or None,
        }
        self._fixed_failure = generation.failure or width.failure

    def _limit_c(self, threshold: int) -> int | None:
        limit_c: int | None = Call(self._line, "TemperatureThreshold", threshold).read()
        return limit_c if limit_c in _PLAUSIBLE_LIMITS_C else None

    def _read_counters(self, links: LinkReader) -> dict[str, object]:
        if (now_s := time.monotonic()) >= self._counters_due_s:
            is_first, before_s = not self._counters_due_s, time.thread_time()
            self._counters = {
                "sram_threshold_exceeded": _flag(self._sram.read()),
                "nvlink_errors": links.read_errors(),
            }
            self._counters_due_s, cost_s = now_s, time.thread_time() - before_s
            if cost_s > _COUNTERS_DEAR_S and not is_first:
                self._counters_due_s += min(cost_s / _COUNTERS_SHARE, _COUNTERS_LONGEST_PERIOD_S)
        return self._counters


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def _values(*places: c_uint) -> list[int]:
    return [place.value for place in places]


def _fabric(info: Structure) -> dict[str, Any]:
    if not info.state:
        return {}
    return {
        "fabric_state": info.state,
        "fabric_status": info.status if info.state == FABRIC_COMPLETE else None,
        "fabric_health_mask": getattr(info, "healthMask", None),
        "fabric_health_summary": getattr(info, "healthSummary", 0) or None,
    }
