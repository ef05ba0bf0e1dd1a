"""A card's NVLinks: which are up, and their errors. Each generation has its own fields for these."""

from seatrial_agent.probes.nvml import layouts
from seatrial_agent.probes.nvml.prepared import Call, Fields, Line, held_counts


class LinkReader:
    def __init__(self, line: Line, major: int, count: int | None) -> None:
        self._count = count
        # A link that has failed may be left out of the count, so the last ones can lie beyond it.
        links = range(max(count or 0, layouts.MOST_LINKS))
        # One that is still training may decline to answer, so those that are counted are always asked.
        counted = count or 0
        # Only the field tells a sleeping link from a dead one. It came with Hopper.
        states = [(layouts.NVLINK_STATE, link) for link in links] if major >= layouts.HOPPER else []
        self._states = Fields(line, states, insist=counted)
        self._state_calls = [Call(line, "NvLinkState", link, insist=link < counted) for link in links]

        if major >= layouts.HOPPER:
            self._kinds = layouts.NVLINK5_ERRORS if major >= layouts.BLACKWELL else layouts.NVLINK4_ERRORS
            self._scopes = links
        else:
            self._kinds, self._scopes = layouts.NVLINK_ERROR_TOTALS, range(1)
        errors = [(field, link) for field in self._kinds.values() for link in self._scopes]
        self._errors = Fields(line, errors)
        self._up: list[int] = []
        self._error_counts: dict[str, list[int]] = {}
        self._last_errors: list[int | None] = []
        self._state_failure: str | None = None

    @property
    def failure(self) -> str | None:
        if self._state_failure or not self._up:
            return self._state_failure
        # What a link that is down says of its counters does not matter.
        width = len(self._scopes)
        return self._errors.failure_of([p for p in self._errors.codes if width == 1 or p % width in self._up])

    def read_up(self) -> list[int] | None:
        states = self._states.read()
        self._state_failure = self._states.failure_of(range(len(states)))
        if not self._state_failure and states.count(None) == len(states):
            states = [call.read() for call in self._state_calls]
            self._state_failure = next((call.failure for call in self._state_calls if call.failure), None)
        if self._state_failure or (states.count(None) == len(states) and self._count != 0):
            return None
        self._up = [link for link, state in enumerate(states) if state]  # 1 is active, 2 asleep
        return self._up

    def read_errors(self) -> dict[str, list[int]] | None:
        if not self._up:
            return None
        values = self._errors.read()
        if values is not self._last_errors:
            self._last_errors, width = values, len(self._scopes)
            for number, kind in enumerate(self._kinds):
                counts = values[number * width : (number + 1) * width]
                if counts.count(None) < width:
                    self._error_counts[kind] = held_counts(counts, self._error_counts.get(kind, [0] * width))
        return self._error_counts if values.count(None) < len(values) else None
