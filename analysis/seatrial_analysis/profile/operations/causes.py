"""Why compute is uneven: a slow rank, uneven batches or a long stage. Only the first accuses anything."""

from dataclasses import dataclass

import numpy as np

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, State
from seatrial_analysis.profile.amounts import capitalised, seconds_text, some
from seatrial_analysis.profile.operations.graph import Graph
from seatrial_analysis.profile.operations.layout import Layout
from seatrial_analysis.profile.operations.pace import Pace, paces
from seatrial_analysis.profile.operations.table import Ints, Seconds, labels, medians, totals
from seatrial_analysis.wording import count

_MIN_COST = 0.01  # of the step, for a finding
MIN_TOLD = 0.02  # of the step, for a cause to be named
_PRICED_RANKS = 32  # each takes a replay
_UNEVEN_STAGES = 1.025
_STAGE_REMEDY = "that is how the model is split, and no rank is blamed. Move layers to the shorter stages"


@dataclass(frozen=True, slots=True)
class Causes:
    sentence: str
    findings: list[Finding]
    notes: list[Note]


def evened(layout: Layout, durations_s: Seconds, team: Ints) -> Seconds:
    """With each step's compute spread evenly over the ranks of a team, and over their micro-batches."""
    rows = layout.computes
    lane = labels(layout.lane[rows])
    crew = labels(layout.step[rows], team[layout.rank[rows]])
    alike = labels(crew, layout.type_of[rows])
    even_s = (totals(alike, durations_s[rows]) / np.bincount(alike))[alike]
    # Ranks may differ in how many operations they have, too.
    members = totals(crew, 1 / np.bincount(lane)[lane])
    fair_s, own_s = (totals(crew, even_s) / members)[crew], totals(lane, even_s)[lane]
    result = durations_s.copy()
    result[rows] = even_s * np.divide(fair_s, own_s, out=np.ones_like(own_s), where=own_s > 0)
    return result


def role_of(layout: Layout, rank: int) -> str:
    if not layout.has_roles:
        return "unknown stage"
    return f"stage {layout.stage_numbers[layout.stage[rank]]}" if layout.stages > 1 else "data-parallel"


def find_causes(layout: Layout, graph: Graph, durations_s: Seconds, step_s: float) -> Causes:
    """Causes are taken away one after another, so that no second is put down to two."""
    if not layout.has_roles:
        text = "the table has sends but no stage column, so no rank was compared with another; add the column"
        return Causes("", [], [Note(FLEET, text)])
    compared = paces(layout)
    told: list[tuple[float, str]] = []
    findings, notes, mended_s = _stragglers(layout, graph, durations_s, step_s, compared)
    mended_step_s = graph.replay(mended_s)
    if findings:
        names = some([finding.subject.replace("rank", "rank ") for finding in findings])
        verb = "is" if len(findings) == 1 else "are"
        cost_s = graph.replay(durations_s) - mended_step_s
        told.append((cost_s, f"{names} {verb} slower than ranks that do the same work"))

    even_step_s = graph.replay(evened(layout, mended_s, np.zeros_like(layout.stage)))
    stages = _stages(layout, mended_s)
    staged_step_s = graph.replay(evened(layout, mended_s, layout.stage)) if stages else even_step_s
    priced = [(mended_step_s - staged_step_s, *_batches(layout, compared))]
    if stages:
        priced.append((staged_step_s - even_step_s, stages, _STAGE_REMEDY))
    for cost_s, cause, detail in priced:
        if cost_s >= MIN_TOLD * step_s:
            told.append((cost_s, cause))
            notes.append(Note(FLEET, f"{cause}, which costs {cost(cost_s, step_s)}; {detail}"))
    if lone := np.flatnonzero(np.bincount(layout.stage)[layout.stage] == 1).tolist():
        names = some([f"rank {layout.rank_numbers[rank]}" for rank in lone])
        text = f"no other rank does the work of {names}, so slow hardware there cannot be told from more work"
        notes.append(Note(FLEET, text))
    sentence = "; ".join(cause for _, cause in sorted(told, reverse=True))
    return Causes(sentence and f"{capitalised(sentence)}.", findings, notes)


def cost(cost_s: float, step_s: float) -> str:
    return f"{seconds_text(cost_s)} a step ({cost_s / step_s:.0%})"


