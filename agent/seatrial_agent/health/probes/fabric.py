"""Whether the cards have joined their NVSwitch fabric, without which CUDA does not start on them."""

import os
from collections.abc import Iterator, Sequence

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import THIS_NODE, Look
from seatrial_agent.probes.files import read_text
from seatrial_agent.probes.vitals import FABRIC_COMPLETE, FABRIC_STARTING, NO_FABRIC_TO_JOIN
from seatrial_analysis.findings import Action, Finding, Kind, Note, State

_GRACE_S = 180.0
_STATES = {1: "has not started", 2: "is under way"}
_NO_FAILURE = (None, 0, NO_FABRIC_TO_JOIN)
_UNHEALTHY, _LIMITED = 2, 3
# Each flag of the health mask has two bits, and 1 means true.
_MASK_FLAGS = {
    0: "degraded bandwidth",
    2: "a route in recovery",
    4: "an unhealthy route",
    6: "an access timeout",
}
_MISCONFIGURED = {
    2: "a wrong system GUID",
    3: "a wrong chassis serial number",
    4: "no partition",
    5: "too few NVLinks",
    6: "incompatible GPU firmware",
    7: "an invalid location",
    8: "an invalid GPU state",
}


class Fabric(CardProbe):
    name = "fabric"
    kind = Kind.FABRIC

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        state = card.vitals.fabric_state
        # A card with MIG on may stay out of the fabric.
        starting = state in FABRIC_STARTING and not card.vitals.mig
        card.first("starting_since_s", look.now_s if starting else None)
        if state == FABRIC_COMPLETE:
            card.memory["joined"] = True
            yield from _health(card)
        elif starting and any(each.vitals.fabric_state == FABRIC_COMPLETE for each in cards):
            if severity := _severity(card, look):
                reason = f"it has not joined the NVLink fabric, as its peers have: that {_STATES[state or 0]}"
                yield card.finding(
                    severity,
                    self.kind,
                    reason,
                    Action.RESET,
                    measured=state,
                    expected=FABRIC_COMPLETE,
                    evidence=_evidence(card),
                )
            else:
                yield card.note("it is still joining the NVLink fabric")

    def judge_node(self, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        joined = any(card.vitals.fabric_state == FABRIC_COMPLETE for card in cards)
        waiting = [] if joined else [card for card in cards if "starting_since_s" in card.memory]
        if manager_is_missing(look):
            yield Finding(
                THIS_NODE,
                State.WARNING,
                self.kind,
                "the node has NVSwitches, and their fabric manager does not run",
                Action.FIX_CONFIGURATION,
                measured=0,
                expected=1,
                unit="processes",
                evidence=("start the nvidia-fabricmanager service, in the driver's version",),
            )
        elif waiting and (severity := _severity(waiting[0], look)):
            # The usual cause is the service's set-up, so this alone drains no node that never had a fabric.
            yield Finding(
                THIS_NODE,
                severity if "joined" in waiting[0].memory else State.WARNING,
                self.kind,
                "no GPU has joined the NVLink fabric, so CUDA cannot start",
                Action.CHECK_NODE,
                measured=waiting[0].vitals.fabric_state,
                expected=FABRIC_COMPLETE,
                evidence=(*_evidence(waiting[0]), "see the log of the nvidia-fabricmanager service"),
            )
        elif waiting:
            yield Note(THIS_NODE, "the NVLink fabric is still starting")
        elif look.inventory.fabric_manager_missing and not joined:
            yield Note(THIS_NODE, "the fabric manager is not checked: the host's processes are out of sight")


def manager_is_missing(look: Look) -> bool:
    if not look.inventory.fabric_manager_missing:
        return False
    # Process 2 is the kernel's own, unless we are in a container or /proc hides others' processes.
    proc = look.root / "proc"
    return not os.path.lexists(proc / "self") or read_text(proc / "2/comm") == "kthreadd"


def _severity(card: Card, look: Look) -> State | None:
    if look.now_s - card.memory["starting_since_s"] >= _GRACE_S:
        return State.FAULTY
    return State.WARNING if "joined" in card.memory else None


def _evidence(card: Card) -> tuple[str, ...]:
    return (f"NVML's fabric state is {card.vitals.fabric_state}, where {FABRIC_COMPLETE} is complete",)


def _health(card: Card) -> Iterator[Remark]:
    vitals = card.vitals
    mask, summary, status = vitals.fabric_health_mask or 0, vitals.fabric_health_summary, vitals.fabric_status
    flags = [name for shift, name in _MASK_FLAGS.items() if mask >> shift & 3 == 1] if mask else []
    if wrong := _MISCONFIGURED.get(mask >> 8 & 0xF):
        state, action, reason = State.WARNING, Action.FIX_CONFIGURATION, f"its NVLink fabric reports {wrong}"
    elif status not in _NO_FAILURE:
        state, action = State.FAULTY, Action.RESET
        reason = f"it failed to join the NVLink fabric, with NVML's error {status}"
    elif summary == _UNHEALTHY:
        state, action, reason = State.FAULTY, Action.CHECK_NODE, "its NVLink fabric is unhealthy"
    elif flags or summary == _LIMITED:
        state, action = State.WARNING, Action.CHECK_NODE
        reason = f"its NVLink fabric reports {' and '.join(flags) or 'limited capacity'}"
    else:
        return
    evidence = (*flags, f"NVML's fabric status is {status}, and its health mask {mask:#x}")
    yield card.finding(state, Kind.FABRIC, reason, action, measured=1, expected=0, evidence=evidence)
