"""The value that over half of them have."""

from collections import Counter
from collections.abc import Collection, Hashable
from typing import TypeVar

V = TypeVar("V", bound=Hashable)


def majority(values: Collection[V], among_at_least: int = 1) -> V | None:
    if len(values) < among_at_least:
        return None
    ((value, number),) = Counter(values).most_common(1)
    return value if 2 * number > len(values) else None
