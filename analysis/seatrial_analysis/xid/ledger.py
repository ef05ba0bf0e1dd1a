"""One node's Xids, gathered by card and code, with what has recovered from them since."""

from dataclasses import dataclass

from seatrial_analysis.findings import State
from seatrial_analysis.xid.catalogue import (
    RECOVERY_ACTION,
    REMAP_FAILED,
    Diagnosis,
    classify,
    ends_recovery,
)
from seatrial_analysis.xid.records import OFF_THE_BUS, XidRecord


@dataclass(slots=True)
class Tally:
    """The records of one device, code and severity. Times are on any one clock."""

    record: XidRecord  # the first
    diagnosis: Diagnosis
    first_s: float
    last_s: float
    unreset_s: float  # up to this time, the card is known not to have been reset
    count: int = 0
    recovery: str = ""  # what has happened since: "the driver was reloaded"
    reloaded: bool = False
    doubted: bool | None = None  # nothing shows that it still holds; None until the card is asked

    @property
    def key(self) -> str:
        return _key(self.record, self.diagnosis)

    @property
    def state(self) -> State | None:
        past = self.recovery or self.doubted
        return State.WARNING if past and self.diagnosis.state else self.diagnosis.state

    def recover(self, how: str) -> None:
        """No reset repairs a failed remap."""
        if not self.recovery and self.record.code != REMAP_FAILED:
            self.recovery = how


def _key(record: XidRecord, diagnosis: Diagnosis) -> str:
    return f"{record.kind} {record.pci} {record.code} {diagnosis.state} {diagnosis.action}"


class Ledger:
    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}

    def add(self, record: XidRecord, at_s: float, times: int = 1) -> Tally | None:
        """None where the record only says again, with no Xid, that a card is off the bus."""
        diagnosis = classify(record)
        key = _key(record, diagnosis)
        if record.code == RECOVERY_ACTION:
            self._supersede(record, key)
        tally = self.tallies.get(key)
        if tally is None or tally.recovery:
            tally = self.tallies[key] = Tally(record, diagnosis, at_s, at_s, at_s)
        tally.last_s, tally.unreset_s = max(tally.last_s, at_s), max(tally.unreset_s, at_s)
        tally.reloaded, tally.doubted = False, None
        if record.implied and tally.count:
            return None
        if tally.record.implied:
            tally.record, tally.count = record, 0
        tally.count += 1 if record.implied else times
        return tally

    def driver_loaded(self) -> None:
        for tally in self.tallies.values():
            # The driver loads without a card that is off the bus, and says so just before.
            if tally.record.code == OFF_THE_BUS:
                tally.reloaded = True
            else:
                tally.recover("the driver was reloaded")

    def rebooted(self) -> None:
        for tally in self.tallies.values():
            tally.recover("the node was rebooted")

    def _supersede(self, record: XidRecord, key: str) -> None:
        for tally in [each for each in self.tallies.values() if each.record.pci == record.pci]:
            if ends_recovery(record):
                tally.recover("the driver withdrew its call for a reset")
            elif tally.record.code == RECOVERY_ACTION and tally.key != key:
                tally.recover("the driver changed its recovery action")
