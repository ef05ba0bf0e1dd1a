"""Spare memory rows, with which Ampere and later cards replace bad ones."""

from collections.abc import Iterator, Sequence

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import Action, Kind, State

_MOST_UNCORRECTED = 512  # DCGM's limit


class RowRemap(CardProbe):
    name = "row remapping"
    kind = Kind.ROW_REMAP

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        vitals = card.vitals
        uncorrected = vitals.remapped_rows_uncorrected or 0
        measured, expected, unit = 1, 0, None
        # Turning MIG on hides a failure, and mends none.
        if vitals.remap_failed:
            self.memory.lasting[card.device.uuid] = True
        elif vitals.remap_failed is not None:
            self.memory.lasting.pop(card.device.uuid, None)
        if card.device.uuid in self.memory.lasting:
            state, action, reason = State.FAULTY, Action.REPLACE, "a bad memory row could not be remapped"
        elif uncorrected >= _MOST_UNCORRECTED:
            state, action = State.FAULTY, Action.REPLACE
            reason = f"{uncorrected} rows remapped for uncorrected errors; expected under {_MOST_UNCORRECTED}"
            measured, expected, unit = uncorrected, _MOST_UNCORRECTED, "rows"
        elif vitals.remap_pending:
            # Until then the driver keeps the row out of use, so new jobs are safe.
            state, action, reason = (
                State.WARNING,
                Action.RESET,
                "a bad memory row waits for a reset to be remapped",
            )
        else:
            if vitals.mig and vitals.remap_pending is None:
                yield card.note("row remapping is not checked, since a card with MIG on does not report it")
            return
        corrected = vitals.remapped_rows_corrected
        rows = f"rows remapped: {uncorrected} for uncorrected errors, {corrected} for corrected ones"
        yield card.finding(
            state,
            self.kind,
            reason,
            action,
            measured=measured,
            expected=expected,
            unit=unit,
            evidence=() if corrected is None else (rows,),
        )
