"""What the driver itself says must be done before a card works again."""

from collections.abc import Iterator, Sequence

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import Action, Kind, State

_ACTIONS = {
    1: (State.FAULTY, Action.RESET, "a reset of the card"),
    2: (State.FAULTY, Action.REBOOT, "a reboot of the node"),
    3: (State.FAULTY, Action.RESET, "an end to the card's peer-to-peer traffic"),
    4: (State.FAULTY, Action.RESET, "the card to be drained and then reset"),
    5: (State.WARNING, Action.CHECK_NODE, "a recovery of the IMEX domain"),
    6: (State.FAULTY, Action.RESET, "a reset of the card's bus"),
    7: (State.FAULTY, Action.REBOOT, "a reboot of the whole system"),
}
_UNKNOWN = (State.WARNING, Action.CHECK_NODE, "a recovery that this version of Seatrial does not know")


class Recovery(CardProbe):
    name = "recovery action"
    kind = Kind.RECOVERY

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        if number := card.vitals.recovery_action:
            state, action, wish = _ACTIONS.get(number, _UNKNOWN)
            evidence = (f"NVML's recovery action is {number}; the kernel log's Xid messages say why",)
            yield card.finding(
                state,
                self.kind,
                f"the driver asks for {wish}",
                action,
                measured=number,
                expected=0,
                evidence=evidence,
            )
