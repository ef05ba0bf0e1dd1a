"""The `memory` workload on its device."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import torch

from seatrial_analysis.findings import Kind
from seatrial_analysis.readings import FREE_BYTES, PATTERN_PASSES, TESTED_BYTES
from seatrial_workloads.allocation import WORD_BYTES, free_bytes, release, take
from seatrial_workloads.capabilities import MIB
from seatrial_workloads.failures import WrongResult
from seatrial_workloads.patterns import Comparer, Pattern, memory_patterns, scrambled
from seatrial_workloads.workload import Bench, Job, Settings

_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 2 * MIB, 256 * MIB
# The comparer's two blocks go untested, so they are kept to a small share.
_FEWEST_BLOCKS = 128
# CUDA loads each kernel into the card's memory when it is first used.
_KERNEL_ROOM_BYTES = 256 * MIB


class MemoryJob(Job):
    def __init__(self, settings: Settings, device: str) -> None:
        self._settings, self._device = settings, device
        self._buffers = take(2 * settings["buffer_mib"] * MIB // WORD_BYTES, device)
        self._source, self._target = self._buffers.chunk(2)
        self._content = scrambled(1)
        self._content.fill(self._source, 0)
        self._figures: dict[str, float] = {}

    def step(self) -> None:
        self._target.copy_(self._source)

    def survey(self, bench: Bench) -> None:
        self._test_patterns(bench)
        release(self._device)
        self._content.fill(self._source, 0)  # for the load that is held from here on

    def figures(self) -> dict[str, float]:
        return self._figures

    def _test_patterns(self, bench: Bench) -> None:
        if budget_mib := self._settings.get("budget_mib"):
            free = room = budget_mib * MIB
        else:
            free = free_bytes(self._device) + self._buffers.nbytes
            room = free - _KERNEL_ROOM_BYTES
        block_bytes = min(max(free // _FEWEST_BLOCKS, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
        block_bytes -= block_bytes % _LEAST_BLOCK_BYTES  # torch would round it up
        comparer = Comparer(block_bytes // WORD_BYTES, self._device)
        if evidence := comparer.buffer_mismatch(self._target, self._content):
            raise WrongResult(Kind.MEMORY, f"after the timed copies: {evidence}")

        room -= 0 if budget_mib else 2 * block_bytes
        wanted_words = max(1, min(room, int(free * self._settings["share"])) // WORD_BYTES)
        blocks = list(torch.split(self._buffers[:wanted_words], comparer.block_words))
        for block in self._take_blocks(wanted_words - sum(map(len, blocks)), comparer.block_words):
            blocks.append(block)
            bench.seconds_of(lambda: None)  # a sign of life
        for number in range(self._settings["passes"]):
            for pattern in memory_patterns(number):
                _march(blocks, pattern, comparer, bench)
        self._figures = {
            FREE_BYTES: float(free),
            TESTED_BYTES: float(sum(block.nbytes for block in blocks)),
            PATTERN_PASSES: float(self._settings["passes"]),
        }

    def _take_blocks(self, words: int, block_words: int) -> Iterator[torch.Tensor]:
        """As much of that as can be had, in ever smaller blocks."""
        while words > 0 and block_words * WORD_BYTES >= _LEAST_BLOCK_BYTES:
            try:
                block = take(min(words, block_words), self._device)
            except MemoryError:
                block_words //= 2
            else:
                words -= len(block)
                yield block


def _march(blocks: list[torch.Tensor], pattern: Pattern, comparer: Comparer, bench: Bench) -> None:
    """Moving inversions, a block at a time: write all, read and invert upwards, and read downwards.

    As all is written before any is read, no cache answers, and a write that strays is seen.
    """

    def read(block: torch.Tensor, first: int, expected: Pattern) -> None:
        if evidence := comparer.mismatch(block, first, expected):
            raise WrongResult(Kind.MEMORY, evidence)

    placed = list(zip(blocks, accumulate(map(len, blocks), initial=0), strict=False))
    for block, first in placed:
        bench.seconds_of(partial(pattern.fill, block, first))
    for block, first in placed:
        read(block, first, pattern)
        bench.seconds_of(block.bitwise_not_)
    for block, first in reversed(placed):
        bench.seconds_of(partial(read, block, first, pattern.inverse()))
