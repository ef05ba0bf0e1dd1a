"""Memory pages that cards before Ampere take out of use."""

from collections.abc import Iterator, Sequence
from functools import partial

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import Action, Kind, State

_MOST_RETIRED = 63  # DCGM's limit


class RetiredPages(CardProbe):
    name = "retired pages"
    kind = Kind.RETIRED_PAGES

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        vitals = card.vitals
        counts = {
            "uncorrected": vitals.retired_pages_uncorrected,
            "corrected": vitals.retired_pages_corrected,
        }
        retired = sum(filter(None, counts.values()))
        evidence = tuple(
            f"pages retired for {kind} errors: {n}" for kind, n in counts.items() if n is not None
        )
        finding = partial(card.finding, measured=1, expected=0, evidence=evidence)
        if retired >= _MOST_RETIRED:
            reason = f"{retired} memory pages are retired; expected under {_MOST_RETIRED}"
            figures = {"measured": retired, "expected": _MOST_RETIRED, "unit": "pages"}
            yield finding(State.FAULTY, self.kind, reason, Action.REPLACE, **figures)
        elif vitals.retirement_pending_uncorrected:
            reason = "a memory page that gave an uncorrected error stays in use until a reboot retires it"
            yield finding(State.FAULTY, self.kind, reason, Action.REBOOT)
        elif vitals.retirement_pending:
            reason = "a bad memory page waits for a reboot to be retired"
            yield finding(State.WARNING, self.kind, reason, Action.REBOOT)
