"""The products of `matmul` and `soak` on their device, and the checks of their answers."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch

from seatrial_analysis.findings import Kind
from seatrial_analysis.readings import ANSWER, ANSWER_BASIS, CHECKED_SHARE
from seatrial_workloads.allocation import is_cpu
from seatrial_workloads.answer_basis import answer_basis, precision_may_be_lowered
from seatrial_workloads.capabilities import torch_dtype_name
from seatrial_workloads.checksums import checksum_mismatch, element_tolerance, row_blocks, within_rounding
from seatrial_workloads.failures import WrongResult
from seatrial_workloads.output_ring import OutputRing, affordable_slots
from seatrial_workloads.workload import Bench, Job, Settings

# Whether the kernel repeats is told from this many products, or as many as fit the time.
_TRIAL_PRODUCTS, _TRIAL_SECONDS = 16, 1.0


class MatMulJob(Job):
    def __init__(self, settings: Settings, device: str) -> None:
        dtype, shape = settings["dtype"], (settings["m"], settings["n"])
        torch.backends.cuda.matmul.fp32_precision = "tf32" if dtype == "tf32" else "ieee"
        stored = getattr(torch, torch_dtype_name(dtype))
        wide = torch.bfloat16 if dtype == "fp8" else stored  # fp8 has no randn, and is no output type
        # Random, because zeros draw far less power and read far too fast. The same on all like cards.
        draw = partial(
            torch.randn, generator=torch.Generator(device).manual_seed(0), dtype=wide, device=device
        )
        self._a = draw(settings["m"], settings["k"]).to(stored)
        # Column-major, as in a linear layer, and as fp8 demands.
        self._b = draw(settings["n"], settings["k"]).to(stored).t()
        self._multiply: Callable[..., object] = partial(torch.mm, self._a, self._b)
        if dtype == "fp8":
            one = torch.ones((), dtype=torch.float32, device=device)
            self._multiply = partial(torch._scaled_mm, self._a, self._b, one, one, out_dtype=wide)
        self._tolerance = element_tolerance(dtype, settings["k"], lowered=precision_may_be_lowered())

        self._ring = ring = _make_ring(shape, wide, device)
        # The first product, unless there is no ring: then each product in turn.
        self._product = ring.reference if ring else torch.empty(shape, dtype=wide, device=device)
        self._multiply(out=self._product)
        self._verify_checksums()
        self._details = {ANSWER_BASIS: answer_basis(settings, device)}
        self._repeats = ring is None or self._try_repeating(ring)
        if ring and self._repeats:
            self.check = ring.compare
            # A GPU's ring bounds the time that it spends comparing, at less than full power.
            self.most_steps_unchecked = ring.slot_count if is_cpu(device) else None
        else:
            self._ring = None

    def step(self) -> None:
        self._multiply(out=self._ring.next_slot() if self._ring else self._product)

    def verify(self) -> None:
        if self._ring and self._ring.has_seen_wrong():
            raise WrongResult(Kind.CORRUPT, self._ring.evidence())

    def survey(self, bench: Bench) -> None:
        if self._ring and self._ring.wrong_count():  # the last comparison lies behind the last mark
            raise WrongResult(Kind.CORRUPT, self._ring.evidence())
        answer = self._digest(bench)
        if self._ring is None:
            self._verify_checksums()
            bench.seconds_of(self.step)
            self._repeats = self._repeats and answer == self._digest(bench)
        if self._repeats:
            self._details[ANSWER] = answer

    def figures(self) -> dict[str, float]:
        return {CHECKED_SHARE: self._ring.compared / self._ring.made if self._ring else 0.0}

    def details(self) -> dict[str, str]:
        return self._details

    def _try_repeating(self, ring: OutputRing) -> bool:
        """A kernel may sum in another order each time. That is no fault, but leaves nothing to compare."""
        ends_at_s = time.monotonic() + _TRIAL_SECONDS
        while True:
            self.step()
            ring.compare()
            if ring.wrong_count():
                if within_rounding(ring.reference, ring.kept, self._tolerance):
                    return False
                raise WrongResult(Kind.CORRUPT, ring.evidence())
            if ring.made >= _TRIAL_PRODUCTS or time.monotonic() >= ends_at_s:
                return True

    def _verify_checksums(self) -> None:
        if evidence := checksum_mismatch(self._a, self._b, self._product, self._tolerance):
            raise WrongResult(Kind.CORRUPT, f"a product is wrong beyond rounding: {evidence}")

    def _digest(self, bench: Bench) -> str:
        digest = hashlib.sha256()
        for block in row_blocks(self._product):
            digest.update(block.cpu().view(torch.uint8).numpy().data)
            bench.seconds_of(lambda: None)  # a sign of life
        return digest.hexdigest()[:32]


def _make_ring(shape: tuple[int, int], dtype: torch.dtype, device: str) -> OutputRing | None:
    """None where the device has room for little more than the product itself."""
    slots = affordable_slots(shape[0] * shape[1] * dtype.itemsize, device)
    while slots:
        with suppress(MemoryError, torch.OutOfMemoryError):
            return OutputRing(slots, shape, dtype, device)
        slots //= 2
    return None