def _stragglers(
    layout: Layout, graph: Graph, durations_s: Seconds, step_s: float, compared: list[Pace]
) -> tuple[list[Finding], list[Note], Seconds]:
    """Also the durations with the stragglers at their peers' pace."""
    slow = sorted((pace for pace in compared if pace.is_straggler), key=lambda pace: -pace.ratio)

    def mended(which: list[Pace]) -> Seconds:
        scale = np.ones(layout.ranks)
        for pace in which:
            scale[pace.rank] = min(1.0, pace.expected_s / pace.measured_s)
        return np.where(layout.computes, durations_s * scale[layout.rank], durations_s)

    findings, notes, blamed = [], [], []
    base_s = graph.replay(mended(slow))
    cost_s = 0.0
    for place, pace in enumerate(slow):
        # By itself, since one straggler hides another.
        if place < _PRICED_RANKS:
            cost_s = graph.replay(mended([other for other in slow if other is not pace])) - base_s
        if cost_s >= _MIN_COST * step_s:
            blamed.append(pace)
            price = ("" if place < _PRICED_RANKS else "roughly ") + cost(cost_s, step_s)
            findings.append(_finding(layout, pace, price))
        else:
            notes.append(
                Note(_subject(layout, pace), f"{_slower(layout, pace)}, but the step hardly waits for it")
            )
    for pace in compared:
        if pace.is_unproven:
            text = f"{_slower(layout, pace)}, but in only {count(pace.steps, 'step')}; trace more of them"
            notes.append(Note(_subject(layout, pace), text))
    return findings, notes, mended(blamed)


def _subject(layout: Layout, pace: Pace) -> str:
    return f"rank{layout.rank_numbers[pace.rank]}"


def _slower(layout: Layout, pace: Pace) -> str:
    where = f" in {role_of(layout, pace.rank)}" if layout.stages > 1 else ""
    return (
        f"computes {pace.measured_s / pace.expected_s:.2f} times as long as its {count(pace.peers, 'peer')}"
        f"{where}, and is slower on {pace.slower_share:.0%} of {pace.micro_batches:,} micro-batches"
    )


def _finding(layout: Layout, pace: Pace, price: str) -> Finding:
    return Finding(
        _subject(layout, pace),
        State.WARNING,
        Kind.STRAGGLER,
        f"{_slower(layout, pace)}; that costs {price}",
        Action.RETEST,
        measured=pace.measured_s,
        expected=pace.expected_s,
        unit="s a micro-batch",
        evidence=(
            f"slower in {pace.slow_steps:,} of {count(pace.steps, 'step')}",
            "the other stages are not as slow on the same micro-batches"
            if pace.has_witness
            else "no other stage sees its micro-batches: check that it is not always given longer ones",
            "the cost is modelled, by replaying the steps with this rank at its peers' pace",
        ),
    )


def _batches(layout: Layout, compared: list[Pace]) -> tuple[str, str]:
    others = [pace for pace in compared if not pace.is_straggler]
    if lasting := [pace for pace in others if pace.is_lasting and pace.follows_batches]:
        names = some([str(layout.rank_numbers[pace.rank]) for pace in lasting])
        return (
            "batches are uneven: the same replica is slow on every stage for the same micro-batches",
            f"no rank is blamed. Balance sequence lengths; if ranks {names} share a host, test that too",
        )
    if any(pace.is_unproven for pace in others):
        return "ranks that do the same work differ in speed", "there are too few steps to say why"
    spells = [pace for pace in others if pace.slow_steps and not pace.follows_batches]
    if len(spells) == 1:
        (pace,) = spells
        return (
            f"rank {layout.rank_numbers[pace.rank]} is slow in {pace.slow_steps:,} of {pace.steps:,} steps",
            "that is too seldom to blame it. Trace more steps, and look at its clocks and its host's load",
        )
    return (
        "batches are uneven: slowness moves between ranks and micro-batches",
        "no rank is blamed. Balance sequence lengths, and look for pauses that the table does not show",
    )


def _stages(layout: Layout, durations_s: Seconds) -> str:
    """Empty if they are even. By medians, so that one rank's slow spell is not put down to its stage."""
    _, first = np.unique(layout.lane, return_index=True)
    stage_s = medians(
        labels(layout.stage[layout.rank[first]]), totals(layout.lane, durations_s * layout.computes)
    )
    if stage_s.max() <= _UNEVEN_STAGES * stage_s.min():
        return ""
    longest = int(stage_s.argmax())
    usual_s = float(np.median(np.delete(stage_s, longest)))
    if usual_s <= 0 or stage_s[longest] <= _UNEVEN_STAGES * usual_s:
        return (
            f"the pipeline is unbalanced: stage {layout.stage_numbers[stage_s.argmin()]} has too little to do"
        )
    place = {0: ", the first,", layout.stages - 1: ", the last,"}.get(longest, "")
    return (
        f"the pipeline is unbalanced: stage {layout.stage_numbers[longest]}{place} computes "
        f"{stage_s[longest] / usual_s:.2f} times as long as the other stages"
    )
