"""The operator's list of ports, fans and power supplies that are out of use on purpose."""

from pathlib import Path

from seatrial_agent.probes.files import read_text

_FILE = "/etc/seatrial/unused-parts"


def unused_parts(root: Path) -> set[str]:
    return {line.strip() for line in read_text(f"{root}{_FILE}").splitlines()}


def how_to_retire(name: str) -> str:
    return f"If that is on purpose, add the line '{name}' to {_FILE}"
