"""Fans, power supplies and other sensors, as the node's own BMC judges them."""

import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass

from seatrial_agent.health.host_rules import unchecked
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_agent.health.unused_parts import how_to_retire, unused_parts
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.wording import printable

_DEVICES = ("dev/ipmi0", "dev/ipmi/0", "dev/ipmidev/0")
# Plain `sdr` calls every discrete sensor "ok", and gives a failed supply's states only as a number.
_ARGUMENTS = ("-I", "open", "sdr", "elist")
_ROW = re.compile(r"(.*?) *\| ([0-9A-F]{2})h \| (\w+) *\| +(\d{1,3})\.(\d{1,3}) \|(.*)", re.ASCII)
# IPMI's entity numbers.
_SUPPLY_ENTITY, _BATTERY_ENTITY = 10, 40
_POWER_ENTITIES, _FAN_ENTITIES = {_SUPPLY_ENTITY, 19, 21}, {29, 30}
_POWER_NAME = re.compile(r"\bPSU?(?![a-z])|power supply|(?:pwr|power)[ _](?:unit|redundan)", re.IGNORECASE)
_CRITICAL = frozenset({"cr", "lcr", "ucr", "nr", "lnr", "unr"})
_NOT_CRITICAL = frozenset({"nc", "lnc", "unc"})
# The beginnings of ipmitool's names for states.
_NO_INPUT = ("power supply ac lost", "ac lost", "ac out-of-range")
_FAILED = ("failure detected", "transition to critical", "transition to non-recoverable")
_DEGRADED = (
    *("redundancy lost", "redundancy degraded", "non-redundant", "config error"),
    *("transition to degraded", "transition to non-critical"),
)
_PREDICTED = ("predictive failure", "predictive failure asserted")
_PROCESSOR_FAILED = ("ierr", "thermal trip", "uncorrectable")


@dataclass(frozen=True, slots=True)
class Sensor:
    part: str
    status: str  # against its thresholds; always "ok" for one that has states
    entity: tuple[int, int]
    reading: str

    @property
    def kind(self) -> Kind:
        if self.reading.endswith("degrees C"):
            return Kind.SENSOR
        if self.reading.endswith("RPM") or "fan" in self.part.lower() or self.entity[0] in _FAN_ENTITIES:
            return Kind.FAN
        if self.entity[0] in _POWER_ENTITIES or _POWER_NAME.search(self.part):
            return Kind.POWER_SUPPLY
        return Kind.SENSOR

    @property
    def states(self) -> list[str]:
        return self.reading.lower().split(", ")

    def has(self, beginnings: tuple[str, ...]) -> bool:
        return any(state.startswith(beginnings) for state in self.states)


class Bmc(Probe):
    name = "BMC"
    blocks = True
    slow = True
    period_s = 120.0
    patience_s = 70.0
    timeout_s = 60.0  # a BMC with hundreds of sensors takes tens of seconds

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._last: dict[str, Finding] = {}

    def look(self, look: Look) -> Sight:
        if not any((look.root / device).exists() for device in _DEVICES):
            return Sight()
        tool = shutil.which("ipmitool")
        if tool is None:
            return Sight(
                notes=[Note(THIS_NODE, "the BMC's sensors are not checked: ipmitool is not installed")]
            )
        sensors, problem = self._ask(tool)
        unused = unused_parts(look.root)
        without_input = {
            each.entity for each in sensors if each.entity[0] == _SUPPLY_ENTITY and each.has(_NO_INPUT)
        }
        present: dict[str, bool] = self.memory.lasting.setdefault("present", {})
        findings: dict[str, Finding] = {}
        for sensor in sensors:
            if sensor.part in unused:
                present.pop(sensor.part, None)
            elif sensor.entity in without_input and not sensor.has(_NO_INPUT):
                continue  # its fan and voltages follow from that
            elif trouble := _trouble(sensor, sensor.part in present):
                finding, last = _finding(sensor, *trouble), self._last.get(sensor.part)
                # A reading wavers, so the first one stands for as long as the judgement does.
                same = last and (last.state, last.reason) == (finding.state, finding.reason)
                findings[sensor.part] = last if last and same else finding
            elif _is_present(sensor):
                present[sensor.part] = True
        self._last = self._last | findings if problem else findings
        return Sight([*findings.values(), *([unchecked(self.name, problem)] if problem else [])])

    def _ask(self, tool: str) -> tuple[list[Sensor], str | None]:
        try:
            done = subprocess.run(
                (tool, *_ARGUMENTS), stdin=subprocess.DEVNULL, capture_output=True, timeout=self.timeout_s
            )
        except subprocess.TimeoutExpired:
            return [], f"the BMC did not answer within {self.timeout_s:g} s"
        except OSError as error:
            return [], f"ipmitool cannot be run: {error.strerror}"
        sensors = parse_sensors(done.stdout.decode(errors="replace"))
        if sensors and not done.returncode:
            return sensors, None
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        return sensors, f"the BMC's sensors cannot be read: {printable(said) or 'ipmitool gave no full list'}"


