"""Does the MatMul workload read as much as a bare torch loop on the same device?

Both run in this process, in turns, and each round gives one ratio, so drift in the device's speed
cancels. Exits with 1 when the median ratio is under 0.98.
"""

import sys
import time

import torch
from overhead import compare, open_device, parse_options, report

from seatrial_workloads.capabilities import torch_dtype_name
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.team import Alone

TARGET_RATIO = 0.98
MATMUL = WORKLOADS["matmul"]


def bare_loop(settings, device):
    """What someone would write to check our figure: none of our code, and the host's clock."""
    m, n, k = settings["m"], settings["n"], settings["k"]
    dtype = getattr(torch, torch_dtype_name(settings["dtype"]))
    a = torch.randn(m, k, dtype=dtype, device=device)
    b = torch.randn(n, k, dtype=dtype, device=device).t()
    out = torch.empty(m, n, dtype=dtype, device=device)
    synchronize = torch.cpu.synchronize if device == "cpu" else torch.cuda.synchronize

    def tflops(steps):
        torch.mm(a, b, out=out)
        synchronize()
        started_s = time.perf_counter()
        for _ in range(steps):
            torch.mm(a, b, out=out)
        synchronize()
        return 2 * m * n * k * steps / (time.perf_counter() - started_s) / 1e12

    return tflops


def main():
    options = parse_options(__doc__, cpu_rounds=60)
    device, backend = open_device(options.use_gpu)
    settings, alone = MATMUL.resolve({}, [device]), Alone()
    placement, bare_rate = (
        alone.placement(backend.device, backend.collectives),
        bare_loop(settings, backend.device),
    )
    result = compare(MATMUL, settings, backend, placement, alone.least, bare_rate, options.rounds)
    result |= {"device": device.model, "workload": MATMUL.title(settings)}
    return report(result, MATMUL.unit, TARGET_RATIO, as_json=options.json)


if __name__ == "__main__":
    sys.exit(main())
