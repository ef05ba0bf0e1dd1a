"""A card that keeps answering with an error. One that the driver calls lost is in the inventory."""

from seatrial_agent.health.probe import THIS_NODE, Look, Probe, Sight
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.inventory import DeviceProblem


class CardErrors(Probe):
    name = "card errors"

    def look(self, look: Look) -> Sight:
        if len(look.frames) < 2:
            return Sight()
        errors = {sample.uuid: sample.error for sample in look.frames[-1].devices if sample.error}
        if not errors:
            return Sight()
        for frame in look.frames[:-1]:
            failed = {sample.uuid for sample in frame.devices if sample.error}
            errors = {uuid: error for uuid, error in errors.items() if uuid in failed}
        return Sight(
            [
                Finding(
                    THIS_NODE,
                    State.WARNING,
                    Kind.DEVICE_ERROR,
                    f"answers with an error, reading after reading: {errors[card.uuid]}",
                    Action.RESET,
                    uuid=card.uuid,
                )
                for card in look.inventory.devices
                if card.uuid in errors and card.problem is not DeviceProblem.FAULT
            ]
        )
