"""A pretend node's kernel log, with a record for each Xid that was injected."""

from collections.abc import Sequence
from typing import Any

from seatrial_agent.health.log_source import LogRecord
from seatrial_analysis.inventory import Device
from seatrial_simulator.faults import Fault, FaultKind


class PretendKernelLog:
    """Implements `LogSource`."""

    def __init__(self, cards: Sequence[Device], faults: Sequence[Fault]) -> None:
        lines = [
            f"NVRM: Xid (PCI:{(card.pci or '').removesuffix('.0')}): {fault.amount:.0f}, (simulated)"
            for fault in faults
            for index, card in enumerate(cards)
            if fault.kind is FaultKind.XID and fault.gpu in (None, index)
        ]
        self._records = [LogRecord(f"simulated {n}: {text}", 0.0, text) for n, text in enumerate(lines)]

    def read(self, position: dict[str, Any]) -> list[LogRecord]:
        unread, position["read"] = self._records[position.get("read", 0) :], len(self._records)
        return unread

    def close(self) -> None:
        """There is nothing to let go of."""
