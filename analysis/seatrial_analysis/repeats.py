"""One cause that shows in several stages, or in several ways, is one finding, or one note."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from seatrial_analysis.findings import FLEET, Action, Cause, Finding, Kind, Note, State, gravity
from seatrial_analysis.wording import listed

_FOLDED = {
    Kind.SLOW,
    Kind.BELOW_FLOOR,
    Kind.STRAGGLER,
    Kind.DECAY,
    Kind.THERMAL,
    Kind.POWER_BRAKE,
    Kind.PCIE,
    Kind.ECC,
    Kind.DEVICE_ERROR,
}
_OF_THE_CLOCK = (Cause.HEAT, Cause.POWER_LIMIT, Cause.LOW_CLOCKS)
_LOSS_MARGIN = 0.05
# How the notes begin that name their stage.
_NAMING_A_STAGE = ("was left out of {}:", "is untested in {} too:", "{} left out ")
_OF_SYMPTOMS = ("had ", "again had ")  # whose figures differ from stage to stage
_NUMBER = re.compile(r"[0-9]+(?:,[0-9]{3})*")

Key = tuple[str, Cause] | tuple[str, Kind, Cause | None] | int


def fold_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """Takes them in the order of their stages. The first of each cause stays; the rest become evidence."""
    alike: dict[Key, list[Finding]] = {}
    for index, finding in enumerate(findings):
        key = _key(finding)
        # A node whose traffic crosses a card's poor link, which is known already.
        if (
            finding.cause is Cause.PCIE
            and (card := (f"{finding.subject}/{finding.part}", Cause.PCIE)) in alike
        ):
            key = card
        # Kernels drive a card's links, so what holds its clock down slows them by up to as much.
        for card in ((finding.subject, cause) for cause in _OF_THE_CLOCK if finding.kind is Kind.LINK):
            if card in alike and _loss(finding) <= _loss(alike[card][0]) + _LOSS_MARGIN:
                key, finding = card, replace(finding, action=alike[card][0].action)
        alike.setdefault(key or index, []).append(finding)
    return [_folded(each) if len(each) > 1 else each[0] for each in alike.values()]


def fold_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Like notes become one that lists their stages, and has the first as its own. The fleet's come first."""
    alike: dict[tuple[str, str, str] | int, list[Note]] = {}
    for index, note in enumerate(notes):
        opening, rest = _split(note)
        gist = _NUMBER.sub("0", rest) if rest.startswith(_OF_SYMPTOMS) else rest
        alike.setdefault((note.subject, opening, gist) if note.stage else index, []).append(note)
    folded = (note for each in alike.values() for note in _folded_notes(each))
    return tuple(sorted(folded, key=lambda note: note.subject != FLEET))


def _split(note: Note) -> tuple[str, str]:
    """The words that name its stage, as a template, and the rest."""
    for opening in _NAMING_A_STAGE:
        if note.text.startswith(words := opening.format(note.stage)):
            return opening, note.text.removeprefix(words)
    return "", note.text


def _folded_notes(notes: Sequence[Note]) -> Sequence[Note]:
    stages = [each.stage or "" for each in notes]
    if len(set(stages)) == 1:
        return notes
    opening, rest = _split(notes[0])
    if opening:
        text = opening.format(listed(stages)) + rest
    elif len({each.text for each in notes}) == 1:
        text = f"{rest} (in {listed(stages)})"
    else:
        worst = max(notes, key=lambda each: [float(n.replace(",", "")) for n in _NUMBER.findall(each.text)])
        text = f"{worst.text} (in {worst.stage}; the like in {listed(s for s in stages if s != worst.stage)})"
    return [replace(notes[0], text=text)]


def _loss(finding: Finding) -> float:
    return 1 - finding.measured / finding.expected if finding.measured and finding.expected else 0.0


def _key(finding: Finding) -> Key | None:
    if finding.kind is Kind.CORRUPT and finding.subject != FLEET:
        return finding.subject, finding.kind, None
    if finding.state is not State.WARNING or finding.kind not in _FOLDED or finding.cause is None:
        return None
    if finding.subject == FLEET:
        return FLEET, finding.kind, finding.cause
    return finding.subject, finding.cause


def _folded(findings: Sequence[Finding]) -> Finding:
    kept = min(findings, key=lambda each: each.state.rank)
    gravest = max(findings, key=lambda each: (gravity(each.state, each.action), each.action != Action.RETEST))
    others = [f"also in {each.stage}: {each.reason}{_figures(each)}" for each in findings if each is not kept]
    return replace(kept, action=gravest.action, evidence=(*kept.evidence, *others))


def _figures(finding: Finding) -> str:
    of_speed = finding.kind in (Kind.SLOW, Kind.BELOW_FLOOR) and finding.evidence
    return f" ({finding.evidence[0]})" if of_speed else ""
