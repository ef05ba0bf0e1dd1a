"""Clocks that are held down by heat, by the power brake or by the hardware. A power cap is normal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import Look
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.findings import Action, Kind, State
from seatrial_analysis.telemetry import CLOCK_EVENT_NAMES, ClockEvent, DeviceSample

# As plain numbers, since arithmetic on flags is slow.
_HARDWARE, _BRAKE = int(ClockEvent.HARDWARE_SLOWDOWN), int(ClockEvent.POWER_BRAKE)
_HARDWARE_THERMAL = int(ClockEvent.HARDWARE_THERMAL)
_THERMAL = _HARDWARE_THERMAL | int(ClockEvent.SOFTWARE_THERMAL)
_IDLE = 0x1
_ANY = _THERMAL | _BRAKE | _HARDWARE
_REMEMBERED = {"heat": _THERMAL, Kind.POWER_BRAKE: _BRAKE, Kind.SLOWDOWN: _HARDWARE}
_PLAINLY_COOL_C = 10
_HOT_MEMORY_C = 85  # not every card tells its memory's limit
_COOL_CORE_C = 70  # for one that tells no limit at all, as Hopper and Ada under an older driver


class Slowdown(CardProbe):
    name = "slowdown"
    kind = Kind.SLOWDOWN
    needs_vitals = False

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        now = card.sample.clock_events or 0
        if not (now & _ANY or card.memory or _room_c(card.vitals, card.sample) < 0):
            return
        if card.before is None and card.memory:
            # After a gap in the readings, what is known needs no second frame.
            known = sum(bits for key, bits in _REMEMBERED.items() if key in card.memory)
            card = replace(card, before=replace(card.sample, clock_events=now & (known | _IDLE)))
        before = (card.before and card.before.clock_events) or 0
        # The hardware's bit is also set by either cause, and may show a frame before it or after it.
        unexplained = now & before & _HARDWARE and not (now | before) & (_THERMAL | _BRAKE)
        for holds, kind, cause, action in (
            (now & before & _BRAKE, Kind.POWER_BRAKE, "the power brake", Action.CHECK_POWER),
            (unexplained, Kind.SLOWDOWN, "a hardware slowdown", Action.CHECK_POWER),
        ):
            if first := card.first(kind, [card.sample.sm_clock_mhz, _readings(card)] if holds else None):
                clock_mhz, evidence = first
                held = "" if clock_mhz is None else f" ({clock_mhz} MHz when first seen)"
                yield card.finding(
                    State.FAULTY,
                    kind,
                    f"{cause} holds its clocks down{held}",
                    action,
                    measured=clock_mhz,
                    expected=card.vitals.max_sm_clock_mhz,
                    unit="MHz",
                    evidence=(evidence,),
                )
        if remark := _thermal(card, now, before):
            yield remark


def _thermal(card: Card, events: int, events_before: int) -> Remark | None:
    slowed = events & _THERMAL and events_before & _THERMAL
    room_c = _room_c(card.vitals, card.sample)
    if not slowed and not (room_c < 0 and card.before and _room_c(card.vitals, card.before) < 0):
        card.first("heat", None)
        return None
    # Some cards show the software's bit while they idle, far below any limit.
    doubtful = _is_cool(card) and not (events | events_before) & _HARDWARE_THERMAL
    if doubtful and (events | events_before) & _IDLE:
        card.first("heat", None)
        return card.note("it reports a thermal slowdown while it is idle and cool")
    state = State.FAULTY if slowed and not doubtful else State.WARNING
    if slowed:
        reason = "a thermal slowdown holds its clocks down" + (", though it is cool" if doubtful else "")
    else:
        reason = "it runs over its temperature limit"
    if card.memory.get("heat", [reason])[0] != reason:
        card.first("heat", None)
    now = [reason, *_nearest_limit(card.vitals, card.sample), _readings(card)]
    _, part, reading_c, limit_c, evidence = card.first("heat", now)
    if reading_c is not None:
        limit = "" if limit_c is None else f", against a limit of {limit_c:g} °C"
        reason += f" ({part} at {reading_c:g} °C when first seen{limit})"
    return card.finding(
        state,
        Kind.THERMAL,
        reason,
        Action.CHECK_COOLING,
        measured=reading_c,
        expected=limit_c,
        unit="°C",
        evidence=(evidence,),
    )


def _is_cool(card: Card) -> bool:
    _, reading_c, limit_c = _nearest_limit(card.vitals, card.sample)
    cool_below_c = _COOL_CORE_C if limit_c is None else limit_c - _PLAINLY_COOL_C
    memory_c = card.sample.memory_temperature_c or 0
    return reading_c is not None and reading_c < cool_below_c and memory_c < _HOT_MEMORY_C


def _room_c(vitals: CardVitals, sample: DeviceSample) -> float:
    """Below the nearest limit. 0 where none is known."""
    _, reading_c, limit_c = _nearest_limit(vitals, sample)
    return 0 if reading_c is None or limit_c is None else limit_c - reading_c


def _nearest_limit(vitals: CardVitals, sample: DeviceSample) -> tuple[str, float | None, float | None]:
    """The part with the least room below its limit, its temperature, and the limit."""
    core_c, memory_c = sample.temperature_c, sample.memory_temperature_c
    limit_c: float | None = vitals.temperature_limit_c
    if vitals.margin_zero_at_c is not None:
        limit_c = vitals.margin_zero_at_c
    memory_limit_c = vitals.memory_temperature_limit_c
    if memory_c is not None and memory_limit_c is not None:
        room_c = _PLAINLY_COOL_C if core_c is None or limit_c is None else limit_c - core_c
        if memory_limit_c - memory_c < room_c:
            return "memory", memory_c, memory_limit_c
    return "core", core_c, limit_c


def _readings(card: Card) -> str:
    sample = card.sample
    events = [name for bit, name in CLOCK_EVENT_NAMES.items() if bit & (sample.clock_events or 0)]
    values = (
        (sample.sm_clock_mhz, "MHz"),
        (sample.power_w, "W"),
        (sample.temperature_c, "°C"),
        (sample.memory_temperature_c, "°C in its memory"),
    )
    readings = [f"{value:.0f} {unit}" for value, unit in values if value is not None]
    return f"when first seen: {', '.join(readings + events)}"
