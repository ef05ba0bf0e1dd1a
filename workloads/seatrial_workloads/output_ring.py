"""Room for a run of products, which are then compared bit for bit with the first, on the device."""

import torch

from seatrial_workloads.allocation import WORD_BYTES, free_bytes, is_cpu, shares_host_memory, take
from seatrial_workloads.capabilities import MIB
from seatrial_workloads.checksums import row_blocks
from seatrial_workloads.patterns import name_bits

# Libraries choose their kernel by the output's alignment, so all slots are aligned as a new tensor is.
_ALIGNMENT_BYTES = 512
_MOST_SLOTS = 256
_OTHER_SLOTS = 3  # the reference, the first wrong product, and a candidate for that
# A CPU's product is 7% slower into memory that has left its cache. So its ring is small, and often compared.
_CPU_BUDGET_BYTES = MIB
_GPU_BUDGET_SHARE = 1 / 6
# A product too large for the budget still gets one slot, within this share of what is free.
_MOST_SHARE_OF_OWN, _MOST_SHARE_OF_HOST = 0.8, 1 / 16
_SAME_WIDTH = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def affordable_slots(product_bytes: int, device: str) -> int:
    free = free_bytes(device)
    slot_bytes = _padded(product_bytes) * (1 + 1 / WORD_BYTES)  # and a flag for each word
    most_bytes = free * (_MOST_SHARE_OF_HOST if shares_host_memory(device) else _MOST_SHARE_OF_OWN)
    budget_bytes = _CPU_BUDGET_BYTES if is_cpu(device) else free * _GPU_BUDGET_SHARE
    wanted = min(max(1, budget_bytes // slot_bytes), _MOST_SLOTS)
    return int(max(0, min(wanted, most_bytes // slot_bytes - _OTHER_SLOTS)))


class OutputRing:
    def __init__(self, slots: int, shape: tuple[int, int], dtype: torch.dtype, device: str) -> None:
        self.slot_count, self._shape, self._dtype = slots, shape, dtype
        self._same_width = _SAME_WIDTH[dtype.itemsize]
        words = _padded(shape[0] * shape[1] * dtype.itemsize) // WORD_BYTES
        self._rows = take(slots * words, device).view(slots, words)
        self._reference, self._kept, self._candidate = (take(words, device) for _ in range(_OTHER_SLOTS))
        self._flags = torch.zeros(slots, words, dtype=torch.bool, device=device)
        self._wrong_count, self._first_wrong = take(2, device)
        # The device writes here when it gets that far, so the host can look without waiting.
        self._seen_count = torch.zeros((), dtype=torch.int64, pin_memory=not is_cpu(device))
        self._slots = [self._as_product(row) for row in self._rows]
        self.reference, self.kept = self._as_product(self._reference), self._as_product(self._kept)
        self.made = self.compared = self._made_before = 0

    def next_slot(self) -> torch.Tensor:
        """When the ring is full, its last slot is written again."""
        index = min(self.made - self._made_before, self.slot_count - 1)
        self.made += 1
        return self._slots[index]

    def compare(self) -> None:
        """Queues it for the products since the last call. The first wrong one of all is kept aside."""
        filled = min(self.made - self._made_before, self.slot_count)
        if not filled:
            return
        rows = self._rows[:filled]
        # On a CPU the answer is at hand, and numpy gives it soonest. To ask a GPU would be to wait for it.
        if not rows.is_cpu or (rows.numpy() != self._reference.numpy()).any():
            self._count_and_keep(rows)
        # Or a write that is lost would leave the last lap's right answer there. All ones are no number.
        rows.view(self._dtype)[:, : self._shape[0] * self._shape[1]].view(self._same_width).fill_(-1)
        self.compared, self._made_before = self.compared + filled, self.made

    def has_seen_wrong(self) -> bool:
        """Does not wait, so it may lag a comparison or two."""
        return bool(self._seen_count)

    def wrong_count(self) -> int:
        """Waits for the device."""
        return int(self._wrong_count)

    def evidence(self) -> str:
        """Of the first wrong product. Either side may hold the flip, and both are the device's."""
        return (
            f"product {int(self._first_wrong):,} differs from the first on the same inputs"
            f"{self._difference()}; {self.wrong_count():,} of {self.compared:,} compared products differ"
        )

    def _count_and_keep(self, rows: torch.Tensor) -> None:
        flags = self._flags[: len(rows)]
        for row, row_flags in zip(rows, flags, strict=True):  # one by one, as broadcasting is slower
            torch.ne(row, self._reference, out=row_flags)
        wrong = (flags.view(torch.int64).amax(1) != 0).long()
        first, found_before = wrong.argmax(), self._wrong_count > 0
        torch.index_select(rows, 0, first[None], out=self._candidate[None])
        torch.where(found_before, self._kept, self._candidate, out=self._kept)
        number = (first + (self._made_before + 1)).masked_fill(first == len(rows) - 1, self.made)
        self._first_wrong.copy_(torch.where(found_before, self._first_wrong, number))
        self._seen_count.copy_(self._wrong_count.add_(wrong.sum()), non_blocking=True)

    def _difference(self) -> str:
        integer, count, row, example = self._same_width, 0, 0, ""
        for expected, got in zip(row_blocks(self.reference), row_blocks(self.kept), strict=True):
            flipped = expected.view(integer) ^ got.view(integer)
            count += int(flipped.count_nonzero())
            if count and not example:
                at = divmod(int((flipped != 0).to(torch.uint8).argmax()), self._shape[1])
                bits = name_bits(int(flipped[at]) % 2 ** (8 * self._dtype.itemsize))
                example = f"[{row + at[0]}, {at[1]}] is {got[at].item()}, not {expected[at].item()} ({bits})"
            row += len(expected)
        if not count:
            return ", though not when read again"
        return f" in {count:,} of {self.kept.numel():,} elements: {example}"

    def _as_product(self, words: torch.Tensor) -> torch.Tensor:
        return words.view(self._dtype)[: self._shape[0] * self._shape[1]].view(self._shape)


def _padded(size_bytes: int) -> int:
    return size_bytes + -size_bytes % _ALIGNMENT_BYTES
