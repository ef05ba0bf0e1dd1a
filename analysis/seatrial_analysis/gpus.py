"""The GPU catalogue: datasheet peaks, links, and the rate below which a card is plainly too slow."""

from collections.abc import Mapping
from dataclasses import dataclass

DTYPES = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8")

# A false accusation costs more than a miss here: peers catch the small shortfalls.
_FLOOR_OF_SUSTAINED = 0.7
_FLOOR_OF_SUSTAINED_UNVERIFIED = 0.5
# The other types come less close to their peaks than the 16-bit ones.
_OTHER_DTYPE_FACTOR = 0.9
# cuBLAS cannot keep the doubled fp32 lanes of recent cards busy, however much power it has.
_FP32_MAX_SHARE = 0.6


@dataclass(frozen=True, slots=True)
class GpuModel:
    name: str  # as NVML spells it
    compute_capability: str
    memory_gb: int  # nominal; a little less is usable
    memory_bandwidth_gb_s: int
    peaks_tflops: Mapping[str, float]  # dense; fp64 on tensor cores where the card has them
    sustained_share: float  # of the 16-bit peak, on random inputs at stock power; an estimate
    unverified: frozenset[str]  # types whose peak has no primary source
    board_nvlinks: int = 0  # wired by its board; 0 where links need a bridge, or may be left unused
    pcie_width: int | None = 16  # the narrowest that it is made for; None where its data take another way

    def peak_tflops(self, dtype: str) -> float | None:
        """None where the card has no such arithmetic."""
        return self.peaks_tflops.get(dtype)

    def sustained_tflops(self, dtype: str) -> float | None:
        """Roughly what a healthy, warm card holds on a large matrix product. No pass mark."""
        peak_tflops = self.peak_tflops(dtype)
        if peak_tflops is None:
            return None
        share = self.sustained_share * (1 if dtype in ("fp16", "bf16") else _OTHER_DTYPE_FACTOR)
        return peak_tflops * (min(share, _FP32_MAX_SHARE) if dtype == "fp32" else share)

    def floor_tflops(self, dtype: str) -> float | None:
        """A sustained rate on a large matrix product that no healthy card should fall below."""
        sustained_tflops = self.sustained_tflops(dtype)
        if sustained_tflops is None:
            return None
        margin = _FLOOR_OF_SUSTAINED_UNVERIFIED if dtype in self.unverified else _FLOOR_OF_SUSTAINED
        return float(f"{sustained_tflops * margin:.3g}")


