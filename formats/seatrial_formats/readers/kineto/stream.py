"""A trace's JSON, a batch of events at a time, so that the file is never in memory."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, field

from seatrial_analysis.errors import InputError

MAX_VALUE_CHARACTERS = 32 << 20
HEADER_KEYS = ("deviceProperties", "distributedInfo", "host_name", "seatrial")
FOREIGN = "this is not a PyTorch profiler trace"

_BATCH_CHARACTERS = 1 << 19
_SPACE = re.compile(r"\s*")
_BETWEEN_EVENTS = re.compile(r"\}\s*,\s*(?=\{)")
# Kineto does not always escape a backslash, and some releases write nothing for an empty text.
_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(?=.{5})', re.DOTALL)
_NO_VALUE = re.compile(r'": (?=\s*[,}])')
_LENIENT = json.JSONDecoder(strict=False)  # takes control characters, too

_Whole = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
_Microseconds = Annotated[float, Meta(ge=-1e20, le=1e20)]
_ABSENT = Raw(b"")


class Arguments(msgspec.Struct, gc=False):
    external_id: _Whole = field(name="External id", default=0)
    correlation: _Whole = 0
    device: _Whole | None = None
    copied_bytes: _Whole | None = field(name="bytes", default=None)
    # Left as text, since most repeat.
    dims: Raw = field(name="Input Dims", default=_ABSENT)
    types: Raw = field(name="Input type", default=_ABSENT)
    values: Raw = field(name="Concrete Inputs", default=_ABSENT)
    collective: str | None = field(name="Collective name", default=None)
    elements_in: _Whole | None = field(name="In msg nelems", default=None)
    elements_out: _Whole | None = field(name="Out msg nelems", default=None)
    dtype: str | None = None
    group: str | int | None = field(name="Process Group Name", default=None)
    group_size: _Whole | None = field(name="Group size", default=None)
    group_ranks: Raw = field(name="Process Group Ranks", default=_ABSENT)
    first_rank: _Whole | None = field(name="Global rank start", default=None)
    rank_stride: _Whole | None = field(name="Global rank stride", default=None)
    allocated_bytes: _Whole = field(name="Total Allocated", default=0)
    memory_type: _Whole = field(name="Device Type", default=0)
    memory_device: _Whole = field(name="Device Id", default=0)


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ts: _Microseconds = 0.0
    dur: _Microseconds = -1.0
    args: Arguments | None = None


_EVENTS = msgspec.json.Decoder(list[Event], strict=False)


class TraceStream:
    """`header` is whole once the batches have ended, since its keys may follow the events."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self.header: dict[str, Any] = {}
        self._chunks, self._name = chunks, name
        self._text, self._at, self._dropped, self._ended = "", 0, 0, False

    def batches(self) -> Iterator[list[Event]]:
        first = self._peek()
        if first == "[":
            yield from self._events()
        elif first == "{":
            yield from self._members()
        else:
            raise self._error(f"{FOREIGN} (it is not JSON)" if first else "the file is empty")
        if self._peek():
            raise self._error("more follows the end of the trace; give each rank's trace its own file")

    def _members(self) -> Iterator[list[Event]]:
        self._take("{")
        has_events, more = False, self._peek() != "}"
        while more:
            key = self._value()
            self._take(":")
            if key == "traceEvents" and self._peek() in ("[", ""):
                has_events = True
                yield from self._events()
            elif key in HEADER_KEYS:
                self.header[key] = self._value()
            else:
                self._value()
            more = self._take(",}") == ","
        if not has_events:
            raise self._error(f'{FOREIGN} (it has no list "traceEvents")')

    def _events(self) -> Iterator[list[Event]]:
        self._take("[")
        while self._peek() != "]":
            self._fill(_BATCH_CHARACTERS)
            yield self._batch_at_once() or self._batch_one_by_one()
        self._take("]")

    def _batch_at_once(self) -> list[Event]:
        """Guesses where an event ends. Only a right guess gives valid JSON."""
        ahead = min(len(self._text), self._at + _BATCH_CHARACTERS) - _BATCH_CHARACTERS // 16
        if cut := _BETWEEN_EVENTS.search(self._text, max(self._at, ahead)):
            try:
                events = _EVENTS.decode(f"[{self._text[self._at : cut.start()]}}}]")
            except (msgspec.DecodeError, RecursionError):
                return []
            self._at = cut.end()
            return events
        return []

    def _batch_one_by_one(self) -> list[Event]:
        """For the last batch, and one with a flaw."""
        values, until = [], self._dropped + self._at + _BATCH_CHARACTERS
        while self._peek() != "]" and self._dropped + self._at < until:
            values.append(self._value())
            if self._peek() != "]":
                self._take(",")
        try:
            return _EVENTS.decode(msgspec.json.encode(values))
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            cause = re.sub(r"\$\[\d+\]", "event", str(error))
            raise self._error(f"{FOREIGN}, or a damaged one ({cause})") from error

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _LENIENT.raw_decode(self._text, self._at)
                if end + 2 < len(self._text) or self._ended:  # else a number may go on
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                is_short = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 10
                if not is_short and not self._mend():
                    raise self._invalid(error.pos) from error
                if not is_short:
                    continue
                if self._ended:
                    raise self._cut_off() from error
            except (ValueError, RecursionError) as error:
                raise self._invalid(self._at) from error
            held = len(self._text) - self._at
            if held >= MAX_VALUE_CHARACTERS:
                limit = f"the limit of {MAX_VALUE_CHARACTERS:,} characters"
                raise self._error(f"one value in it is longer than {limit}; is this a profiler trace?")
            self._fill(min(2 * held + 1, MAX_VALUE_CHARACTERS))

    def _mend(self) -> bool:
        rest = self._text[self._at :]
        mended = _NO_VALUE.sub('": null', _BACKSLASH.sub(lambda found: found[1] or "\\\\", rest))
        self._text = self._text[: self._at] + mended
        return mended != rest

    def _fill(self, characters: int) -> None:
        held = len(self._text) - self._at
        if held >= characters or self._ended:
            return
        parts = [self._text[self._at :]]
        while held < characters:
            chunk = next(self._chunks, None)
            if chunk is None:
                self._ended = True
                break
            parts.append(chunk)
            held += len(chunk)
        self._text, self._at, self._dropped = "".join(parts), 0, self._dropped + self._at

    def _peek(self) -> str:
        """The next character but for spaces; empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._fill(1)

    def _take(self, expected: str) -> str:
        if not (found := self._peek()):
            raise self._cut_off()
        if found not in expected:
            raise self._invalid(self._at)
        self._at += 1
        return found

    def _cut_off(self) -> InputError:
        return self._error(
            "the trace is cut off before its end; let the job finish writing, and copy it again"
        )

    def _invalid(self, at: int) -> InputError:
        return self._error(
            f"{FOREIGN}, or a damaged one (invalid JSON near character {self._dropped + at:,})"
        )

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._name}: {cause}")
