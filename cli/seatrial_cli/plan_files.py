"""Finds the plan that a user named, and checks it before anything is started."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_collector.plans import MAX_PLAN_BYTES, parse_plan, template_names, template_text
from seatrial_formats.readers.text import read_text


@dataclass(frozen=True)
class PlanFile:
    name: str
    text: str
    files: dict[str, str] = field(default_factory=dict)  # each config.json that it names


def load_plan(name_or_path: str) -> PlanFile:
    path = Path(name_or_path)
    if name_or_path in template_names() and not path.is_file():
        return PlanFile(name_or_path, template_text(name_or_path))
    if name_or_path.replace("-", "_").isidentifier() and not path.exists() and name_or_path != "-":
        templates = ", ".join(template_names())
        raise InputError(f"there is no plan {name_or_path[:80]!r}: name a file, or one of {templates}")
    name = "custom" if name_or_path == "-" else path.name.partition(".")[0] or "custom"
    text = read_text(name_or_path, limit_bytes=MAX_PLAN_BYTES)
    try:
        return PlanFile(name.encode(errors="replace").decode(), text, files_of_plan(text, path.parent))
    except InputError as error:
        raise InputError(f"plan {name_or_path}: {error}") from None


def files_of_plan(text: str, folder: Path = Path()) -> dict[str, str]:
    """Checks the plan, and reads each config that it names. A model's folder stands for its config.json."""
    files: dict[str, str] = {}

    def read_file(name: str) -> str:
        # pathlib would raise for an unknown user or an overlong name.
        config = folder.absolute() / os.path.expanduser(name)  # noqa: PTH111
        config = config / "config.json" if os.path.isdir(config) else config  # noqa: PTH112
        return files.setdefault(name, read_text(str(config), limit_bytes=MAX_PLAN_BYTES))

    parse_plan(text, "custom", read_file)
    return files
