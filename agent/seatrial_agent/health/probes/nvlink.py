"""NVLinks that are down, against what the model and its board should have, and links that gather errors."""

from collections.abc import Iterator, Sequence

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.growth import recent_rise
from seatrial_agent.health.probe import THIS_NODE, Look
from seatrial_agent.health.probes.fabric import manager_is_missing
from seatrial_agent.probes.vitals import FABRIC_COMPLETE, FABRIC_STARTING, NO_FABRIC_TO_JOIN
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.health.records import NVLINK_CHECK

_WINDOW_S = 600.0
# As in DCGM: any replay or recovery counts, but CRC errors only from 100 a second.
_CRC_WINDOW_S, _CRC_LEAST = 60.0, 6000


class NvLink(CardProbe):
    name = NVLINK_CHECK
    kind = Kind.NVLINK

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        if card.vitals.mig:
            card.memory.pop("most_up", None)
            if _board_links(card):
                yield card.note("its NVLinks are not checked, since MIG turns them off")
            return
        # Links train while the fabric starts. One that never does is the fabric check's to report.
        if card.vitals.fabric_state not in FABRIC_STARTING:
            yield from _links_down(card, cards, look)
        yield from _errors(card, look.now_s)

    def judge_node(self, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        if not _all_dark(cards) or _is_alone(look) or manager_is_missing(look):
            return
        wired = [card for card in cards if _should_have_links(card)]
        starting = look.is_booting or any(card.vitals.fabric_state in FABRIC_STARTING for card in cards)
        if wired and not starting:
            expected = _board_links(wired[0])
            yield Finding(
                THIS_NODE,
                State.WARNING,
                Kind.NVLINK,
                f"no GPU has an NVLink up; expected {expected} on each",
                Action.CHECK_NODE,
                measured=0,
                expected=expected,
                unit="links",
                evidence=("none was seen up since the node started: NVLink may be turned off in the driver",),
                part="links",
            )


def _links_down(card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
    up, board_links = card.vitals.nvlinks_up, _board_links(card)
    seen = card.memory.get("most_up", 0)
    if up is None:
        if seen or (board_links and _most_up_among_twins(card, cards)):
            reason = "the card does not report its NVLinks, though it or its peers have had links up"
            yield from _unchecked(card, reason, Action.CHECK_NODE)
        return
    if len(up) > seen:
        seen = card.memory["most_up"] = len(up)
    if len(up) >= max(seen, board_links or _most_up_among_twins(card, cards)):
        return

    switched = any(map(_is_switched, cards))
    peer_is_out = len(cards) < len(look.inventory.devices) or any(each.vitals.mig for each in cards)
    hidden_peer = not switched and bool(look.inventory.hidden_pci_gpus)
    if (peer_is_out and not switched) or (hidden_peer and len(up) == seen):
        yield card.note("its NVLinks are not counted, since a peer is silent or hidden, or has MIG on")
        return
    state, expected, basis = State.FAULTY, seen, f"it has had {seen} up since the node started"
    if hidden_peer:
        state, basis = State.WARNING, f"{basis}; the cause may be a hidden GPU at their other end"
    elif not _is_alone(look) and not _all_dark(cards):
        peers = _most_up_among_twins(card, cards)
        if switched and board_links:
            expected, basis = board_links, f"the {card.device.model} has {board_links} links"
        # A board without switches may leave links unused, and a virtual machine may get only part of one.
        elif peers > seen and (switched or (board_links and not card.vitals.virtual)):
            expected, basis = peers, f"its peers have up to {peers} links up"
            if up and len(up) == seen and not switched:
                state = State.WARNING
    training = look.is_booting and len(up) == seen and card.vitals.fabric_state != FABRIC_COMPLETE
    if training and (len(up) < expected or (_all_dark(cards) and not _is_alone(look))):
        reason = "its NVLinks are not all up, and may still be training in the minutes after a boot"
        yield from _unchecked(card, reason, Action.RETEST)
        return
    if len(up) >= expected:
        if up and board_links:
            yield card.note(f"{len(up)} of its {board_links} NVLinks are in use, as some boards are wired")
        return
    down = [str(link) for link in range(max(expected, board_links)) if link not in up]
    which = [f"links not up: {', '.join(down)}"] if up and board_links else []
    yield card.finding(
        state,
        Kind.NVLINK,
        f"{len(up)} of {expected} NVLinks are up",
        Action.RESET,
        measured=len(up),
        expected=expected,
        unit="links",
        evidence=(*which, basis, "if a reset does not bring them back, reseat the card or call the vendor"),
        part="links",
    )


def _unchecked(card: Card, reason: str, action: Action) -> Iterator[Remark]:
    """A card whose driver gave an error has this finding already."""
    if Kind.NVLINK not in (card.vitals.unreadable or ()):
        yield card.finding(State.UNTESTED, Kind.UNCHECKED, reason, action, part=NvLink.name)


def _errors(card: Card, now_s: float) -> Iterator[Remark]:
    rises, evidence, total = [], [], 0
    for kind, counts in (card.vitals.nvlink_errors or {}).items():
        window_s, least, span = (
            (_CRC_WINDOW_S, _CRC_LEAST, "a minute") if "CRC" in kind else (_WINDOW_S, 1, "10 minutes")
        )
        rise = recent_rise(card.memory, kind, sum(counts), now_s, window_s)
        if peak := card.peak(f"{kind} peak", rise, least):
            total += peak
            rises.append(f"{peak} or more {kind} in {span}")
            evidence.append(f"{kind} count from {least} in {span}")
            if len(counts) > 1:
                links = ", ".join(str(link) for link, count in enumerate(counts) if count)
                evidence.append(f"links with {kind} since the driver loaded: {links or 'none'}")
    if rises:
        yield card.finding(
            State.WARNING,
            Kind.NVLINK,
            f"its NVLinks gather errors: {', '.join(rises)}",
            Action.MONITOR,
            measured=total,
            expected=0,
            unit="errors",
            evidence=tuple(evidence),
            part="errors",
        )


def _board_links(card: Card) -> int:
    model = find_gpu(card.device.model)
    return model.board_nvlinks if model else 0


def _is_switched(card: Card) -> bool:
    vitals = card.vitals
    in_a_fabric = vitals.fabric_state and vitals.fabric_status != NO_FABRIC_TO_JOIN
    return bool(vitals.nvlinks_to_switches or in_a_fabric)


def _should_have_links(card: Card) -> bool:
    return card.vitals.nvlinks_up is not None and not card.vitals.mig and _board_links(card) > 0


def _most_up_among_twins(card: Card, cards: Sequence[Card]) -> int:
    return max(len(each.vitals.nvlinks_up or ()) for each in cards if each.device.model == card.device.model)


def _is_alone(look: Look) -> bool:
    """A virtual machine with one GPU gets no links."""
    return max(len(look.inventory.pci_gpus), len(look.inventory.devices)) == 1


def _all_dark(cards: Sequence[Card]) -> bool:
    """Nothing shows that NVLink has ever worked here, so no one card is to blame."""
    return not any(
        card.vitals.nvlinks_up
        or card.memory.get("most_up")
        or (card.vitals.fabric_state == FABRIC_COMPLETE and card.vitals.fabric_status == 0)
        for card in cards
    )
