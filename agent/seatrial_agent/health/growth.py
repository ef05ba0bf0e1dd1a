"""How much a counter has risen of late. Its total says nothing: it may be years old, or stuck at its top."""

from typing import Any

_STEPS_PER_WINDOW = 20


def recent_rise(memory: dict[str, Any], key: str, value: int | None, now_s: float, window_s: float) -> int:
    """Call it at each look. The first reading, and a counter that starts again, add nothing."""
    known = memory.get(key)
    if known is None:
        if value is not None:
            memory[key] = {"value": value, "read_s": now_s, "rises": []}
        return 0
    rises = known["rises"]
    if value is not None:
        # After a long gap, nobody knows when it rose.
        if value > known["value"] and now_s - known["read_s"] <= window_s:
            if not rises or now_s - rises[-1][0] > window_s / _STEPS_PER_WINDOW:
                rises.append([now_s, 0])
            rises[-1][1] += value - known["value"]
        known["value"], known["read_s"] = value, now_s
    while rises and now_s - rises[0][0] > window_s:
        del rises[0]
    return sum(amount for _, amount in rises) if rises else 0


def leading_digit(count: int) -> int:
    """1,234 as 1,000: a finding should not change with each error."""
    scale: int = 10 ** (len(str(count)) - 1)
    return count // scale * scale
