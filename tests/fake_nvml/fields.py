"""A pretend card's field values. Their numbers are nvidia-ml-py's, so they check the agent's own."""

import pynvml

_UINT, _ULONGLONG = pynvml.NVML_VALUE_TYPE_UNSIGNED_INT, pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG


def field_rows(gpu, old_driver):
    """For each field that the card supports: the value's type, then a value for each scope."""
    major = int((gpu.compute_capability or "0").partition(".")[0])
    numbers = {
        "MEMORY_TEMP": gpu.memory_temperature_c,
        "RETIRED_SBE": gpu.retired_pages_corrected,
        "RETIRED_DBE": gpu.retired_pages_uncorrected,
        "RETIRED_PENDING": gpu.retirement_pending,
        "RETIRED_PENDING_DBE": gpu.retirement_pending_uncorrected,
        "RESET_STATUS": gpu.reset_required,
    }
    if not old_driver:
        numbers["GET_GPU_RECOVERY_ACTION"] = gpu.recovery_action
        for way, count in (("TX", gpu.pcie_sent_bytes), ("RX", gpu.pcie_received_bytes)):
            numbers[f"PCIE_COUNT_{way}_BYTES"] = None if count is None else count % 2**32
    if gpu.nvlinks is not None:
        numbers["NVLINK_LINK_COUNT"] = len(gpu.nvlinks)
        if gpu.nvswitch is not None:
            numbers["NVSWITCH_CONNECTED_LINK_COUNT"] = gpu.nvswitch * sum(s > 0 for s in gpu.nvlinks)
    rows = {name: (_UINT, value) for name, value in numbers.items() if value is not None}
    if gpu.nvlinks:
        rows |= {f"NVLINK_{name}": (_ULONGLONG, *counts) for name, counts in _counters(gpu, major).items()}
        if major >= 9 and not old_driver:
            rows["NVLINK_GET_STATE"] = (_UINT, *gpu.nvlinks)
    return {f"#{getattr(pynvml, f'NVML_FI_DEV_{name}')}": row for name, row in rows.items()}


def _counters(gpu, major):
    def by_link(counts):
        return [-1 if state < 0 else counts.get(link, 0) for link, state in enumerate(gpu.nvlinks)]

    def spread(total):
        share, rest = divmod(total, len(gpu.nvlinks))
        return [share + rest, *[share] * (len(gpu.nvlinks) - 1)]

    counters = {}
    if gpu.nvlink_sent_kib is not None and major >= 10:
        counters["COUNT_XMIT_BYTES"] = spread(gpu.nvlink_sent_kib << 10)
        counters["COUNT_RCV_BYTES"] = spread(gpu.nvlink_received_kib << 10)
    elif gpu.nvlink_sent_kib is not None:
        counters["THROUGHPUT_DATA_TX"] = spread(gpu.nvlink_sent_kib)
        counters["THROUGHPUT_DATA_RX"] = spread(gpu.nvlink_received_kib)
    if major >= 10:
        return counters | {
            "COUNT_RCV_ERRORS": by_link({}),
            "COUNT_LOCAL_LINK_INTEGRITY_ERRORS": by_link({}),
            "COUNT_LINK_RECOVERY_EVENTS": by_link(gpu.nvlink_recoveries),
            "COUNT_SYMBOL_ERRORS": by_link(gpu.nvlink_symbol_errors),
        }
    if major == 9:
        return counters | {
            "ERROR_DL_REPLAY": by_link(gpu.nvlink_replays),
            "ERROR_DL_RECOVERY": by_link(gpu.nvlink_recoveries),
            "ERROR_DL_CRC": by_link(gpu.nvlink_crc_errors),
        }
    return counters | {
        "REPLAY_ERROR_COUNT_TOTAL": [sum(gpu.nvlink_replays.values())],
        "RECOVERY_ERROR_COUNT_TOTAL": [sum(gpu.nvlink_recoveries.values())],
        "CRC_FLIT_ERROR_COUNT_TOTAL": [sum(gpu.nvlink_crc_errors.values())],
        "CRC_DATA_ERROR_COUNT_TOTAL": [0],
    }
