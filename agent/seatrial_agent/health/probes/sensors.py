"""Fans and power supplies that the kernel's drivers show.

Boards leave headers empty and limits unset, with alarms that never end. So only what has been seen
healthy can fail.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seatrial_agent.health.growth import leading_digit
from seatrial_agent.health.host_rules import unchecked
from seatrial_agent.health.pace import Every
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_agent.health.unused_parts import how_to_retire, unused_parts
from seatrial_agent.probes.files import names_in, read_line, read_number
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.wording import printable

_GRAPHICS_DRIVERS = frozenset({"amdgpu", "radeon", "nouveau", "i915", "xe"})  # their fans rest when cool
_FAN_INPUT = re.compile(r"fan(\d+)_input")
_DRIVEN_PWM = 100  # of 255: enough to start any fan
_RAIL_LABEL = re.compile(r"((?:in|curr)\d+)_label")
_RAIL_ALARMS = ("alarm", "crit_alarm", "lcrit_alarm")
_FAILED_HEALTH = frozenset({"Dead", "Overheat", "Over voltage", "Over current", "Unspecified failure"})


@dataclass(frozen=True, slots=True)
class _Trouble:
    state: State
    words: str
    evidence: str
    rpm: int | None = None
    least_rpm: int | None = None


_UNREADABLE = _Trouble(State.UNTESTED, "cannot be read", "")
_RESTING = _Trouble(State.UNTESTED, "is at rest", "")  # neither a fault nor a sign of health


@dataclass(frozen=True, slots=True)
class _Fan:
    part: str
    folder: str
    number: str
    has_fault_flag: bool
    least_rpm: int
    kind, action = Kind.FAN, Action.CHECK_COOLING

    def read(self) -> _Trouble | None:
        stem = f"{self.folder}/fan{self.number}"
        rpm = read_number(f"{stem}_input")
        if self.has_fault_flag and read_number(f"{stem}_fault"):
            state = State.WARNING if rpm else State.FAULTY
            return _Trouble(state, "reports a fault" if rpm else "has failed", "Its fault flag is set")
        if rpm is None:
            return _UNREADABLE
        if rpm and rpm >= self.least_rpm:
            return None
        drive = read_number(f"{self.folder}/pwm{self.number}")
        if rpm:
            return _Trouble(
                State.WARNING, "is slow", "It is below its minimum", leading_digit(rpm), self.least_rpm
            )
        if drive != 0 and self.least_rpm:
            return _Trouble(State.FAULTY, "has stopped", "It is below its minimum", 0, self.least_rpm)
        if drive != 0 and read_number(f"{stem}_alarm"):
            return _Trouble(State.FAULTY, "has stopped", "Its alarm is set", 0)
        if drive and drive >= _DRIVEN_PWM:  # a guess: pwm1 need not drive fan1
            return _Trouble(State.WARNING, "has stopped", "Its controller is driving it", 0)
        return _RESTING


@dataclass(frozen=True, slots=True)
class _PmbusSupply:
    part: str
    input_alarms: tuple[str, ...]
    output_alarms: tuple[str, ...]
    kind, action = Kind.POWER_SUPPLY, Action.CHECK_POWER

    def read(self) -> _Trouble | None:
        # The input first: without it, the output's alarms are no fault of the supply's.
        for alarms, state, words in (
            (self.input_alarms, State.WARNING, "has lost its input, or it is out of range"),
            (self.output_alarms, State.FAULTY, "has an output beyond its critical limit"),
        ):
            for path in alarms:
                raised = read_number(path)
                if raised is None:
                    return _UNREADABLE
                if raised:
                    return _Trouble(state, words, f"{path.rpartition('/')[2]} is set")
        return None


@dataclass(frozen=True, slots=True)
class _MainsSupply:
    part: str
    folder: str
    kind, action = Kind.POWER_SUPPLY, Action.CHECK_POWER

    def read(self) -> _Trouble | None:
        if (health := read_line(f"{self.folder}/health")) in _FAILED_HEALTH:
            return _Trouble(State.FAULTY, "has failed", f"Its health is '{health}'")
        online = read_number(f"{self.folder}/online")
        if online is None:
            return _UNREADABLE
        return None if online else _Trouble(State.WARNING, "gives no power", "It was online before")


_Sensor = _Fan | _PmbusSupply | _MainsSupply


class Sensors(Probe):
    name = "fans and power supplies"
    blocks = True  # on I2C, or in firmware
    period_s = 2.0

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._sensors: list[_Sensor] = []
        self._search_pace = Every(60.0)
        self._seen_healthy: dict[str, bool] = memory.lasting.setdefault("healthy", {})

    def look(self, look: Look) -> Sight:
        if self._search_pace.due(look.now_s):
            self._sensors = [*_find_on_chips(look.root), *_find_mains(look.root)]
        sight = Sight()
        troubled: set[str] = set()
        for sensor in self._sensors:
            if sensor.part.rpartition("/")[0] in troubled:
                continue  # a supply's fan stops with it
            trouble = sensor.read()
            if trouble is None:
                self._seen_healthy[sensor.part] = True
            elif trouble is not _RESTING and sensor.part in self._seen_healthy:
                if sensor.part in unused_parts(look.root):
                    del self._seen_healthy[sensor.part]
                else:
                    troubled.add(sensor.part)
                    sight.findings.append(_finding(sensor, trouble))
        return sight


def _finding(sensor: _Sensor, trouble: _Trouble) -> Finding:
    reason = f"{'fan' if sensor.kind is Kind.FAN else 'power supply'} {sensor.part} {trouble.words}"
    if trouble is _UNREADABLE:
        return unchecked(sensor.part, reason)
    return Finding(
        THIS_NODE,
        trouble.state,
        sensor.kind,
        reason,
        sensor.action,
        measured=trouble.rpm,
        expected=trouble.least_rpm,
        unit=None if trouble.rpm is None else "RPM",
        evidence=(trouble.evidence, how_to_retire(sensor.part)),
        part=sensor.part,
    )


def _find_on_chips(root: Path) -> Iterator[_Sensor]:
    for entry in names_in(root / "sys/class/hwmon"):
        folder = root / "sys/class/hwmon" / entry
        if not (chip := read_line(f"{folder}/name")):  # older drivers keep their files with the device
            folder /= "device"
            chip = read_line(f"{folder}/name")
        if chip in _GRAPHICS_DRIVERS:
            continue
        # hwmon's own numbers change from boot to boot.
        device = root / "sys/class/hwmon" / entry / "device"
        chip = printable(f"{chip}@{device.readlink().name}" if device.is_symlink() else chip)
        files = names_in(folder)
        yield from _find_pmbus_supply(chip, folder, files)
        for number in (match[1] for file in files if (match := _FAN_INPUT.fullmatch(file))):
            least_rpm = read_number(f"{folder}/fan{number}_min") or 0
            yield _Fan(f"{chip}/fan{number}", str(folder), number, f"fan{number}_fault" in files, least_rpm)


def _find_pmbus_supply(chip: str, folder: Path, files: list[str]) -> Iterator[_PmbusSupply]:
    inputs: list[str] = []
    outputs: list[str] = []
    for rail in (match[1] for file in files if (match := _RAIL_LABEL.fullmatch(file))):
        alarms = [f"{folder}/{rail}_{alarm}" for alarm in _RAIL_ALARMS if f"{rail}_{alarm}" in files]
        label = read_line(f"{folder}/{rail}_label") if alarms else ""
        if label == "vin":
            inputs += alarms
        elif label.startswith(("vout", "iout")):
            outputs += [alarm for alarm in alarms if alarm.endswith("crit_alarm")]
    if inputs:
        yield _PmbusSupply(chip, tuple(inputs), tuple(outputs))


def _find_mains(root: Path) -> list[_MainsSupply]:
    folders = {
        name: f"{root}/sys/class/power_supply/{name}" for name in names_in(root / "sys/class/power_supply")
    }
    types = {
        name: read_line(f"{folder}/type")
        for name, folder in folders.items()
        if read_line(f"{folder}/scope") != "Device"  # a mouse's battery
    }
    if "Battery" in types.values():  # a laptop is meant to be unplugged
        return []
    return [_MainsSupply(printable(name), folders[name]) for name in types if types[name] == "Mains"]