def parse_sensors(text: str) -> list[Sensor]:
    rows = [match for line in text.split("\n") if (match := _ROW.fullmatch(printable(line)))]
    uses = Counter(row[1] for row in rows)
    return [
        Sensor(
            part=row[1] if uses[row[1]] == 1 else f"{row[1]} ({row[4]}.{row[5]}, {row[2]}h)",
            status=row[3],
            entity=(int(row[4]), int(row[5])),
            reading=row[6].strip(),
        )
        for row in rows
    ]


def _is_present(sensor: Sensor) -> bool:
    turning = sensor.reading.endswith(" RPM") and sensor.reading != "0 RPM"
    return turning or (sensor.kind is Kind.POWER_SUPPLY and "presence detected" in sensor.states)


def _trouble(sensor: Sensor, was_present: bool) -> tuple[State, str] | None:
    """Only a fan or a supply that has itself failed is faulty."""
    kind = sensor.kind
    if sensor.has(_NO_INPUT):
        return State.WARNING, "has lost its input, or it is out of range"
    if sensor.status in _CRITICAL:
        if kind is Kind.FAN and sensor.reading == "0 RPM" and not was_present:
            return State.WARNING, "has never been seen turning: it has failed, or its header is empty"
        too_slow = kind is Kind.FAN and not sensor.status.startswith("u")
        return State.FAULTY if too_slow else State.WARNING, "is beyond its critical limit"
    if sensor.has(_FAILED):
        return State.WARNING if kind is Kind.SENSOR else State.FAULTY, "reports a failure"
    if sensor.has(_DEGRADED) or any(state in _PREDICTED for state in sensor.states):
        return State.WARNING, f"is degraded: {sensor.reading.rpartition(', ')[2]}"
    if sensor.has(_PROCESSOR_FAILED):
        return State.WARNING, "reports a failure"
    battery = sensor.entity[0] == _BATTERY_ENTITY or "bat" in sensor.part.lower()
    if battery and {"low", "failed"} & set(sensor.states):
        return State.WARNING, "is low, or has failed"
    if sensor.status in _NOT_CRITICAL and kind is Kind.FAN and sensor.status != "unc":
        return State.WARNING, "is slow"
    if was_present and not _is_present(sensor) and sensor.reading != "0 RPM":
        return State.WARNING, "was present, and no longer is"
    return None


def _finding(sensor: Sensor, state: State, words: str) -> Finding:
    hot = sensor.reading.endswith("degrees C")
    action = {Kind.FAN: Action.CHECK_COOLING, Kind.POWER_SUPPLY: Action.CHECK_POWER}.get(
        sensor.kind, Action.CHECK_COOLING if hot else Action.CHECK_NODE
    )
    evidence = f"The BMC gives '{sensor.reading}', with status {sensor.status}"
    return Finding(
        THIS_NODE,
        state,
        sensor.kind,
        f"the BMC's sensor {sensor.part} {words}",
        action,
        evidence=(evidence, how_to_retire(sensor.part)),
        part=sensor.part,
    )
