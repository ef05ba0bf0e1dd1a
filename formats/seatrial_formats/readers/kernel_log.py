"""Saved kernel logs: the output of dmesg and journalctl, syslog files, and copies of /dev/kmsg."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.wording import count
from seatrial_analysis.xid.kernel_lines import BOOT_BANNER, KernelLine, parse_line, unix_seconds
from seatrial_analysis.xid.records import DRIVER_PREFIX
from seatrial_analysis.xid.saved import SavedLog, SavedMessage
from seatrial_formats.readers.kernel_json import Entry, with_entries
from seatrial_formats.readers.text import display_name, read_lines

LIMIT_BYTES = 16 << 30

_AN_ERROR = re.compile(r"Xid \(|fallen off the bus")
# What pdsh, clush and `grep -H` put before a line.
_LABEL = re.compile(
    r"((?!NVRM|kernel:|dmesg:|nvidia-nvswitch)[\w./-]*[A-Za-z.][\w./-]*)(?::\d+(?=:))?:[ \t]?"
)
_FAILURE = re.compile(
    r"dmesg: |sudo: |ssh: |-- No entries --|No journal files|Hint: You are currently not seeing"
)
_JOURNAL_BOOT = re.compile(r"-- (?:Boot \w+|Reboot) --")
# With no prefix, as from `dmesg -t`, a kernel's log is known by its words.
_KERNEL_WORDS = re.compile(
    r"Linux version \d|(?:kernel|ACPI|EXT4-fs|IPv6|audit):? |\w+ [0-9a-f]{4}:\w\w:\w\w\.\d: "
)


@dataclass(slots=True)
class _Host:
    """What one file holds of one node."""

    messages: list[SavedMessage] = field(default_factory=list)
    lines: int = 0  # the kernel's
    quoted: int = 0  # errors in the lines of programs
    failure: str = ""
    dated: bool = True
    times_s: list[float] = field(default_factory=list)  # of the messages
    last: KernelLine | None = None
    boot: object = None


@dataclass(frozen=True, slots=True)
class KernelLogs:
    logs: list[SavedLog]
    lines: int  # the kernel's
    remarks: Remarks


def read_kernel_logs(paths: Sequence[str]) -> KernelLogs:
    """Lines that name one host are one log, whatever their files. A file with no host is one node's."""
    parts: dict[tuple[str, bool], list[_Host]] = {}
    remarks = Remarks()
    for path in paths:
        name = display_name(path)
        hosts = _read_file(path)
        for host_name, host in hosts.items():
            subject = host_name or name
            if host.lines:
                parts.setdefault((subject, bool(host_name) or len(paths) > 1), []).append(host)
            elif host.failure and (host_name or any(each.lines for each in hosts.values())):
                remarks.findings.append(_no_log(subject, host.failure))
            if host.quoted:
                text = (
                    f"{count(host.quoted, 'line')} with an Xid left out: a program wrote it, not the kernel"
                )
                remarks.notes.append(Note(subject, text))
        if not any(host.lines or (host_name and host.failure) for host_name, host in hosts.items()):
            remarks.findings.append(_no_log(name, hosts[None].failure if None in hosts else ""))
    logs = [SavedLog(name, is_named, _merged(hosts)) for (name, is_named), hosts in parts.items()]
    return KernelLogs(logs, sum(host.lines for hosts in parts.values() for host in hosts), remarks)


def _no_log(subject: str, failure: str) -> Finding:
    evidence = (*filter(None, [failure]), "save it as root and unfiltered, with `dmesg` or `journalctl -k`")
    reason = "holds no line of a kernel log"
    return Finding(
        subject,
        State.UNTESTED,
        Kind.NO_DATA,
        reason,
        Action.RETEST,
        measured=0,
        expected=1,
        unit="lines",
        evidence=evidence,
    )


