"""A table of what each rank did and when, and what the names of its operations mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Seconds = NDArray[np.float64]
Mask = NDArray[np.bool_]

UNKNOWN = -1


@dataclass(frozen=True, slots=True, eq=False)
class Operations:
    """An entry of each array for each operation, in any order."""

    source: str
    types: Sequence[str]
    type_of: Ints  # an index of `types`
    rank: Ints
    step: Ints
    start_s: Seconds  # on one clock for all the ranks of a step
    duration_s: Seconds
    # These three are UNKNOWN where the table does not say.
    stage: Ints
    replica: Ints  # the data-parallel rank
    chunk: Ints  # which of the rank's interleaved parts of the model
    remarks: Sequence[str] = ()

    def take(self, rows: Ints | Mask) -> Self:
        return replace(
            self,
            type_of=self.type_of[rows],
            rank=self.rank[rows],
            step=self.step[rows],
            start_s=self.start_s[rows],
            duration_s=self.duration_s[rows],
            stage=self.stage[rows],
            replica=self.replica[rows],
            chunk=self.chunk[rows],
        )


class Work(IntEnum):
    PASS = 0  # compute on a micro-batch
    UPDATE = 1  # compute once a step
    SEND = 2
    RECEIVE = 3
    COLLECTIVE = 4
    PAUSE = 5  # garbage collection
    OTHER = 6


DATA_PARALLEL, TENSOR_PARALLEL, EMBEDDING = "data-parallel", "tensor-parallel", "embedding"
PIPELINE, ALL_RANKS = "pipeline", "all ranks"


@dataclass(frozen=True, slots=True)
class Meaning:
    work: Work
    direction: int = 0  # 1 forward, -1 backward
    kind: str = ""  # as in `Collectives`
    group: str = ""


_KINDS = {
    "reduce ?scatter": "reduce-scatter",
    "all ?gather": "all-gather",
    "all ?reduce|clip main grad|grads? sync": "all-reduce",  # clipping sums the gradients' norm
    "all ?(to|2) ?all": "all-to-all",
    "broadcast": "broadcast",
    "barrier": "barrier",
    r"\breduce\b": "reduce",
}
_GROUPS = {
    "embedding": EMBEDDING,
    r"layer ?norm|\btp\b|tensor": TENSOR_PARALLEL,
    "clip|barrier": ALL_RANKS,
}


def meaning_of(name: str) -> Meaning:
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))

    def says(pattern: str) -> bool:
        return re.search(pattern, words) is not None

    direction = int(says(r"forward|\bfwd?\b")) - int(says(r"backward|\bbwd?\b"))
    sends, receives = says(r"\bi?send\b"), says(r"\b(i?recv|receive)\b")
    if sends or receives:
        # One row for both halves has no single peer.
        work = Work.SEND if sends else Work.RECEIVE
        return Meaning(work, 0 if sends and receives else direction, "send-recv", PIPELINE)
    for pattern, kind in _KINDS.items():
        if says(pattern):
            group = next((group for sign, group in _GROUPS.items() if says(sign)), DATA_PARALLEL)
            return Meaning(Work.COLLECTIVE, 0, kind, group)
    if says(r"\bgc\b|garbage"):
        return Meaning(Work.PAUSE)
    if says(r"\b(wait|idle|sync|comm)"):
        return Meaning(Work.OTHER)
    if says(r"optim|\bupdate\b"):
        return Meaning(Work.UPDATE)
    return (
        Meaning(Work.PASS, direction)
        if says(r"compute|forward|backward|\b[fb]wd?\b")
        else Meaning(Work.OTHER)
    )


def labels(*keys: Ints | Mask) -> Ints:
    """Numbers from 0, equal where all the keys are, in the keys' order."""
    order = np.lexsort(keys[::-1])
    is_new = np.zeros(len(order), dtype=bool)
    for key in keys:
        is_new[1:] |= key[order[1:]] != key[order[:-1]]
    result = np.empty(len(order), dtype=np.int64)
    result[order] = np.cumsum(is_new)
    return result


def ordinals(label: Ints) -> Ints:
    """How many of the same label come before each."""
    order = np.argsort(label, kind="stable")
    result = np.empty(len(label), dtype=np.int64)
    result[order] = np.arange(len(label)) - np.searchsorted(label[order], label[order])
    return result


def totals(label: Ints, values: Seconds | Mask) -> Seconds:
    return np.bincount(label, weights=values).astype(np.float64)


def largest(label: Ints, values: Seconds) -> Seconds:
    result = np.full(label.max(initial=-1) + 1, -np.inf)
    np.maximum.at(result, label, values)
    return result


def smallest(label: Ints, values: Seconds) -> Seconds:
    return -largest(label, -values)


def medians(label: Ints, values: Seconds) -> Seconds:
    """The labels have no gaps."""
    ordered, sizes = values[np.lexsort((values, label))], np.bincount(label)
    first = np.cumsum(sizes) - sizes
    return np.asarray((ordered[first + (sizes - 1) // 2] + ordered[first + sizes // 2]) / 2)
