"""Patterns of 64-bit words that can be made again at any offset, and their comparison with memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from seatrial_workloads.allocation import WORD_BYTES, take

_ODD_MULTIPLIER = 0x5851F42D4C957F2D


@dataclass(frozen=True, slots=True)
class Pattern:
    name: str
    fill: Callable[[torch.Tensor, int], object]  # given the words, and the number of the first

    def inverse(self) -> "Pattern":
        def fill(words: torch.Tensor, first: int) -> None:
            self.fill(words, first)
            words.bitwise_not_()

        return Pattern(f"inverted {self.name}", fill)


def memory_patterns(pass_number: int) -> list[Pattern]:
    return [
        Pattern("solid", lambda words, _: words.zero_()),
        Pattern("checkerboard", lambda words, _: words.fill_(0x5555_5555_5555_5555)),
        Pattern("walking-ones", partial(_walk, pass_number)),
        Pattern("address", _count),
        Pattern("random", partial(_draw, pass_number)),
    ]


def scrambled(seed: int) -> Pattern:
    """Toggles every bit, and unlike a generator's numbers it is the same on a host and a card."""

    def fill(words: torch.Tensor, first: int) -> None:
        _count(words, first + (seed << 40)).mul_(_ODD_MULTIPLIER)

    return Pattern("scrambled", fill)


def _count(words: torch.Tensor, first: int) -> torch.Tensor:
    return torch.arange(first, first + len(words), out=words)


def _walk(shift: int, words: torch.Tensor, first: int) -> None:
    one = torch.ones((), dtype=torch.int64, device=words.device)
    torch.bitwise_left_shift(one, _count(words, first + shift).bitwise_and_(63), out=words)


def _draw(seed: int, words: torch.Tensor, first: int) -> None:
    # A CPU's generator heeds only 32 bits of its seed, hence a prime just under that.
    generator = torch.Generator(words.device).manual_seed((first + seed) % 4_294_967_291)
    words.random_(-(2**63), None, generator=generator)


class Comparer:
    """Holds the scratch space for blocks up to that long."""

    def __init__(self, block_words: int, device: str) -> None:
        self.block_words = block_words
        self._expected, self._difference = take(block_words, device), take(block_words, device)

    def mismatch(self, words: torch.Tensor, first: int, pattern: Pattern) -> str | None:
        """The evidence, if the block does not hold the pattern. It waits for the device."""
        difference = self._compare(words, first, pattern)
        if not difference.any():
            return None
        # On the host, since the device may have no memory left.
        difference = difference.cpu()
        wrong = difference != 0
        count, index = int(wrong.count_nonzero()), int(wrong.view(torch.uint8).argmax())
        expected, flipped = int(self._expected[index]) % 2**64, int(difference[index]) % 2**64
        stays = bool(self._compare(words, first, pattern)[index])
        return (
            f"{count:,} of a block's {len(words):,} words wrong in the {pattern.name} pattern; "
            f"the first, at byte offset {(first + index) * WORD_BYTES:#x}, read {expected ^ flipped:#018x} "
            f"for {expected:#018x} ({name_bits(flipped)}), and was {'still wrong' if stays else 'right'} "
            "when read again"
        )

    def buffer_mismatch(self, buffer: torch.Tensor, pattern: Pattern) -> str | None:
        """Likewise, for a whole buffer of any length."""
        for number, block in enumerate(torch.split(buffer, self.block_words)):
            if evidence := self.mismatch(block, number * self.block_words, pattern):
                return evidence
        return None

    def _compare(self, words: torch.Tensor, first: int, pattern: Pattern) -> torch.Tensor:
        expected = self._expected[: len(words)]
        pattern.fill(expected, first)
        return torch.bitwise_xor(words, expected, out=self._difference[: len(words)])


def name_bits(mask: int) -> str:
    bits = [str(bit) for bit in range(mask.bit_length()) if mask >> bit & 1]
    if len(bits) > 4:
        return f"{len(bits)} bits"
    return f"bit {bits[0]}" if len(bits) == 1 else f"bits {', '.join(bits)}"