def _read_file(path: str) -> dict[str | None, _Host]:
    name, now_s = display_name(path), time.time()
    hosts: dict[str | None, _Host] = {}
    current: str | None = None  # the host of the line before
    # A log that was pasted from a web page has no-break spaces.
    lines = (raw.replace("\xa0", " ") for raw in read_lines(path, limit_bytes=LIMIT_BYTES, is_log=True))
    for number, found in with_entries(lines):
        line: KernelLine | None
        if isinstance(found, Entry):
            text, label, line, boot = "", None, found.line, found.boot
        elif text := found.rstrip():
            (label, line), boot = _parse(text), None
        else:
            continue
        if line is None and label and (text[len(label) + 1 :].lstrip() or label in hosts):
            text, current = text[len(label) + 1 :].removeprefix(" "), label
        elif line:
            current = line.host or label
        if current not in hosts:
            hosts[current] = _Host()
        host = hosts[current]
        if line is None:
            line = _without_prefix(text, host)
        elif line.repeats_last and host.last:
            line = replace(host.last, stamp=line.stamp, uptime_s=None, times=line.times)
        if line is None:
            continue
        host.last = line
        if not line.from_kernel:
            host.quoted += bool(_AN_ERROR.search(line.text) and DRIVER_PREFIX.search(line.text))
            continue
        host.lines += 1
        if boot != host.boot and boot is not None:
            if host.boot is not None:
                _keep(host, replace(line, times=1), BOOT_BANNER, name, number, now_s)
            host.boot = boot
        if line.text.startswith(BOOT_BANNER):
            _keep(host, line, BOOT_BANNER, name, number, now_s)
        elif driver := DRIVER_PREFIX.search(line.text):
            _keep(host, line, line.text[driver.start() :], name, number, now_s)
    for host in hosts.values():
        times_s = host.times_s
        # As from `journalctl --reverse`.
        if host.dated and times_s[:1] > times_s[-1:] and all(a >= b for a, b in pairwise(times_s)):
            host.messages.reverse()
    return hosts


def _parse(text: str) -> tuple[str | None, KernelLine | None]:
    """The label before the line, and the line."""
    if line := parse_line(text):
        return None, line
    if label := _LABEL.match(text):
        rest = text[label.end() :]
        line = parse_line(rest)
        if line or _FAILURE.match(rest) or DRIVER_PREFIX.match(rest.lstrip()):
            return label[1], line
    # Mail and tickets indent what they quote. The rest of a message has no prefix to find.
    return None, parse_line(text.lstrip(" \t>\"'"))


def _without_prefix(text: str, host: _Host) -> KernelLine | None:
    """The rest of a message, a line of `dmesg -t`, a remark of the tool, or a prefix that we do not know."""
    if _JOURNAL_BOOT.match(text):
        return KernelLine(BOOT_BANNER) if host.lines else None
    if _FAILURE.match(text):
        host.failure = host.failure or text[:200]
        return None
    if host.last and text[0].isspace():
        return replace(host.last, text=text.lstrip(), times=1)
    # A shell's history, or a pasted command, names the driver too.
    is_command = "grep" in text and "):" not in text
    is_kernels = _KERNEL_WORDS.match(text) or (DRIVER_PREFIX.search(text) and not is_command)
    return KernelLine(text) if is_kernels else None


def _keep(host: _Host, line: KernelLine, text: str, path: str, number: int, now_s: float) -> None:
    at_s = unix_seconds(line.stamp, now_s=now_s) if line.stamp else None
    if at_s is None:
        before_s = host.messages[-1].at_s if host.messages else 0.0
        host.dated &= text == BOOT_BANNER and line.uptime_s is None
        at_s = before_s if line.uptime_s is None else line.uptime_s
    else:
        host.times_s.append(at_s)
    written = line.stamp or (None if line.uptime_s is None else f"{line.uptime_s:.6f}")
    host.messages.append(SavedMessage(text, path, number, written, at_s, line.times))


def _merged(parts: list[_Host]) -> list[SavedMessage]:
    """Rotated files come in any order, and syslog and kern.log hold the same lines."""
    if len(parts) == 1:
        return parts[0].messages
    merged: list[SavedMessage] = []
    for part in parts:
        seen = {(message.time, message.text) for message in merged if message.time}
        merged += [message for message in part.messages if (message.time, message.text) not in seen]
    return sorted(merged, key=lambda message: message.at_s) if all(part.dated for part in parts) else merged
