"""The likely cause of a slow result, from the card's telemetry of the same seconds (see docs/verdict.md)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from seatrial_analysis.cards.conditions import MANY_CORRECTED_ERRORS, MAX_PCIE_REPLAYS
from seatrial_analysis.cards.norms import Norms, Reading, poor_link
from seatrial_analysis.findings import Action, Cause
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.wording import count

# A cause has to account for this much of the loss, and to last for this much of the slow time.
_OF_THE_LOSS, _OF_THE_TIME = 0.6, 0.5
_LEAST_DEFICIT = 0.03  # healthy cards' clocks differ by less
_LOW_DRAW = 0.1  # under the peers'
_HOTTER_C = 10
# Under a power cap, a hot chip leaks more and so clocks lower. A generous estimate.
_LOSS_PER_C = 0.004


class Limit(Enum):
    """What sets a workload's pace."""

    COMPUTE = auto()
    MEMORY = auto()
    HOST_LINK = auto()
    CARD_LINKS = auto()


_LIMITS = {
    "memory": Limit.MEMORY,
    "host-copy": Limit.HOST_LINK,
    "collectives": Limit.CARD_LINKS,
    "links": Limit.CARD_LINKS,
}


def limit_of(workload: str) -> Limit:
    return _LIMITS.get(workload, Limit.COMPUTE)


@dataclass(frozen=True, slots=True)
class Shortfall:
    loss: float  # of the normal speed, over the whole test
    time_share: float = 1.0  # for which it was slow
    limit: Limit = Limit.COMPUTE
    together: bool = False  # the cards worked as one, and so exchanged data


@dataclass(frozen=True, slots=True)
class Explanation:
    cause: Cause
    text: str
    action: Action
    label: str | None = None  # the card, where the unit has several

    @property
    def blames_card(self) -> bool:
        return self.cause not in (Cause.UNEXPLAINED, Cause.OTHER_PROCESS)


def explain(shortfall: Shortfall, readings: Iterable[Reading], norms: Norms) -> Explanation:
    """`readings` are of the unit's cards."""
    readings = [reading for reading in readings if reading.conditions.samples]
    found = [
        replace(each, text=f"on {reading.label}, {each.text}", label=reading.label)
        if shortfall.together
        else each
        for reading in readings
        if (each := next(_Inquiry(shortfall, reading, norms).causes(), None))
    ]
    if not found:
        return _unexplained(readings)
    best = min(found, key=lambda each: not each.blames_card)
    if any(reading.conditions.new_ecc_uncorrected for reading in readings):
        return replace(best, action=Action.RESET)
    return best


def _unexplained(readings: list[Reading]) -> Explanation:
    if symptoms := [symptom for reading in readings for symptom in reading.conditions.symptoms()]:
        text, action = symptoms[0]
        return Explanation(Cause.UNEXPLAINED, f"unexplained, as {text} cannot account for it", action)
    seen = [reading.conditions for reading in readings]
    if all(each.mean_sm_clock_mhz is None and each.max_temperature_c is None for each in seen):
        return Explanation(Cause.UNEXPLAINED, "unexplained, with no telemetry", Action.RETEST)
    return Explanation(Cause.UNEXPLAINED, "unexplained by its telemetry", Action.RETEST)


def against(value: float | None, norm: float | None, unit: str) -> str:
    """Such as "87 °C against the peers' 68 °C". Empty without a value."""
    if value is None:
        return ""
    return f"{value:,.0f} {unit}" + ("" if norm is None else f" against the peers' {norm:,.0f} {unit}")


def heat_of(reading: Reading, norms: Norms) -> str:
    seen = reading.conditions
    peak = "" if seen.max_temperature_c is None else f"up to {seen.max_temperature_c:.0f} °C"
    return against(seen.mean_temperature_c, norms.temperature_c, "°C") or peak


def clauses(*texts: str) -> str:
    return ", ".join(filter(None, texts))


def _deficit(value: float | None, norm: float | None) -> float | None:
    return 1 - value / norm if value is not None and norm else None


