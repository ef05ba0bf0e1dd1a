"""Each card's PCIe link, as it was read while copies loaded it."""

from collections import Counter
from collections.abc import Sequence

from seatrial_analysis.cards.accusations import accuse, outcome_of
from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.cards.norms import PoorLink, Reading, link_was_read, norms_of, poor_link, uses_pcie
from seatrial_analysis.evidence import Unit
from seatrial_analysis.findings import FLEET, Action, Cause, Finding, Kind, Note, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.readings import NUMA_NODE
from seatrial_analysis.wording import count

PCIE_GENERATION, PCIE_WIDTH = "pcie_generation", "pcie_width"  # a unit's figures


def examine_host_link(examination: Examination) -> None:
    if examination.group.device_kind is not DeviceKind.GPU or not examination.measured:
        return
    if uses_pcie(examination.measured[0][0].device):
        _examine_pcie(examination)
    outcomes = [outcome_of(attempt) for _, attempt in examination.measured]
    bound = sum(NUMA_NODE in each.details for each in outcomes if each)
    examination.facts.append(
        f"Copies ran on the card's own NUMA node for {bound:,} of {count(len(outcomes), 'card')}"
    )


def _examine_pcie(examination: Examination) -> None:
    read: list[tuple[Unit, Reading]] = []
    unread = []
    for unit, attempt in examination.measured:
        seen = attempt.conditions[0][1] if attempt.conditions else None
        if seen is None or not link_was_read(seen):
            unread.append(unit.node)
            continue
        read.append((unit, Reading(attempt.conditions[0][0], seen, unit.device)))
        figures = ((PCIE_GENERATION, seen.pcie_generation), (PCIE_WIDTH, seen.pcie_width))
        examination.figures.setdefault(unit.subject, {}).update((k, v) for k, v in figures if v)
    if unread:
        text = (
            f"the PCIe link of {count(len(unread), 'card')} was not read under load, on {fold(set(unread))}"
        )
        examination.remarks.notes.append(Note(FLEET, text, examination.stage.name))
    if not read:
        return
    links = Counter(_name(reading.conditions) for _, reading in read)
    tally = ", ".join(f"{name} on {count(number, 'card')}" for name, number in links.most_common())
    examination.facts.append(f"Under load, the PCIe link was {tally}")

    norms = norms_of(reading for _, reading in read)
    known = {each.subject for each in examination.remarks.findings if each.cause is Cause.PCIE}
    poor = [
        (u, link) for u, reading in read if u.subject not in known and (link := poor_link(reading, norms))
    ]
    if len(poor) == len(read) and len(links) == 1 and len({unit.node for unit, _ in poor}) > 1:
        examination.remarks.findings.append(_by_design(poor, examination.stage.name))
        return
    for unit, link in poor:
        evidence = f"read under load; that leaves it {1 - link.loss:.0%} of the link's bandwidth"
        accuse(examination, unit, _finding(unit.subject, link.text, Action.RESEAT, None, link, evidence))


def _name(seen: Conditions) -> str:
    generation = f"generation {seen.pcie_generation}" if seen.pcie_generation else ""
    return f"{generation} x{seen.pcie_width}".strip() if seen.pcie_width else generation


def _by_design(poor: Sequence[tuple[Unit, PoorLink]], stage: str) -> Finding:
    link = poor[0][1]
    reason = (
        f"the PCIe links of all {len(poor):,} cards ran at x{link.measured:g}; expected x{link.expected:g}"
    )
    evidence = f"on {fold({unit.node for unit, _ in poor})}: look at the slots, risers and BIOS settings"
    return _finding(FLEET, reason, Action.FIX_CONFIGURATION, stage, link, evidence)


def _finding(
    subject: str, reason: str, action: Action, stage: str | None, link: PoorLink, evidence: str
) -> Finding:
    figures = link.measured, link.expected, link.unit
    return Finding(
        subject, State.WARNING, Kind.PCIE, reason, action, stage, *figures, (evidence,), cause=Cause.PCIE
    )
