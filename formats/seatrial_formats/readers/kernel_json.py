"""The JSON of `journalctl` and `dmesg`, however it is laid out over lines."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from seatrial_analysis.xid.kernel_lines import KernelLine, is_kernel_priority, without_colour
from seatrial_analysis.xid.records import DRIVER_PREFIX

# Brackets alone or before a key; or one byte of a message that is not plain text.
_JSON_LINE = re.compile(r'[\s\[\]{},]*+(?:$|"[\w@.-]+"\s*:|\d{1,3},?$)')
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}]')
_MESSAGE_FIELD = re.compile(r'[\s{]*"(?:MESSAGE|msg)"\s*:\s*("(?:[^"\\]++|\\.)*+")[\s,}]*')
_MOST_ENTRY_LINES = 10_000


@dataclass(frozen=True, slots=True)
class Entry:
    line: KernelLine
    boot: object = None  # the journal's id of it


def with_entries(lines: Iterable[str]) -> Iterator[tuple[int, str | Entry]]:
    """The numbered lines, with an entry for each JSON object. One that is damaged stays text."""
    held: list[tuple[int, str]] = []  # the innermost object that is open

    def given_up() -> Iterator[tuple[int, str]]:
        yield from ((number, _lone_message(text)) for number, text in held)
        held.clear()

    for number, text in enumerate(lines, 1):
        if not _JSON_LINE.match(text) or len(held) > _MOST_ENTRY_LINES:
            yield from given_up()
            yield number, text
            continue
        if not held and "{" not in text:
            # What is left of an entry whose start was cut off, or filtered out, may hold a message.
            if '"' in text:
                yield number, _lone_message(text)
            continue
        # Nearly always, the journal's entry is one line.
        if not held and text.startswith("{") and (entry := _entry(text)):
            yield number, entry
            continue
        start, is_open = 0, bool(held)
        for token in _STRING_OR_BRACE.finditer(text):
            if token[0] == "{":
                if is_open:
                    held.append((number, text[start : token.start()]))
                yield from given_up()
                start, is_open = token.start(), True
            elif token[0] == "}" and is_open:
                held.append((number, text[start : token.end()]))
                if entry := _entry("".join(part for _, part in held)):
                    yield held[0][0], entry
                    held.clear()
                yield from given_up()
                is_open = False
        if is_open:
            held.append((number, text[start:]))
    yield from given_up()


def _lone_message(text: str) -> str:
    """The driver's message, from a field without its entry, as `grep` leaves it. Any other text stays."""
    field = _MESSAGE_FIELD.fullmatch(text)
    entry = _entry(f'{{"MESSAGE": {field[1]}}}') if field else None
    return entry.line.text if entry and DRIVER_PREFIX.match(entry.line.text) else text


def _entry(text: str) -> Entry | None:
    try:
        fields = json.loads(text)
        return _of_dmesg(fields) if {"msg", "pri"} <= fields.keys() else _of_journal(fields)
    except (AttributeError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None


def _of_dmesg(fields: dict[str, Any]) -> Entry:
    # With --decode, the facility and the priority are names.
    priority, uptime_s = fields["pri"], fields.get("time")
    from_kernel = (
        is_kernel_priority(priority) if isinstance(priority, int) else fields.get("fac") in ("kern", None)
    )
    uptime_s = float(uptime_s) if isinstance(uptime_s, int | float) and math.isfinite(uptime_s) else None
    return Entry(KernelLine(_message(fields["msg"]), from_kernel, uptime_s=uptime_s))


def _of_journal(fields: dict[str, Any]) -> Entry:
    at_us, host = fields.get("__REALTIME_TIMESTAMP"), fields.get("_HOSTNAME")
    stamp = f"{int(at_us) / 1e6:.6f}" if at_us else None
    from_kernel = fields.get("_TRANSPORT", "kernel") == "kernel"
    from_kernel &= is_kernel_priority(8 * int(fields.get("SYSLOG_FACILITY", 0)))
    line = KernelLine(_message(fields["MESSAGE"]), from_kernel, str(host) if host else None, stamp)
    return Entry(line, fields.get("_BOOT_ID"))


def _message(value: Any) -> str:
    """A list of bytes is the journal's form for what is not plain text."""
    text = bytes(value).decode(errors="replace") if isinstance(value, list) else str(value)
    return without_colour(text).rstrip()
