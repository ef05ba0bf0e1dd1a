"""Whether a fault in the kernel's log still holds. A GPU's reset leaves no line there, so the card must tell.

Its energy counter starts again with it. A counter that falls shows a reset. One that is too small to have
run since the Xid shows a reset too, and one too large to have started since shows that there was none.
"""

from collections.abc import Collection
from typing import Any

from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import State
from seatrial_analysis.inventory import Device, DeviceProblem, DriverProblem
from seatrial_analysis.telemetry import DeviceSample
from seatrial_analysis.xid.catalogue import REBOOTS, REMAP_FAILED, RESETS, UNCORRECTABLE_ECC
from seatrial_analysis.xid.ledger import Tally
from seatrial_analysis.xid.records import OFF_THE_BUS, XidRecord, slot_of

TRUSTED_S = 600.0  # a fault holds for this long on the log's word alone

_RESET = "the card was reset"
_LEAST_POWER_W = 5.0
_MOST_POWER_W = 1500.0  # where the card gives no limit
# A card stops answering some seconds before the driver gives up on it and logs the Xid.
_LOGGING_DELAY_S = 10.0
_WATCHED_S = 10.0  # between looks as close as this, a reset would show as a fall
_CALLS_FOR_RESET = RESETS | REBOOTS
# With these, a card's absence says nothing of the card.
_BLIND = (
    DriverProblem.NOT_INSTALLED,
    DriverProblem.NO_PERMISSION,
    DriverProblem.VERSION_MISMATCH,
    DriverProblem.UNASKED,
)


class Recovery:
    def __init__(self, readings: dict[str, dict[str, Any]]) -> None:
        self._readings = readings  # by UUID

    def notice_resets(self, look: Look, tallies: Collection[Tally]) -> None:
        """Call it at each look, before taking in the new records."""
        reset_after_s: dict[str, float] = {}
        for uuid, sample in _samples(look).items():
            known = self._readings.setdefault(uuid, {})
            if sample.energy_j is not None:
                if sample.energy_j < known.get("energy_j", 0.0):
                    started_s = look.now_s - sample.energy_j / _LEAST_POWER_W
                    reset_after_s[uuid] = max(known["read_s"] + _LOGGING_DELAY_S, started_s)
                known["energy_j"], known["read_s"] = sample.energy_j, look.now_s
            if (action := _recovery_action(look, uuid)) is not None:
                if action == 0 and known.get("action") in _CALLS_FOR_RESET:
                    reset_after_s[uuid] = look.now_s
                known["action"] = action
        for tally in tallies if reset_after_s else ():
            times = [reset_after_s.get(card.uuid) for card in _cards(look, tally)]
            if times and all(after_s is not None and tally.last_s <= after_s for after_s in times):
                tally.recover(_RESET if tally.record.kind == "xid" else "every card was reset")
            elif any(after_s is not None for after_s in times):
                # The reset may have come before the Xid, or have been of only some of a switch's cards.
                tally.unreset_s = min(tally.unreset_s, look.now_s - TRUSTED_S - 1)

    def weigh(self, look: Look, tallies: Collection[Tally]) -> None:
        samples = _samples(look)
        for tally in tallies:
            if tally.diagnosis.state and not tally.recovery and tally.record.code != REMAP_FAILED:
                _weigh(look, samples, tally)


def _weigh(look: Look, samples: dict[str, DeviceSample], tally: Tally) -> None:
    cards = _cards(look, tally)
    answers = [(card, samples[card.uuid]) for card in cards if card.uuid in samples]
    if tally.record.kind == "xid" and _is_failing(look, tally.record, cards):
        tally.doubted = False
        return
    # The margin is for the drift of the kernel's clock.
    age_s = look.now_s - tally.last_s - TRUSTED_S
    if tally.reloaded and (answers or not cards):
        tally.recover("the driver was reloaded")
    elif answers and all(0 < (sample.energy_j or 0) < age_s * _LEAST_POWER_W for _, sample in answers):
        tally.recover(_RESET if tally.record.kind == "xid" else "every card was reset")
    elif tally.diagnosis.state is State.FAULTY:
        if answers and all(_shows_no_reset(look, tally, card, sample) for card, sample in answers):
            tally.unreset_s = look.now_s
        # A driver that falls silent changes nothing.
        if answers or not cards or tally.doubted is None:
            tally.doubted = look.now_s - tally.unreset_s > TRUSTED_S


def _is_failing(look: Look, record: XidRecord, cards: list[Device]) -> bool:
    inventory = look.inventory
    if not cards:
        problem = inventory.driver_problem
        # It will not load with its only card off the bus. Otherwise an operator may be reloading it.
        if problem in _BLIND or (problem is DriverProblem.NOT_LOADED and record.code != OFF_THE_BUS):
            return False
        return record.pci not in map(slot_of, inventory.hidden_pci_gpus)
    card = cards[0]
    sample = next((s for s in look.frames[-1].devices if s.uuid == card.uuid), None) if look.frames else None
    if sample is None:
        return card.problem is DeviceProblem.FAULT or inventory.driver_problem is DriverProblem.HUNG
    return bool(sample.error) or _recovery_action(look, card.uuid) in _CALLS_FOR_RESET


def _shows_no_reset(look: Look, tally: Tally, card: Device, sample: DeviceSample) -> bool:
    # What the driver says of the card now outranks the energy counter.
    if tally.record.kind == "xid" and _recovery_action(look, card.uuid) == 0:
        return False
    if tally.record.code in UNCORRECTABLE_ECC and sample.ecc_uncorrected == 0:
        return False
    if sample.energy_j is None:
        return False
    unwatched_s = look.now_s - tally.unreset_s
    return unwatched_s <= _WATCHED_S or sample.energy_j > unwatched_s * (card.power_limit_w or _MOST_POWER_W)


def _cards(look: Look, tally: Tally) -> list[Device]:
    """A switch is reset together with all the cards."""
    record = tally.record
    devices = look.inventory.devices
    return [d for d in devices if d.pci and (record.kind == "sxid" or slot_of(d.pci) == record.pci)]


def _samples(look: Look) -> dict[str, DeviceSample]:
    return {s.uuid: s for s in look.frames[-1].devices if not s.error} if look.frames else {}


def _recovery_action(look: Look, uuid: str) -> int | None:
    vitals = look.cards.get(uuid)
    return vitals.recovery_action if vitals else None
