"""Xids and SXids in the kernel's log. docs/xid.md states how their findings open and clear."""

from dataclasses import fields, replace
from typing import Any

from seatrial_agent.health.host_rules import hidden_slots, note_of_hidden_gpu
from seatrial_agent.health.log_source import GAP
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_agent.health.xid_recovery import Recovery
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.health.records import LogEvent
from seatrial_analysis.inventory import DeviceKind, Inventory
from seatrial_analysis.wording import count, printable
from seatrial_analysis.xid.catalogue import classify
from seatrial_analysis.xid.causes import judge_xids, name_of
from seatrial_analysis.xid.ledger import Ledger, Tally
from seatrial_analysis.xid.records import (
    DriverLoad,
    DriverMessages,
    Garbled,
    XidRecord,
    full_address,
    slot_of,
)

EXPIRY_S = 24 * 3600.0  # of warnings and notes
MAX_EVENTS = 100  # in each window, of one device and code
EVENT_WINDOW_S = 3600.0


class Xid(Probe):
    name = "kernel log"

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._messages = DriverMessages()
        self._inventory: Inventory | None = None
        self._hidden_slots: set[str] = set()
        self._ledger = Ledger()
        for saved in memory.of_boot.get("tallies", ()):
            record = XidRecord(**saved["record"])
            tally = Tally(**{**saved, "record": record, "diagnosis": classify(record)})
            self._ledger.tallies[tally.key] = tally
        self._recovery = Recovery(memory.of_boot.setdefault("readings", {}))
        # A card that has left the inventory keeps its name, so that its finding stays the same one.
        self._names: dict[str, list[str | None]] = memory.of_boot.setdefault("names", {})
        self._windows: dict[str, list[float]] = memory.of_boot.setdefault("windows", {})
        self._mishaps: dict[str, dict[str, Any]] = memory.of_boot.setdefault("mishaps", {})

    def look(self, look: Look) -> Sight:
        sight = Sight()
        if look.inventory is not self._inventory:
            self._inventory = look.inventory
            self._hidden_slots = hidden_slots(look.inventory, self._hidden_slots)
            for device in look.inventory.devices:
                if device.pci:
                    self._names[slot_of(device.pci)] = [device.uuid, device.serial]
        tallies = self._ledger.tallies
        self._recovery.notice_resets(look, tallies.values())
        self._read(look, sight)
        if tallies:
            self._recovery.weigh(look, tallies.values())
            self._judge(look.now_s, sight)
            self.memory.of_boot["tallies"] = [_saved(tally) for tally in tallies.values()]
        if self._mishaps:
            self._tell_mishaps(look.now_s, sight)
        if look.log_error:
            self._tell_unreadable(look, sight)
        return sight

    def _read(self, look: Look, sight: Sight) -> None:
        for entry in look.log:
            at_s = look.now_s - entry.age_s
            if entry.text == GAP:
                self._mishap("gap", at_s)
            for index, message in enumerate(self._messages.parse(entry.text)):
                if isinstance(message, DriverLoad):
                    self._ledger.driver_loaded()
                elif isinstance(message, Garbled):
                    self._mishap("garbled", at_s, message.text)
                elif isinstance(message, XidRecord) and (tally := self._ledger.add(message, at_s)):
                    if not self._has_room(tally, look.now_s):
                        self._mishap("storm", at_s)
                        continue
                    sight.events.append(
                        LogEvent(
                            key=f"{entry.key}/{index}" if index else entry.key,
                            at=look.wall_s - entry.age_s,
                            kind=message.kind,
                            code=message.code,
                            pci=full_address(message.pci),
                            origin=tally.diagnosis.origin.value,
                            text=printable(message.text),
                        )
                    )

    def _has_room(self, tally: Tally, now_s: float) -> bool:
        """Each code has its own allowance, so that a storm of one cannot hide another."""
        window = self._windows.get(key := tally.key)
        if window is None or now_s - window[0] > EVENT_WINDOW_S:
            window = self._windows[key] = [now_s, 0]
        window[1] += 1
        return window[1] <= MAX_EVENTS

    def _judge(self, now_s: float, sight: Sight) -> None:
        standing, recovered = [], []
        for key, tally in list(self._ledger.tallies.items()):
            if tally.state is not State.FAULTY and now_s - tally.unreset_s > EXPIRY_S:
                # A fault in doubt is kept: the card may yet show that it holds.
                if tally.recovery or not tally.doubted:
                    del self._ledger.tallies[key]
            elif tally.recovery and tally.state:
                recovered.append(tally)
            else:
                standing.append(tally)
        remarks = judge_xids(standing, lambda _: THIS_NODE)
        for finding in remarks.findings:
            if finding.pci and slot_of(finding.pci) in self._hidden_slots:
                sight.notes.append(note_of_hidden_gpu(finding.pci, finding.reason))
                continue
            if finding.pci and (name := self._names.get(slot_of(finding.pci))):
                finding = replace(finding, uuid=name[0], serial=name[1])
            sight.findings.append(finding)
        sight.notes += remarks.notes
        for pci, recovery in sorted({(tally.record.pci, tally.recovery) for tally in recovered}):
            names = {name_of(t.record): 0 for t in recovered if (t.record.pci, t.recovery) == (pci, recovery)}
            sight.notes.append(
                Note(THIS_NODE, f"{full_address(pci)} logged {', '.join(names)}; {recovery} since")
            )

    def _mishap(self, kind: str, at_s: float, text: str = "") -> None:
        mishap = self._mishaps.setdefault(kind, {"count": 0, "text": printable(text)})
        mishap["count"] += 1
        mishap["at_s"] = at_s

    def _tell_mishaps(self, now_s: float, sight: Sight) -> None:
        for kind, mishap in list(self._mishaps.items()):
            if now_s - mishap["at_s"] > EXPIRY_S:
                del self._mishaps[kind]
            elif kind == "gap":
                text = (
                    "Some of the kernel's messages were lost before they were read, with any Xids among them"
                )
                sight.notes.append(Note(THIS_NODE, text))
            elif kind == "storm":
                text = f"A storm of Xids: {count(mishap['count'], 'record')} counted, but not kept as events"
                sight.notes.append(Note(THIS_NODE, text))
            else:
                reason = f"{count(mishap['count'], 'error')} of the NVIDIA driver could not be understood"
                sight.findings.append(_unchecked(reason, Action.CHECK_NODE, mishap["text"], "Xid format"))

    def _tell_unreadable(self, look: Look, sight: Sight) -> None:
        inventory, error = look.inventory, printable(look.log_error or "")
        if inventory.pci_gpus or self._names or any(d.kind is DeviceKind.GPU for d in inventory.devices):
            reason = "Xids are unchecked: the kernel's log cannot be read"
            sight.findings.append(_unchecked(reason, Action.FIX_CONFIGURATION, error, self.name))
        else:
            sight.notes.append(Note(THIS_NODE, f"The kernel's log is unchecked: {error}"))


def _unchecked(reason: str, action: Action, evidence: str, part: str) -> Finding:
    return Finding(THIS_NODE, State.UNTESTED, Kind.UNCHECKED, reason, action, evidence=(evidence,), part=part)


def _saved(tally: Tally) -> dict[str, Any]:
    saved = {field.name: getattr(tally, field.name) for field in fields(tally) if field.name != "diagnosis"}
    return saved | {
        "record": {field.name: getattr(tally.record, field.name) for field in fields(tally.record)}
    }
