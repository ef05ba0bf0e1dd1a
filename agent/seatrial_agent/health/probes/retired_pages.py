"""Memory pages that cards before Ampere take out of use."""

from collections.abc import Iterator, Sequence

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import Action, Kind, State

_MOST_RETIRED = 63  # DCGM's limit


class RetiredPages(CardProbe):
    name = "retired pages"
    kind = Kind.RETIRED_PAGES

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        vitals = card.vitals
        retired = (vitals.retired_pages_corrected or 0) + (vitals.retired_pages_uncorrected or 0)
        measured, expected, unit = 1, 0, None
        if retired >= _MOST_RETIRED:
            state, action = State.FAULTY, Action.REPLACE
            reason = f"{retired} memory pages are retired; expected under {_MOST_RETIRED}"
            measured, expected, unit = retired, _MOST_RETIRED, "pages"
        elif vitals.retirement_pending_uncorrected:
            state, action = State.FAULTY, Action.REBOOT
            reason = "a memory page that gave an uncorrected error stays in use until a reboot retires it"
        elif vitals.retirement_pending:
            state, action = State.WARNING, Action.REBOOT
            reason = "a bad memory page waits for a reboot to be retired"
        else:
            return
        counts = {
            "uncorrected": vitals.retired_pages_uncorrected,
            "corrected": vitals.retired_pages_corrected,
        }
        evidence = tuple(
            f"pages retired for {kind} errors: {n}" for kind, n in counts.items() if n is not None
        )
        yield card.finding(
            state,
            self.kind,
            reason,
            action,
            measured=measured,
            expected=expected,
            unit=unit,
            evidence=evidence,
        )
