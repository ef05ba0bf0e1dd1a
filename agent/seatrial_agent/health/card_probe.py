"""What the GPU probes share: each judges card by card, and repeats itself on a card that falls silent."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from seatrial_agent.health.growth import leading_digit
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem
from seatrial_analysis.telemetry import DeviceSample

Remark = Finding | Note


@dataclass(slots=True)
class Card:
    device: Device
    sample: DeviceSample
    before: DeviceSample | None  # of the frame before, if the card answered in it
    vitals: CardVitals
    memory: dict[str, Any]  # the probe's, for this card and this boot

    def finding(self, state: State, kind: Kind, reason: str, action: Action, **details: Any) -> Finding:
        card = self.device
        return Finding(
            THIS_NODE,
            state,
            kind,
            reason,
            action,
            uuid=card.uuid,
            serial=card.serial,
            pci=card.pci,
            **details,
        )

    def note(self, text: str) -> Note:
        return Note(THIS_NODE, f"GPU {self.device.pci or self.device.uuid}: {text}")

    def first(self, key: str, value: Any) -> Any:
        """The value as it was when it stopped being None, so that a finding's words do not waver."""
        if value is None:
            self.memory.pop(key, None)
            return None
        return self.memory.setdefault(key, value)

    def peak(self, key: str, count: int, least: int) -> int:
        """The most that `count` has been since it reached `least`, to one digit. 0 while it is below."""
        if count < least:
            self.memory.pop(key, None)
            return 0
        peak: int = max(self.memory.get(key, least), leading_digit(count))
        self.memory[key] = peak
        return peak


class CardProbe(Probe):
    kind: ClassVar[Kind]
    needs_vitals: ClassVar[bool] = True

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._said: dict[str, list[Remark]] = {}  # by UUID, and THIS_NODE

    @abstractmethod
    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        """`cards` are all that answered, this one among them."""

    def judge_node(self, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        """For a cause that the cards have in common."""
        yield from ()

    def look(self, look: Look) -> Sight:
        if devices := look.inventory.devices:
            for gone in self._said.keys() - {THIS_NODE, *(device.uuid for device in devices)}:
                del self._said[gone]
        cards = self._cards(look)
        for card in cards:
            remarks = self._said[card.device.uuid] = list(self.judge(card, cards, look))
            if card.vitals.unreadable and (why := card.vitals.unreadable.get(self.kind)):
                reason = f"the {self.name} check cannot read the card: {why}"
                unchecked = (State.UNTESTED, Kind.UNCHECKED, reason, Action.CHECK_NODE)
                remarks.append(card.finding(*unchecked, part=self.name, evidence=(why,)))
        if cards:
            self._said[THIS_NODE] = list(self.judge_node(cards, look))
        sight = Sight()
        for remarks in self._said.values():
            for remark in remarks:
                if isinstance(remark, Finding):
                    sight.findings.append(remark)
                else:
                    sight.notes.append(remark)
        return sight

    def _cards(self, look: Look) -> list[Card]:
        if not look.frames:
            return []
        latest = {each.uuid: each for each in look.frames[-1].devices if _answered(each)}
        earlier = look.frames[-2].devices if len(look.frames) > 1 else ()
        before = {each.uuid: each for each in earlier if _answered(each)}
        cards = []
        for device in look.inventory.devices:
            uuid = device.uuid
            vitals = look.cards.get(uuid)
            sound = device.kind is DeviceKind.GPU and device.problem is not DeviceProblem.FAULT
            if uuid in latest and sound and (vitals or not self.needs_vitals):
                memory = self.memory.of_boot.setdefault(uuid, {})
                cards.append(Card(device, latest[uuid], before.get(uuid), vitals or CardVitals(uuid), memory))
        return cards


def _answered(sample: DeviceSample) -> bool:
    """One call that fails must not hide what the others say."""
    return not sample.error or sample.memory_used_bytes is not None or sample.temperature_c is not None
