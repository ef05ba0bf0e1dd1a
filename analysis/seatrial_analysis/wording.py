"""How counts and figures are written."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """Each once, as in "a, b and c"."""
    own = list(dict.fromkeys(names))
    return " and ".join(filter(None, (", ".join(own[:-1]), *own[-1:])))


def figure(value: float) -> str:
    """Four significant digits, and never an exponent for a large value."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def duration(seconds: float) -> str:
    minutes, whole_s = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {whole_s} s" if minutes else f"{whole_s} s"


def printable(text: str) -> str:
    """With its control characters spelled out, so that it cannot drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def size_text(size_bytes: float) -> str:
    """Such as "512 KiB"."""
    for unit, name in ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if size_bytes >= unit:
            return f"{size_bytes / unit:.4g} {name}"
    return f"{size_bytes:.0f} B"