class _Inquiry:
    def __init__(self, shortfall: Shortfall, reading: Reading, norms: Norms) -> None:
        self._shortfall, self._reading, self._norms = shortfall, reading, norms
        self._seen = seen = reading.conditions
        self._sm_deficit = _deficit(seen.mean_sm_clock_mhz, norms.sm_clock_mhz)
        self._memory_deficit = _deficit(seen.mean_memory_clock_mhz, norms.memory_clock_mhz)
        self._sm_clock = against(seen.mean_sm_clock_mhz, norms.sm_clock_mhz, "MHz")

    def causes(self) -> Iterator[Explanation]:
        """The surest first: what the card itself reports, and then what its readings suggest."""
        seen = self._seen
        clocked = self._shortfall.limit is not Limit.HOST_LINK  # copy engines keep their pace
        if clocked:
            yield from self._throttling()
        if seen.new_ecc_uncorrected:
            text = count(seen.new_ecc_uncorrected, "new uncorrected ECC error")
            yield Explanation(Cause.MEMORY_ERRORS, text, Action.RESET)
        if self._lasted(seen.shared_samples):
            text = f"another process for {self._time(seen.shared_samples)}"
            yield Explanation(Cause.OTHER_PROCESS, text, Action.RETEST)
        if self._crosses_pcie():
            yield from self._link()
        if clocked:
            yield from self._power()
            yield from self._clocks()
        if seen.new_ecc_corrected >= MANY_CORRECTED_ERRORS:
            text = count(seen.new_ecc_corrected, "new corrected ECC error")
            yield Explanation(Cause.MEMORY_ERRORS, text, Action.RESET)

    def _throttling(self) -> Iterator[Explanation]:
        seen = self._seen
        # At its limit a card flickers between reasons, so a hot one need not show the bit throughout.
        flickers = (
            seen.lasting(seen.thermal_samples) and self._excess_c() >= _HOTTER_C and self._clock_is_low()
        )
        # Hot memory is slowed by more refreshes, which no clock shows.
        unseen = self._sm_deficit is None or self._shortfall.limit is Limit.MEMORY
        if flickers or (self._lasted(seen.thermal_samples) and (unseen or self._clocks_account())):
            text = f"thermal slowdown for {self._time(seen.thermal_samples)}"
            yield Explanation(
                Cause.HEAT, clauses(text, heat_of(self._reading, self._norms)), Action.CHECK_COOLING
            )
        # These two divide the clock from outside, so its reading need not fall.
        if self._lasted(seen.power_brake_samples):
            text = clauses(f"power brake for {self._time(seen.power_brake_samples)}", self._draw())
            yield Explanation(Cause.POWER_LIMIT, text, Action.CHECK_POWER)
        if self._lasted(seen.slowdown_samples) and not self._lasted(seen.thermal_samples):
            text = clauses(f"hardware slowdown for {self._time(seen.slowdown_samples)}", self._sm_clock)
            yield Explanation(Cause.LOW_CLOCKS, text, Action.CHECK_NODE)

    def _power(self) -> Iterator[Explanation]:
        seen, norms, device = self._seen, self._norms, self._reading.device
        if not self._lasted(seen.power_cap_samples):
            return
        capped = f"capped for {self._time(seen.power_cap_samples)}"
        limit_w = device.power_limit_w if device else None
        limit_deficit = _deficit(limit_w, norms.power_limit_w) or 0
        draw_deficit = _deficit(seen.mean_power_w, norms.power_w) or 0
        if self._sm_deficit is not None and not self._clocks_account():
            return
        if limit_deficit >= _LEAST_DEFICIT and self._accounts(limit_deficit):
            text = f"a power limit of {against(limit_w, norms.power_limit_w, 'W')}, {capped}"
            yield Explanation(Cause.POWER_LIMIT, text, Action.FIX_CONFIGURATION)
        elif draw_deficit >= _LOW_DRAW and self._accounts(draw_deficit):
            yield Explanation(Cause.POWER_LIMIT, f"power {capped}, at {self._draw()}", Action.CHECK_POWER)

    def _clocks(self) -> Iterator[Explanation]:
        seen, norms = self._seen, self._norms
        if self._is_low(self._memory_deficit):
            text = f"a memory clock of {against(seen.mean_memory_clock_mhz, norms.memory_clock_mhz, 'MHz')}"
            yield Explanation(Cause.LOW_CLOCKS, text, Action.FIX_CONFIGURATION)
        low = self._is_low(self._sm_deficit)
        if self._lasted(seen.set_clock_samples) and (low or self._sm_deficit is None):
            text = f"a clock setting held it down for {self._time(seen.set_clock_samples)}"
            yield Explanation(Cause.LOW_CLOCKS, clauses(text, self._sm_clock), Action.FIX_CONFIGURATION)
        if not low:
            return
        if self._excess_c() >= _HOTTER_C and self._accounts(_LOSS_PER_C * self._excess_c()):
            text = f"{heat_of(self._reading, norms)}, and so {self._sm_clock}"
            yield Explanation(Cause.HEAT, text, Action.CHECK_COOLING)
        # Under the same power cap as its peers, a low clock is how a slow card looks, not why it is slow.
        if not seen.lasting(seen.power_cap_samples):
            text = f"a clock of {self._sm_clock}, with no power cap to hold it there"
            yield Explanation(Cause.LOW_CLOCKS, text, Action.FIX_CONFIGURATION)

    def _link(self) -> Iterator[Explanation]:
        if (link := poor_link(self._reading, self._norms)) and self._accounts(link.loss):
            yield Explanation(Cause.PCIE, link.text, Action.RESEAT)
        if self._seen.new_pcie_replays > MAX_PCIE_REPLAYS:
            yield Explanation(Cause.PCIE, f"{self._seen.new_pcie_replays:,} new PCIe replays", Action.RESEAT)

    def _crosses_pcie(self) -> bool:
        device = self._reading.device
        model = find_gpu(device.model) if device else None
        by_nvlink = model is not None and model.board_nvlinks > 0
        return self._shortfall.limit is Limit.HOST_LINK or (self._shortfall.together and not by_nvlink)

    def _accounts(self, deficit: float) -> bool:
        return deficit >= _OF_THE_LOSS * self._shortfall.loss

    def _clocks_account(self) -> bool:
        return self._accounts(max(self._sm_deficit or 0, self._memory_deficit or 0))

    def _is_low(self, deficit: float | None) -> bool:
        return deficit is not None and deficit >= _LEAST_DEFICIT and self._accounts(deficit)

    def _clock_is_low(self) -> bool:
        return self._is_low(self._sm_deficit) or self._is_low(self._memory_deficit)

    def _lasted(self, samples: int) -> bool:
        seen = self._seen
        return seen.lasting(samples) and samples >= _OF_THE_TIME * self._shortfall.time_share * seen.samples

    def _excess_c(self) -> float:
        own_c, usual_c = self._seen.mean_temperature_c, self._norms.temperature_c
        return 0 if own_c is None or usual_c is None else own_c - usual_c

    def _time(self, samples: int) -> str:
        return f"{min(samples / self._seen.samples, 1):.0%} of the test"

    def _draw(self) -> str:
        return against(self._seen.mean_power_w, self._norms.power_w, "W")
