"""Calls that are made every second. Their arguments and buffers are built once, and they go straight to C."""

import struct
from collections.abc import Callable, Sequence
from ctypes import byref, c_uint, c_ulonglong
from typing import Any

import pynvml

from seatrial_agent.probes.nvml.gateway import Gateway, Refusal, explain, refusal_of

_TOO_SMALL, _NO_FUNCTION = 7, 13
_PASSING = (6, 21)  # "not found" and "no data" may hold for this moment only
_FIELD_BYTES = 40
_FIELD_REQUEST = struct.Struct("=II")  # its number and its scope
_FIELD_ANSWER = "24xIIQ"  # the value's type, NVML's code and the value's bits
_VALUE_TYPES = tuple(struct.Struct("<" + code) for code in "dIQQqiH")
_PROCESS_ROOM = 64


class Line:
    """The way to one card. What the card has declined is not asked again until `epoch` changes."""

    def __init__(self, handle: object) -> None:
        self.handle = handle
        self.epoch = 0
        self.gateway = Gateway()  # of the reading under way


class _Prepared:
    def __init__(self, line: Line, name: str) -> None:
        self._line = line
        self._name = name
        self._function: Callable[..., int] = getattr(pynvml.nvmlLib, name, lambda *_: _NO_FUNCTION)
        self._declined_in: int | None = None
        self.failure: str | None = None  # why it gave nothing, unless that is for want of support

    def _declined(self, code: int) -> bool:
        """Takes note of an error. True if asking again would be of no use."""
        refusal = self._line.gateway.refused(self._name, code)
        self.failure = None if refusal is Refusal.UNSUPPORTED else explain(self._name, code)
        return _lasts(code)


class Call(_Prepared):
    """A function of the handle, some numbers, and places for its answer. `otherwise` is its older form."""

    def __init__(
        self,
        line: Line,
        name: str,
        *numbers: int,
        into: Sequence[Any] = (),
        answer: Callable[..., Any] | None = None,
        otherwise: "Call | None" = None,
        insist: bool = False,
    ) -> None:
        super().__init__(line, f"nvmlDeviceGet{name}")
        self._places = into or (c_uint(),)
        self._arguments = (line.handle, *numbers, *map(byref, self._places))
        self._answer = answer
        self._otherwise = otherwise
        self._insist = insist

    def read(self) -> Any:
        if self._declined_in != self._line.epoch:
            code = self._function(*self._arguments)
            if not code:
                self.failure = None
                return self._answer(*self._places) if self._answer else self._places[0].value
            if self._declined(code) and not self._insist:
                self._declined_in = self._line.epoch
            if self.failure:
                return None
        if self._otherwise is None:
            return None
        value = self._otherwise.read()
        self.failure = self._otherwise.failure
        return value


class ProcessCount(_Prepared):
    def __init__(self, line: Line) -> None:
        name = "nvmlDeviceGetComputeRunningProcesses"
        super().__init__(line, f"{name}_v3" if hasattr(pynvml.nvmlLib, f"{name}_v3") else f"{name}_v2")
        self._count = c_uint()
        # An entry has three words, and four in some drivers.
        self._arguments = (line.handle, byref(self._count), (c_ulonglong * (4 * _PROCESS_ROOM))())

    def read(self) -> int | None:
        if self._declined_in == self._line.epoch:
            return None
        self._count.value = _PROCESS_ROOM
        code = self._function(*self._arguments)
        if not code or code == _TOO_SMALL:  # it gives the count either way
            return self._count.value
        if self._declined(code):
            self._declined_in = self._line.epoch
        return None


class Fields(_Prepared):
    """Field values, each a number and a scope, in one call. The first `insist` are always asked for."""

    def __init__(self, line: Line, fields: Sequence[tuple[int, int]], *, insist: int = 0) -> None:
        super().__init__(line, "nvmlDeviceGetFieldValues")
        self._fields = fields
        self._insist = insist
        self._buffer = (c_ulonglong * (len(fields) * _FIELD_BYTES // 8))()
        self._epoch: int | None = None
        self._answers: tuple[int, ...] = ()
        self._values: list[Any] = []
        self.codes: dict[int, int] = {}  # by position, of those that failed or are forbidden

    def read(self) -> list[Any]:
        """A value or None for each. The list is ours: do not change it."""
        if self._epoch != self._line.epoch:
            self._epoch, self.codes = self._line.epoch, {}
            self._ask_for(range(len(self._fields)))
        if not self._asked:
            return self._values
        if code := self._function(self._line.handle, len(self._asked), self._buffer):
            self._answers, self._values = (), [None] * len(self._fields)
            self.codes = {}
            if self._declined(code) and not self._insist:
                self._ask_for(())
        elif (answers := self._unpack(self._buffer)) != self._answers:  # most are counters that stand still
            self._answers, self.failure = answers, None
            self._decode(answers)
        return self._values

    def failure_of(self, positions: Sequence[int]) -> str | None:
        for position, code in self.codes.items():
            if position in positions:
                return explain(f"field {self._fields[position][0]}", code)
        return self.failure

    def _ask_for(self, positions: Sequence[int]) -> None:
        self._asked = positions
        for slot, position in enumerate(positions):
            _FIELD_REQUEST.pack_into(self._buffer, slot * _FIELD_BYTES, *self._fields[position])
        self._unpack = struct.Struct("=" + _FIELD_ANSWER * len(positions)).unpack_from
        self._answers = ()

    def _decode(self, answers: tuple[int, ...]) -> None:
        values: list[Any] = [None] * len(self._fields)
        declined = set()
        each = iter(answers)
        for position, value_type, code, bits in zip(self._asked, each, each, each, strict=True):
            if self.codes:
                self.codes.pop(position, None)
            if code:  # a field's failure does not fail the call
                if refusal_of(code) is not Refusal.UNSUPPORTED:
                    self.codes[position] = code
                if position >= self._insist and _lasts(code):
                    declined.add(position)
            elif value_type < len(_VALUE_TYPES):
                (values[position],) = _VALUE_TYPES[value_type].unpack_from(bits.to_bytes(8, "little"))
        self._values = values
        if declined:
            self._ask_for([position for position in self._asked if position not in declined])


def _lasts(code: int) -> bool:
    return refusal_of(code) in (Refusal.UNSUPPORTED, Refusal.DENIED) and code not in _PASSING


def held_counts(counts: list[Any], before: list[int]) -> list[int]:
    """A link that is silent keeps its last count, so that a sum over links does not jump when it returns."""
    if None not in counts:
        return counts
    return [old if new is None else new for new, old in zip(counts, before, strict=True)]