_ALL = " ".join(DTYPES)
# fmt: off
_TABLE = (
    # name                       arch   GB  GB/s  fp64  fp32   tf32  16-bit fp8  share  unverified
    ("Tesla V100-SXM2-16GB",    "7.0",  16,  900,  7.8, 15.7,  None,  125, None, 0.70, ""),
    ("Tesla V100-SXM2-32GB",    "7.0",  32,  900,  7.8, 15.7,  None,  125, None, 0.70, ""),
    ("Tesla V100-PCIE-32GB",    "7.0",  32,  900,    7,   14,  None,  112, None, 0.68, ""),
    ("Tesla T4",                "7.5",  16,  300, 0.25,  8.1,  None,   65, None, 0.32, "fp64"),
    ("NVIDIA A10",              "8.6",  24,  600,    1, 31.2,  62.5,  125, None, 0.45, "fp64"),
    ("NVIDIA A100-SXM4-40GB",   "8.0",  40, 1555, 19.5, 19.5,   156,  312, None, 0.78, ""),
    ("NVIDIA A100-PCIE-40GB",   "8.0",  40, 1555, 19.5, 19.5,   156,  312, None, 0.64, ""),
    ("NVIDIA A100-SXM4-80GB",   "8.0",  80, 2039, 19.5, 19.5,   156,  312, None, 0.78, ""),
    ("NVIDIA A100 80GB PCIe",   "8.0",  80, 1935, 19.5, 19.5,   156,  312, None, 0.68, ""),
    ("NVIDIA A800-SXM4-80GB",   "8.0",  80, 2039, 19.5, 19.5,   156,  312, None, 0.78, _ALL),
    ("NVIDIA L4",               "8.9",  24,  300,  0.5, 30.3,    60,  121,  242, 0.34, ""),
    ("NVIDIA L40S",             "8.9",  48,  864,  1.4, 91.6,   183,  362,  733, 0.48, ""),
    ("NVIDIA H100 80GB HBM3",   "9.0",  80, 3350,   67,   67, 494.5,  989, 1979, 0.66, ""),
    ("NVIDIA H100 PCIe",        "9.0",  80, 2000,   51,   51,   378,  756, 1513, 0.52, ""),
    ("NVIDIA H100 NVL",         "9.0",  94, 3900,   60,   60,   418,  835, 1671, 0.52, _ALL),
    ("NVIDIA H800",             "9.0",  80, 3350,    1,   67,   495,  989, 1979, 0.66, _ALL),
    ("NVIDIA H20",              "9.0",  96, 4000,    1,   44,    74,  148,  296, 0.85, _ALL),
    ("NVIDIA H200",             "9.0", 141, 4800,   67,   67, 494.5,  989, 1979, 0.66, "fp64"),
    ("NVIDIA GH200 480GB",      "9.0",  96, 4000,   67,   67, 494.5,  989, 1979, 0.64, "fp64"),
    ("NVIDIA GH200 144G HBM3e", "9.0", 141, 4800,   67,   67, 494.5,  989, 1979, 0.64, "fp64"),
    ("NVIDIA B200",            "10.0", 180, 8000,   37,   80,  1125, 2250, 4500, 0.56, "fp64 fp32"),
    ("NVIDIA GB200",           "10.0", 186, 8000,   40,   80,  1250, 2500, 5000, 0.56, "fp64"),
    ("NVIDIA B300 SXM6 AC",    "10.3", 288, 8000, 1.25,   80,  1125, 2250, 4500, 0.56, "fp64 fp32"),
    ("NVIDIA GeForce RTX 4090", "8.9",  24, 1008,  1.3, 82.6,  82.6,  165,  330, 0.85, "fp64 fp16 bf16 fp8"),
)
# fmt: on

_BOARD_NVLINKS = {
    6: ("Tesla V100-SXM2-16GB", "Tesla V100-SXM2-32GB"),
    8: ("NVIDIA A800-SXM4-80GB", "NVIDIA H800"),
    12: ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB"),
    18: (
        "NVIDIA H100 80GB HBM3",
        "NVIDIA H20",
        "NVIDIA H200",
        "NVIDIA B200",
        "NVIDIA GB200",
        "NVIDIA B300 SXM6 AC",
    ),
}
_OTHER_PCIE_WIDTHS = {
    "Tesla T4": 8,
    "NVIDIA L4": 8,
    # These reach their CPU over NVLink-C2C.
    "NVIDIA GH200 480GB": None,
    "NVIDIA GH200 144G HBM3e": None,
    "NVIDIA GB200": None,
}


def _models() -> dict[str, GpuModel]:
    models = {}
    for name, capability, memory_gb, gb_s, fp64, fp32, tf32, half, fp8, share, unverified in _TABLE:
        bf16 = None if tf32 is None else half  # both came with Ampere
        peaks = zip(DTYPES, (fp64, fp32, tf32, half, bf16, fp8), strict=True)
        known = {dtype: float(peak) for dtype, peak in peaks if peak is not None}
        doubted = frozenset(unverified.split()).intersection(known)
        nvlinks = next((count for count, names in _BOARD_NVLINKS.items() if name in names), 0)
        width = _OTHER_PCIE_WIDTHS.get(name, 16)
        models[name] = GpuModel(name, capability, memory_gb, gb_s, known, share, doubted, nvlinks, width)
    return models


GPUS: Mapping[str, GpuModel] = _models()


def find_gpu(model: str) -> GpuModel | None:
    """Only the exact name matches: "H20" is a prefix of "H200", and a seventh as fast."""
    return GPUS.get(model)
