"""A retest's judgement: its own findings, what became of the earlier ones, and what it leaves open."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial_analysis.evidence import RunEvidence
from seatrial_analysis.findings import (
    FLEET,
    STORAGE,
    Action,
    Finding,
    Kind,
    State,
    Verdict,
    condemns_card,
    node_of,
    tally,
    worst_first,
)
from seatrial_analysis.hostlists import fold
from seatrial_analysis.results import FollowUp, Judgement, Resolution
from seatrial_analysis.retests.review import NOT_SEEN_AGAIN, Review
from seatrial_analysis.tallies import open_first

CARRIED_OVER = "carried over: this retest did not settle it"  # a line of evidence
_OPEN = (Resolution.REMAINS, Resolution.UNTESTED)


def follow_up(evidence: RunEvidence, judgement: Judgement) -> Judgement:
    retest = evidence.retest
    if retest is None:
        return judgement
    review = Review(evidence, retest, judgement)
    follow_ups = open_first(FollowUp(each, *review.resolve(each)) for each in retest.findings)
    # Only at the end, since findings decide which nodes the next stage takes.
    carried = [] if evidence.in_progress else list(_carried_over(evidence, retest.run, review, follow_ups))
    findings = worst_first([*judgement.findings, *carried])
    unsettled = carried or any(each.resolution in _OPEN for each in follow_ups)
    verdict = Verdict.INCOMPLETE if unsettled and judgement.verdict is Verdict.PASS else judgement.verdict
    counts = Counter(each.resolution for each in follow_ups)
    results = ", ".join(f"{counts[each]:,} {each}" for each in reversed(Resolution) if counts[each])
    summary = judgement.summary.replace(tally(judgement.findings), tally(findings), 1)
    summary += f" A retest of run {retest.run}, which speaks only for what it tested"
    return replace(
        judgement,
        verdict=Verdict.ABNORMAL if any(map(condemns_card, carried)) else verdict,
        summary=f"{summary}: {results}." if results else f"{summary}.",
        findings=findings,
        retest_of=retest.run,
        follow_ups=tuple(follow_ups),
    )


def open_findings(judgement: Judgement) -> list[Finding]:
    """What a retest of this run has to settle: its own findings, and those that it took over in vain."""
    own = [each for each in judgement.findings if CARRIED_OVER not in each.evidence]
    restated = {_identity(each) for each in own}
    left = [
        each.earlier
        for each in judgement.follow_ups
        if each.resolution is Resolution.UNTESTED and _identity(each.earlier) not in restated
    ]
    return [*own, *left]


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.subject, finding.kind, finding.stage, finding.part, finding.uuid


def _carried_over(
    evidence: RunEvidence, run: int, review: Review, follow_ups: Sequence[FollowUp]
) -> Iterator[Finding]:
    """For what is left open, where none of the run's own findings says why."""
    told = {node for node, findings in review.found.items() if findings}
    for each in follow_ups:
        earlier, node = each.earlier, node_of(each.earlier.subject)
        if each.resolution is Resolution.REMAINS and condemns_card(earlier) and earlier.uuid in review.cards:
            # No lesser finding stands in for it, or the next retest would clear the card.
            place = review.cards[earlier.uuid][0]
            if not any(f.uuid == earlier.uuid and condemns_card(f) for f in review.found[node_of(place)]):
                told.add(node_of(place))
                lines = tuple(dict.fromkeys((NOT_SEEN_AGAIN, *earlier.evidence)))
                yield replace(earlier, subject=place, pci=review.cards[earlier.uuid][1].pci, evidence=lines)
            continue
        if each.resolution not in _OPEN or _is_explained(earlier, evidence, review):
            continue
        told.add(node)
        if each.resolution is Resolution.REMAINS:
            yield replace(earlier, evidence=(each.text, *earlier.evidence))
            continue
        reason = f"{each.text}; as of run {run} it was {earlier.state}: {earlier.reason}"
        yield replace(
            earlier,
            state=State.UNTESTED,
            kind=Kind.NO_DATA,
            reason=reason,
            action=Action.RETEST,
            evidence=(CARRIED_OVER,),
            cause=None,
        )
    if FLEET not in told:
        for stage, nodes in review.owed.items():
            if names := sorted(nodes - told):
                reason = f"{fold(names)} has yet to take {stage}"
                yield Finding(
                    FLEET,
                    State.UNTESTED,
                    Kind.NO_DATA,
                    reason,
                    Action.RETEST,
                    stage,
                    evidence=(CARRIED_OVER,),
                )


def _is_explained(earlier: Finding, evidence: RunEvidence, review: Review) -> bool:
    place = review.cards[earlier.uuid][0] if earlier.uuid in review.cards else earlier.subject
    node = node_of(place)
    if evidence.stopped and (node in evidence.nodes or node == FLEET or node.startswith(STORAGE)):
        return True
    return any(node == place or each.subject in (place, node) for each in review.found[node])
