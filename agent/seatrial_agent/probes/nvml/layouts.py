"""The structures and field numbers of nvml.h that a poll needs.

An old nvidia-ml-py lacks some of them, and its own structures run Python code for each member that is read.
"""

from ctypes import Structure, c_int, c_ubyte, c_uint, c_ulonglong, sizeof
from typing import TypeVar

MEMORY_TEMPERATURE = 82
RETIRED_CORRECTED, RETIRED_UNCORRECTED, RETIREMENT_PENDING, RETIREMENT_PENDING_UNCORRECTED = 29, 30, 31, 93
PCIE_SENT_BYTES, PCIE_RECEIVED_BYTES = 197, 198
RESET_REQUIRED, DRAIN_AND_RESET, RECOVERY_ACTION = 226, 227, 230
NVLINK_COUNT, NVLINKS_TO_SWITCHES, NVLINK_STATE = 91, 147, 165
NVLINK_SENT_KIB, NVLINK_RECEIVED_KIB = 138, 139
NVLINK5_SENT_BYTES, NVLINK5_RECEIVED_BYTES = 202, 204
NVLINK_ERROR_TOTALS = {"replays": 52, "recoveries": 59, "CRC errors": 38, "data CRC errors": 45}
NVLINK4_ERRORS = {"replays": 161, "recoveries": 162, "CRC errors": 163}
NVLINK5_ERRORS = {"receive errors": 208, "integrity errors": 211, "recoveries": 215, "symbol errors": 221}

ALL_LINKS = 0xFFFFFFFF  # as a field's scope
MOST_LINKS = 18
HOPPER, BLACKWELL = 9, 10  # major compute capabilities

Layout = TypeVar("Layout", bound=Structure)


def versioned(layout: type[Layout], version: int) -> Layout:
    return layout(sizeof(layout) | version << 24)


class Utilization(Structure):
    _fields_ = (("gpu", c_uint), ("memory", c_uint))


class MemoryV1(Structure):
    _fields_ = (("total", c_ulonglong), ("free", c_ulonglong), ("used", c_ulonglong))


class MemoryV2(Structure):
    _fields_ = (("version", c_uint), *((name, c_ulonglong) for name in ("total", "reserved", "free", "used")))


class Temperature(Structure):
    _fields_ = (("version", c_uint), ("sensorType", c_uint), ("temperature", c_int))


class Margin(Structure):
    _fields_ = (("version", c_uint), ("marginTemperature", c_int))


class SramStatus(Structure):
    _fields_ = (("version", c_uint), ("counts", c_ulonglong * 11), ("bThresholdExceeded", c_uint))


_FABRIC = (("clusterUuid", c_ubyte * 16), ("status", c_int), ("cliqueId", c_uint), ("state", c_ubyte))


class FabricV1(Structure):
    _fields_ = _FABRIC


class FabricV2(Structure):
    _fields_ = (("version", c_uint), *_FABRIC, ("healthMask", c_uint))


class FabricV3(Structure):
    _fields_ = (("version", c_uint), *_FABRIC, ("healthMask", c_uint), ("healthSummary", c_ubyte))
