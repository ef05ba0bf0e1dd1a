"""Slurm's topology.conf, or what `scontrol show topology` prints, as switches with their members."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import check_name, expand
from seatrial_analysis.results import Switch
from seatrial_formats.readers.text import display_name, read_lines

_LIMIT_BYTES = 16 << 20
_MAX_SWITCHES = 10_000
_MAX_MEMBERS = 200_000
_KEY = re.compile(r"(?:^|(?<=[\s\"]))(\w+)\s*=")
_COMMENT = re.compile(r"(?<!\\)#.*")
# Slurm takes any name, and tools copy a switch's own description, such as `MF0;ib1:MQM8700/U1`.
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._\[\],\s-]")
_NAMING = ("switchname", "blockname")
_MEMBERS = ("nodes", "switches")
_UNUSED = ("linkspeed", "level", "blockindex", "blocksize", "blocksizes")
_ASK_SLURM = "pipe in `scontrol show topology`, with `--topology -`"


def read_topology(path: str) -> tuple[Switch, ...]:
    """A block of topology/block is a switch with nothing above it."""
    switches: dict[str, Switch] = {}
    lines: dict[str, int] = {}
    members = 0
    for number, line in _statements(path):
        try:
            if (switch := _switch(line)) is None or switches.get(switch.name) == switch:
                continue
            if switch.name in switches:
                raise InputError(f"{switch.name} is already defined on line {lines[switch.name]}")
            members += len(switch.hosts) + len(switch.switches)
            if members > _MAX_MEMBERS or len(switches) == _MAX_SWITCHES:
                raise InputError(f"over the limit of {_MAX_SWITCHES:,} switches or {_MAX_MEMBERS:,} members")
        except InputError as error:
            raise InputError(f"{display_name(path)}, line {number}: {error}") from None
        switches[switch.name], lines[switch.name] = switch, number
    for switch in switches.values():
        if unknown := [name for name in switch.switches if name not in switches]:
            raise InputError(
                f"{display_name(path)}, line {lines[switch.name]}: no line defines switch {unknown[0]}"
            )
    try:
        TopologicalSorter({name: switch.switches for name, switch in switches.items()}).prepare()
    except CycleError as error:
        loop = error.args[1]
        raise InputError(
            f"{display_name(path)}, line {lines[loop[0]]}: switches form a loop: {' below '.join(loop)[:300]}"
        ) from None
    if not any(switch.hosts for switch in switches.values()):
        raise InputError(f"{display_name(path)}: no line such as `SwitchName=leaf1 Nodes=gpu[001-032]`")
    return tuple(switches.values())


def _statements(path: str) -> Iterator[tuple[int, str]]:
    """Without comments, and each with the number of its first line. A backslash continues one."""
    parts: list[str] = []
    for number, line in enumerate(read_lines(path, limit_bytes=_LIMIT_BYTES), 1):
        text = _COMMENT.sub("", line).rstrip()
        parts.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            if statement := "".join(parts).strip():
                yield number + 1 - len(parts), statement
            parts = []
    if statement := "".join(parts).strip():
        yield number + 1 - len(parts), statement


def _switch(line: str) -> Switch | None:
    fields = _fields(line)
    # scontrol also prints the larger blocks that Slurm plans with. They are no hardware.
    if "aggregatedblock" in fields or fields.keys() == {"blocksizes"}:
        return None
    if unknown := [key for key in fields if key not in (*_NAMING, *_MEMBERS, *_UNUSED)]:
        raise InputError(f"{unknown[0][:40]!r} is no key of topology/tree or topology/block")
    names = [fields[key] for key in _NAMING if key in fields]
    if len(names) != 1:
        raise InputError("a line has one SwitchName= or BlockName=; end one that goes on with a backslash")
    # One that is beyond mending is refused as it was written.
    mended = _NOT_IN_A_NAME.sub("_", names[0]).replace(" ", "_")
    name = check_name(names[0] if mended.startswith("_") else mended, "switch")
    hosts, below = (fields.get(key, "").replace("(null)", "") for key in _MEMBERS)
    if below and "level" in fields:
        hosts = ""  # scontrol repeats the nodes of all that is below
    return Switch(name, _listed(hosts), _listed(_NOT_IN_A_NAME.sub("_", below)))


def _fields(line: str) -> dict[str, str]:
    before, *pairs = _KEY.split(line)
    if before.lower().startswith("include"):
        raise InputError(f"Include is not followed: {_ASK_SLURM}")
    if before.startswith(("---", "- topology:")):
        raise InputError(f"topology.yaml is not read: {_ASK_SLURM}")
    if before:
        raise InputError(f"{line[:60]!r} is no line such as `SwitchName=leaf1 Nodes=gpu[001-032]`")
    fields = {}
    for key, value in zip(pairs[::2], pairs[1::2], strict=True):
        if key.lower() in fields:
            raise InputError(f"{key[:40]} is given twice")
        fields[key.lower()] = value.strip().strip('"')
    return fields


def _listed(host_list: str) -> tuple[str, ...]:
    return tuple(expand(host_list)) if host_list else ()
