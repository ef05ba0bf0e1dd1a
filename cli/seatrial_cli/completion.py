"""What the shell offers on Tab, beyond commands, flags and choices. With nothing to offer, it lists files."""

from pathlib import Path


def templates() -> list[str]:
    from seatrial_collector.plans import template_names

    return template_names()


def plans(incomplete: str) -> list[str]:
    """The shell lists no files beside what we offer, so this folder's plans are offered too."""
    if "/" in incomplete:
        return []
    return [*templates(), *sorted(path.name for path in Path().glob("*.toml"))]
