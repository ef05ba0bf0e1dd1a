"""Takes apart a line of a kernel log, as /dev/kmsg, dmesg, journalctl or a syslog daemon writes it."""

import calendar
import re
from dataclasses import dataclass

BOOT_BANNER = "Linux version "

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_S = 86400

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_DMESG_ISO = r"\d{4}-\d\d-\d\dT[\d:]{8},\d{6}[+-]\d\d:?\d\d"
_UPTIME = r"\d{1,10}\.\d+"
_LEVELS = "emerg|alert|crit|err|warn|warning|notice|info|debug"

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_KMSG = re.compile(r"(\d{1,4}),\d+,(\d{1,19}),[^;]*;")
_KMSG_ESCAPES = re.compile(rb"\\x([0-9a-f]{2})")
_PRIORITY = re.compile(rf"<(\d{{1,4}})>(?:1 )?|([a-z]+\d?) *: *(?:{_LEVELS}) *: ")
_SYSLOG = re.compile(
    rf"(?:(?P<stamp>\w{{3}} {_ISO} [\w+-]+|{_ISO}|[^\W\d]{{3,5}}\.? +\d\d? {_CLOCK}|\d{{10}}\.\d+)"
    rf"|\[ *(?P<uptime>{_UPTIME})(?: <[ \d.]+>)?\])"
    rf"\s+(?:(?P<host>[\w.-]+)\s+)??(?:[a-z]+\d?\.(?:{_LEVELS}) )?"
    r"(?:(?P<tag>[\w./@()-]+)(?P<pid>\[\d+\])?:(?:\s|$)|(?P<app>[\w./@-]+) (?:-|\d+) \S+ (?:-|\[.*?\]) "
    r"|(?=last message repeated))"
)
_DMESG = re.compile(
    rf"(?:\[ *(?P<uptime>{_UPTIME})(?: *<[ \d.]+>)?\]"
    rf"|\[(?P<stamp>\D[^\]]{{0,24}} {_CLOCK} \d{{4}}|[^\]\s]{{2,8}} ?\d\d \d\d:\d\d|{_ISO}(?=\]: ))"
    r"(?: <[ \d.]+>)?\]"
    r"|\[ *(?:[+-]\d+\.\d+|<[ \d.]+>)\]"
    rf"|(?P<iso>{_DMESG_ISO}|{_ISO}(?= (?:NVRM:|nvidia-nvswitch))))(?: ?\[ *[TC]\d+\])?(?::?\s|$)"
)
_REPEATED = re.compile(r" ?message repeated (\d{1,9}) times: \[ ?(.*?)\]?$", re.DOTALL)
_LAST_REPEATED = re.compile(r"last message repeated (\d{1,9}) times?")

_ISO_FIELDS = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d(?:[.,]\d+)?)(?: ?(Z|UTC|[+-][\d:]+))?"
)
_NAMED_FIELDS = re.compile(r"([A-Za-z]{3}) +(\d\d?) (\d\d):(\d\d):(\d\d(?:[.,]\d+)?)(?: (\d{4}))?")
_UNIX = re.compile(r"\d{10}\.\d+")


@dataclass(slots=True)
class KernelLine:
    text: str  # of a message, which may have several lines
    from_kernel: bool = True  # unless the line shows that a program wrote it
    host: str | None = None
    stamp: str | None = None  # the time of day, as written
    uptime_s: float | None = None
    times: int = 1
    repeats_last: bool = False  # it has no text, and stands for the host's last message, `times` more


def parse_line(line: str) -> KernelLine | None:
    """None for a line with no known prefix, such as the rest of a message, or one of `dmesg -t`."""
    line = without_colour(line).rstrip()
    if kmsg := _KMSG.match(line):
        text = unescape_kmsg(line[kmsg.end() :].encode(errors="replace"))
        return KernelLine(text, is_kernel_priority(int(kmsg[1])), uptime_s=int(kmsg[2]) / 1e6)
    parsed = KernelLine(line)
    if priority := _PRIORITY.match(line):
        parsed.from_kernel = is_kernel_priority(int(priority[1])) if priority[1] else priority[2] == "kern"
        parsed.text = line[priority.end() :]
    in_syslog = _take_syslog_prefix(parsed)
    if parsed.from_kernel or not in_syslog:
        if dmesg := _DMESG.match(parsed.text):
            parsed.stamp = parsed.stamp or dmesg["stamp"] or dmesg["iso"]
            parsed.uptime_s = float(dmesg["uptime"]) if dmesg["uptime"] else parsed.uptime_s
            parsed.text = parsed.text[dmesg.end() :]
        elif not (priority or in_syslog):
            return None
    return parsed


def _take_syslog_prefix(line: KernelLine) -> bool:
    match = _SYSLOG.match(line.text)
    if match is None:
        return False
    tag = match["tag"] or match["app"]
    # To the pattern, dmesg's "[1.5] pci 0000:" or "[1.5] NVRM:" is a host and a program too.
    like_dmesg = (match["uptime"] or re.match(_DMESG_ISO, line.text)) and not (match["host"] and match["pid"])
    if tag != "kernel" and (like_dmesg or tag == "NVRM" or (tag or "").startswith("nvidia-nvswitch")):
        return False
    line.host, line.stamp = match["host"], match["stamp"]
    line.uptime_s = float(match["uptime"]) if match["uptime"] else None
    line.from_kernel &= tag in ("kernel", None)
    line.text = line.text[match.end() :].replace("#012", "\n").replace("#011", "\t")
    if repeated := _REPEATED.match(line.text):
        line.text, line.times = repeated[2], int(repeated[1])
    elif repeated := _LAST_REPEATED.match(line.text):
        line.text, line.times, line.repeats_last = "", int(repeated[1]), True
    return True


def without_colour(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


def is_kernel_priority(priority: int) -> bool:
    """The kernel gives what a program writes to /dev/kmsg another facility than its own, which is 0."""
    return priority < 8


def unescape_kmsg(text: bytes) -> str:
    if b"\\x" in text:
        text = _KMSG_ESCAPES.sub(lambda escape: bytes([int(escape[1], 16)]), text)
    return text.decode(errors="replace")


def unix_seconds(stamp: str, *, now_s: float, utc_offset_s: float = 0.0) -> float | None:
    """A stamp with no zone is at `utc_offset_s`. One with no year is the latest that is not to come."""
    if _UNIX.fullmatch(stamp):
        return float(stamp)
    if iso := _ISO_FIELDS.search(stamp):
        year, month, day, hour, minute, second, zone = iso.groups()
        if zone:
            digits = re.sub(r"\D", "", zone).ljust(4, "0")
            utc_offset_s = (int(digits[:2]) * 3600 + int(digits[2:4]) * 60) * (-1 if zone[0] == "-" else 1)
    elif (named := _NAMED_FIELDS.search(stamp)) and named[1].lower() in _MONTHS:
        name, day, hour, minute, second, year = named.groups()
        month = str(_MONTHS.index(name.lower()) + 1)
    else:
        return None
    if not 1 <= int(month) <= 12 or (year and int(year) < 1):
        return None
    of_day_s = int(hour) * 3600 + int(minute) * 60 + float(second.replace(",", ".")) - utc_offset_s
    candidate = int(year) if year else 1971 + int(now_s / (365.2425 * _DAY_S))
    while True:
        seconds = calendar.timegm((candidate, int(month), int(day), 0, 0, 0)) + of_day_s
        if year or seconds <= now_s + _DAY_S:
            return seconds
        candidate -= 1
