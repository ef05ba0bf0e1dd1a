"""A card's PCIe link: narrower or slower than card and slot allow, or repeating too many packets."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.growth import recent_rise
from seatrial_agent.health.probe import Look, Memory
from seatrial_agent.probes.files import read_text
from seatrial_agent.probes.pci import device_folder
from seatrial_analysis.findings import Action, Kind, State
from seatrial_analysis.gpus import GpuModel, find_gpu
from seatrial_analysis.telemetry import DeviceSample

_LOADED_PERCENT = 50
_FULL_WIDTH = 16
# Taken for granted of a slot that a hypervisor hides.
_LEAST_WIDTH, _LEAST_GENERATION = 8, 3
_GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}  # by GT/s
# DCGM's limit for generation 3. It doubles with each generation, as the bits do.
_REPLAYS_PER_LANE_MINUTE = 0.48
# The longer one is for checks that come minutes apart.
_REPLAY_WINDOWS = ((1, "replays_1", "a minute"), (10, "replays_10", "10 minutes"))
_UNTOLD = "a virtual machine cannot tell whether that is the slot's limit or a fault"


class _Slot(NamedTuple):
    """The most that it can do, as far as is known."""

    width: int | None
    generation: int | None
    guessed: bool = False


class Pcie(CardProbe):
    name = "PCIe"
    kind = Kind.PCIE

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._slots: dict[str | None, _Slot] = {}

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        model = find_gpu(card.device.model)
        if model is None or model.pcie_width is not None:
            socketed = model is not None and model.board_nvlinks > 0
            guess = card.vitals.virtual and not socketed
            slot = _slot_of_guest(card, cards) if guess else self._slot(card, look.root)
            yield from _width(card, model, socketed, slot)
            yield from _generation(card, slot)
        yield from _replays(card, look.now_s)

    def _slot(self, card: Card, root: Path) -> _Slot:
        """As the port above the card reports it."""
        address = card.device.pci
        if address not in self._slots:
            port = device_folder(root, address or "none") / ".."
            width = read_text(port / "max_link_width")
            speed = read_text(port / "max_link_speed").partition(" ")[0].removesuffix(".0")
            self._slots[address] = _Slot(int(width) if width.isdecimal() else None, _GENERATIONS.get(speed))
        return self._slots[address]


def _slot_of_guest(card: Card, cards: Sequence[Card]) -> _Slot:
    """A hypervisor makes up the port above a card, so only like cards show what a slot can do."""
    twins = [each for each in cards if each.device.model == card.device.model]
    width = max(each.sample.pcie_width or 0 for each in twins)
    generation = max(max(each.sample.pcie_generation or 0, each.memory.get("fastest", 0)) for each in twins)
    return _Slot(max(width, _LEAST_WIDTH), max(generation, _LEAST_GENERATION), guessed=True)


def _width(card: Card, model: GpuModel | None, socketed: bool, slot: _Slot) -> Iterator[Remark]:
    width, vitals, memory = card.sample.pcie_width, card.vitals, card.memory
    if not width:
        return
    widest = memory["widest"] = max(width, memory.get("widest", 0))
    made_for = model.pcie_width if model else None
    if socketed:
        possible = made_for or 0
    else:
        possible = min(vitals.pcie_max_width or 0, made_for or _FULL_WIDTH, slot.width or _FULL_WIDTH)
    expected = max(possible, widest)
    if width >= expected:
        memory.pop("narrow", None)
        if made_for and width < made_for and vitals.pcie_max_width:
            lanes = f"{width} of its {made_for} PCIe lanes"
            yield card.note(f"it has {lanes}; {_UNTOLD}" if slot.guessed else f"its slot gives it {lanes}")
        return
    if not card.before or (card.before.pcie_width or expected) >= expected:
        return
    if _is_loaded(card):
        memory["narrow"] = True
    elif "narrow" not in memory and (model is None or _saves_power(card)):
        return
    # A riser or a hypervisor can hide a slot's true width.
    could_be_wider = widest > width or (socketed and (vitals.pcie_max_width or 0) > width)
    yield card.finding(
        State.FAULTY if could_be_wider and "narrow" in memory else State.WARNING,
        Kind.PCIE,
        f"its PCIe link runs at x{width}; expected x{expected}",
        Action.RESEAT,
        measured=width,
        expected=expected,
        unit="lanes",
        evidence=(
            "seen under load" if "narrow" in memory else "seen idle, and not yet under load",
            f"the widest since the node started is x{widest}",
        ),
        part="width",
    )


def _generation(card: Card, slot: _Slot) -> Iterator[Remark]:
    generation, expected = card.sample.pcie_generation, card.vitals.pcie_max_generation
    if not generation or not expected:
        return
    if generation < expected:
        fastest = max(generation, card.memory.get("fastest", 0))
        expected = max(min(expected, slot.generation or expected), fastest)
    if generation >= expected:
        card.memory["fastest"] = generation
        card.memory.pop("slow", None)
        if expected < (card.vitals.pcie_card_generation or 0):
            held = f"PCIe generation {expected}, where it could run {card.vitals.pcie_card_generation}"
            yield card.note(f"it runs {held}; {_UNTOLD}" if slot.guessed else f"its slot holds it to {held}")
    elif card.before and card.before.pcie_generation == generation and _is_loaded(card):
        # It holds while the card idles, when the generation says nothing.
        card.memory["slow"] = generation
    if slow := card.memory.get("slow"):
        yield card.finding(
            State.WARNING,
            Kind.PCIE,
            f"its PCIe link runs at generation {slow} under load; expected {expected}",
            Action.RESEAT,
            measured=slow,
            expected=expected,
            unit="generation",
            evidence=(_UNTOLD if slot.guessed else f"card and slot can both run generation {expected}",),
            part="generation",
        )


def _is_loaded(card: Card) -> bool:
    return card.before is not None and _works(card.before) and _works(card.sample)


def _works(sample: DeviceSample) -> bool:
    if sample.utilization_percent is None:  # as with MIG
        return bool(sample.process_count)
    return sample.utilization_percent >= _LOADED_PERCENT


def _saves_power(card: Card) -> bool:
    return (card.sample.pcie_generation or 0) < min(card.vitals.pcie_max_generation or 0, 3)


def _replays(card: Card, now_s: float) -> Iterator[Remark]:
    generation = max(card.vitals.pcie_max_generation or 0, card.sample.pcie_generation or 0, 3)
    lanes = card.vitals.pcie_max_width or _FULL_WIDTH
    per_minute = _REPLAYS_PER_LANE_MINUTE * lanes * 2 ** (generation - 3)
    over = None
    for minutes, key, span in _REPLAY_WINDOWS:
        rise = recent_rise(card.memory, key, card.sample.pcie_replays, now_s, 60.0 * minutes)
        limit = int(per_minute * minutes)
        if peak := card.peak(f"{key}_peak", rise, limit + 1):
            over = peak, limit, span
    if over:
        peak, limit, span = over
        yield card.finding(
            State.WARNING,
            Kind.PCIE,
            f"{peak} or more PCIe replays in {span}; expected at most {limit}",
            Action.RESEAT,
            measured=peak,
            expected=limit,
            unit=f"replays in {span}",
            evidence=(f"the limit is that of {lanes} lanes of generation {generation}",),
            part="replays",
        )
