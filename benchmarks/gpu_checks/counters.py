"""A card's byte and energy counters, against work of a known size."""

import platform
import statistics
import time

from gpu_checks.bench import COPY_BYTES, require
from seatrial_analysis.gpus import find_gpu
from seatrial_workloads.catalogue import Unsupported

# Wide enough for packet headers and other traffic, but not for a wrong unit or direction.
BYTES_RATIO = (0.8, 2.0)
ENERGY_RATIO = (0.7, 1.4)
COUNTER_LAG_S = 3.0
POWER_SETTLING_S = 1.5  # power is an average over the last second
POWER_READINGS, POWER_GAP_S = 16, 0.25


def rise_over_copy(bench, copy, counter):
    """Bytes counted for each byte copied. PCIe's counters wrap at 4 GiB, so one copy lies between reads."""
    before = getattr(bench.sample(), counter)
    copy()
    until_s = time.monotonic() + bench.allow_s(COUNTER_LAG_S)
    while True:
        ratio = (getattr(bench.sample(), counter) - before) / COPY_BYTES
        if ratio >= BYTES_RATIO[0] or time.monotonic() >= until_s:
            return ratio
        time.sleep(0.2)


def check_bytes(bench, link, peer=None):
    sample, sent, received = bench.sample(), f"{link}_sent_bytes", f"{link}_received_bytes"
    if getattr(sample, sent) is None or getattr(sample, received) is None:
        raise Unsupported("this card or driver has no such counters")
    with bench.copier(peer) as copy:
        ratios = {
            "sent": rise_over_copy(bench, lambda: copy("send"), sent),
            "received": rise_over_copy(bench, lambda: copy("receive"), received),
        }
    detail = ", ".join(f"{ratio:.2f} {way}" for way, ratio in ratios.items()) + " for each byte copied"
    require(all(BYTES_RATIO[0] <= ratio <= BYTES_RATIO[1] for ratio in ratios.values()), detail)
    return detail


def check_pcie_bytes(bench):
    bench.require_gpu()
    gpu = find_gpu(bench.device.model)
    if gpu.pcie_width is None if gpu else platform.machine() == "aarch64":
        raise Unsupported("this card may reach its CPU without PCIe")
    return check_bytes(bench, "pcie")


def check_nvlink_bytes(bench):
    bench.require_gpu()
    peers = bench.ask_nvml("place")["nvlink_peers"]
    peer = next((device for device in bench.devices if device.uuid in peers), None)
    if peer is None:
        raise Unsupported("needs two cards that NVLink joins")
    return check_bytes(bench, "nvlink", peer)


def check_energy(bench):
    bench.require_gpu()
    sample = bench.sample()
    if sample.energy_j is None or sample.power_w is None:
        raise Unsupported("this card does not tell both energy and power")
    samples, times_s = [], []
    with bench.load():
        time.sleep(POWER_SETTLING_S)
        for _ in range(POWER_READINGS):
            time.sleep(POWER_GAP_S)
            samples.append(bench.sample())
            times_s.append(time.monotonic())
    counted_w = (samples[-1].energy_j - samples[0].energy_j) / (times_s[-1] - times_s[0])
    read_w = statistics.mean(sample.power_w for sample in samples)
    detail = f"{counted_w:.0f} W by the energy counter, {read_w:.0f} W by the power readings"
    require(ENERGY_RATIO[0] * read_w <= counted_w <= ENERGY_RATIO[1] * read_w, detail)
    return detail


OF_ONE_CARD = {"PCIe bytes": check_pcie_bytes, "energy": check_energy}
OF_TWO_CARDS = {"NVLink bytes": check_nvlink_bytes}
