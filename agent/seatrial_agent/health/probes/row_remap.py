"""Spare memory rows, with which Ampere and later cards replace bad ones."""

from collections.abc import Iterator, Sequence
from functools import partial

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import Action, Kind, State

_MOST_UNCORRECTED = 512  # DCGM's limit


class RowRemap(CardProbe):
    name = "row remapping"
    kind = Kind.ROW_REMAP

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        vitals = card.vitals
        corrected, uncorrected = vitals.remapped_rows_corrected, vitals.remapped_rows_uncorrected or 0
        rows = f"rows remapped: {uncorrected} for uncorrected errors, {corrected} for corrected ones"
        finding = partial(card.finding, measured=1, expected=0, evidence=() if corrected is None else (rows,))
        # Turning MIG on hides a failure, and mends none.
        if vitals.remap_failed:
            self.memory.lasting[card.device.uuid] = True
        elif vitals.remap_failed is not None:
            self.memory.lasting.pop(card.device.uuid, None)
        if card.device.uuid in self.memory.lasting:
            yield finding(State.FAULTY, self.kind, "a bad memory row could not be remapped", Action.REPLACE)
        elif uncorrected >= _MOST_UNCORRECTED:
            reason = f"{uncorrected} rows remapped for uncorrected errors; expected under {_MOST_UNCORRECTED}"
            figures = {"measured": uncorrected, "expected": _MOST_UNCORRECTED, "unit": "rows"}
            yield finding(State.FAULTY, self.kind, reason, Action.REPLACE, **figures)
        elif vitals.remap_pending:
            # Until then the driver keeps the row out of use, so new jobs are safe.
            reason = "a bad memory row waits for a reset to be remapped"
            yield finding(State.WARNING, self.kind, reason, Action.RESET)
        elif vitals.mig and vitals.remap_pending is None:
            yield card.note("row remapping is not checked, since a card with MIG on does not report it")
