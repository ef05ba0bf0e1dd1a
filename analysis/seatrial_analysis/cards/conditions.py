"""What a card went through while it was measured, gathered from its telemetry."""

from dataclasses import dataclass

from seatrial_analysis.findings import Action
from seatrial_analysis.telemetry import CLOCK_SETTINGS, POWER_CAP, ClockEvent, DeviceSample
from seatrial_analysis.wording import count

# Hardware slowdown flickers when clocks change, so one sample proves nothing.
_MIN_SHARE = 0.05
_MIN_SAMPLES = 2
# DCGM's limit for its PCIe test.
MAX_PCIE_REPLAYS = 80
# A stray particle makes one or two. This many come from a weak cell.
MANY_CORRECTED_ERRORS = 100
_THERMAL = int(ClockEvent.SOFTWARE_THERMAL | ClockEvent.HARDWARE_THERMAL)
_POWER_BRAKE = int(ClockEvent.POWER_BRAKE)
_SLOWDOWN = int(ClockEvent.HARDWARE_SLOWDOWN)


@dataclass(frozen=True, slots=True)
class Conditions:
    samples: int = 0
    thermal_samples: int = 0
    power_brake_samples: int = 0
    slowdown_samples: int = 0
    shared_samples: int = 0  # someone else's process was on the card
    max_temperature_c: float | None = None
    new_ecc_corrected: int = 0
    new_ecc_uncorrected: int = 0
    new_pcie_replays: int = 0
    power_cap_samples: int = 0
    set_clock_samples: int = 0  # a setting held its clocks down
    mean_temperature_c: float | None = None
    mean_power_w: float | None = None
    mean_sm_clock_mhz: float | None = None
    mean_memory_clock_mhz: float | None = None
    # The best that was seen: a link rests at less when it is idle.
    pcie_generation: int | None = None
    pcie_width: int | None = None

    @property
    def shared(self) -> bool:
        return self.lasting(self.shared_samples)

    def add(self, sample: DeviceSample, previous: DeviceSample, expected_processes: int) -> "Conditions":
        events = sample.clock_events or 0
        samples, hottest_c, temperature_c = self.samples + 1, self.max_temperature_c, sample.temperature_c
        return Conditions(
            samples,
            self.thermal_samples + bool(events & _THERMAL),
            self.power_brake_samples + bool(events & _POWER_BRAKE),
            self.slowdown_samples + bool(events & _SLOWDOWN),
            self.shared_samples + ((sample.process_count or 0) > expected_processes),
            temperature_c if hottest_c is None else max(hottest_c, temperature_c or hottest_c),
            self.new_ecc_corrected + _rise(previous.ecc_corrected, sample.ecc_corrected),
            self.new_ecc_uncorrected + _rise(previous.ecc_uncorrected, sample.ecc_uncorrected),
            self.new_pcie_replays + _rise(previous.pcie_replays, sample.pcie_replays),
            self.power_cap_samples + bool(events & POWER_CAP),
            self.set_clock_samples + bool(events & CLOCK_SETTINGS),
            _mean(self.mean_temperature_c, temperature_c, samples),
            _mean(self.mean_power_w, sample.power_w, samples),
            _mean(self.mean_sm_clock_mhz, sample.sm_clock_mhz, samples),
            _mean(self.mean_memory_clock_mhz, sample.memory_clock_mhz, samples),
            _best(self.pcie_generation, sample.pcie_generation),
            _best(self.pcie_width, sample.pcie_width),
        )

    def symptoms(self) -> list[tuple[str, Action]]:
        """The throttling and errors that can back a warning, gravest first, each with its remedy."""
        found = []
        if self.new_ecc_uncorrected:
            found.append((count(self.new_ecc_uncorrected, "new uncorrected ECC error"), Action.RESET))
        heat = f", up to {self.max_temperature_c:.0f} °C" if self.max_temperature_c is not None else ""
        for samples, name, remark, action in (
            (self.thermal_samples, "thermal slowdown", heat, Action.CHECK_COOLING),
            (self.power_brake_samples, "power brake", "", Action.CHECK_POWER),
            (self.slowdown_samples, "hardware slowdown", "", Action.CHECK_NODE),
        ):
            if self.lasting(samples):
                found.append((f"{name} for {samples / self.samples:.0%} of the test{remark}", action))
        if self.new_pcie_replays > MAX_PCIE_REPLAYS:
            found.append((f"{self.new_pcie_replays} new PCIe replays", Action.RESEAT))
        if self.new_ecc_corrected:
            found.append((count(self.new_ecc_corrected, "new corrected ECC error"), Action.RETEST))
        return found

    def lasting(self, samples: int) -> bool:
        return samples >= _MIN_SAMPLES and samples >= _MIN_SHARE * self.samples


def _rise(before: int | None, after: int | None) -> int:
    return 0 if before is None or after is None else max(0, after - before)


def _mean(mean: float | None, value: float | None, samples: int) -> float | None:
    """A sample that lacks the value counts as the mean so far."""
    if value is None:
        return mean
    return float(value) if mean is None else mean + (value - mean) / samples


def _best(best: int | None, value: int | None) -> int | None:
    return value if value and value > (best or 0) else best
