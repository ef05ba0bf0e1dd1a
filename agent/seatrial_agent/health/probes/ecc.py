"""Memory errors since the driver loaded. A card's lifetime totals accuse nothing."""

from collections.abc import Iterator, Sequence

from seatrial_agent.health.card_probe import Card, CardProbe, Remark
from seatrial_agent.health.growth import recent_rise
from seatrial_agent.health.probe import Look
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.wording import count

_NEW_FOR_S = 3600.0
_CORRECTED_WINDOW_S = 600.0
_CORRECTED_LIMIT = 100


class Ecc(CardProbe):
    name = "ECC"
    kind = Kind.ECC
    needs_vitals = False

    def judge(self, card: Card, cards: Sequence[Card], look: Look) -> Iterator[Remark]:
        if card.vitals.ecc_enabled is False:
            yield card.note("ECC is off, so memory errors go unseen")
        if finding := _uncorrected(card, look.now_s):
            yield finding

        rise = recent_rise(
            card.memory, "corrected", card.sample.ecc_corrected, look.now_s, _CORRECTED_WINDOW_S
        )
        if peak := card.peak("corrected_peak", rise, _CORRECTED_LIMIT):
            yield card.finding(
                State.WARNING,
                Kind.ECC,
                f"{peak} or more corrected memory errors in 10 minutes; expected under {_CORRECTED_LIMIT}",
                Action.MONITOR,
                measured=peak,
                expected=_CORRECTED_LIMIT,
                unit="errors in 10 min",
                evidence=("no data were harmed, but a cell that keeps failing may come to fail for good",),
                part="corrected",
            )
        if card.vitals.sram_threshold_exceeded:
            yield card.finding(
                State.FAULTY,
                Kind.ECC,
                "its SRAM has had more uncorrected errors than NVIDIA's threshold allows",
                Action.REPLACE,
                measured=1,
                expected=0,
                evidence=("nvidia-smi -q -d ECC shows SRAM Threshold Exceeded: Yes",),
                part="SRAM",
            )


def _uncorrected(card: Card, now_s: float) -> Finding | None:
    total = card.sample.ecc_uncorrected
    new = recent_rise(card.memory, "uncorrected", total, now_s, _NEW_FOR_S)
    if total == 0 and new:  # it has been reset
        card.memory["uncorrected"]["rises"].clear()
    if not total:
        return None
    errors = count(total, "uncorrected memory error")
    return card.finding(
        State.FAULTY if new else State.WARNING,
        Kind.ECC,
        f"{errors} since the driver loaded, {'the last' if new else 'none seen'} within the past hour",
        Action.RESET,
        measured=total,
        expected=0,
        unit="errors",
        evidence=("a reset takes the bad memory out of use; replace the card if errors come back",),
        part="uncorrected",
    )
