"""Paces what a check reads less often than it looks."""


class Every:
    """Is due when first asked, so a single check reads everything."""

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._next_s = float("-inf")

    def due(self, now_s: float) -> bool:
        if now_s < self._next_s:
            return False
        self._next_s = now_s + self._period_s
        return True
