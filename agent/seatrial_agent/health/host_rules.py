"""What the host's checks judge alike."""

from typing import Any

from seatrial_agent.health.probe import THIS_NODE
from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.xid.records import slot_of

# The kernel survives an uncorrected error by giving up a page or a process, so in time it is an old event.
UNCORRECTED_IS_FAULTY_S = 24 * 3600.0
CORRECTED_WINDOW_S = 3600.0
CORRECTED_LIMIT = 20
EDAC = "sys/devices/system/edac/mc"


def shortage(memory: dict[str, Any], key: str, free_percent: float, opens_below: float) -> float | None:
    """What was free when the shortage began, until twice the limit is free."""
    if free_percent >= 2 * opens_below:
        memory.pop(key, None)
    elif free_percent < opens_below:
        memory.setdefault(key, int(free_percent * 10) / 10)
    return memory.get(key)


def hidden_slots(inventory: Inventory, before: set[str]) -> set[str]:
    """A card does not become ours because it has left the bus, or because the driver fails."""
    hidden = set(map(slot_of, inventory.hidden_pci_gpus))
    return hidden | (before if inventory.driver_problem else before - set(map(slot_of, inventory.pci_gpus)))


def note_of_hidden_gpu(pci: str, reason: str) -> Note:
    """The kernel's log is the whole node's, and another job's card must not fail ours."""
    return Note(THIS_NODE, f"The kernel's log accuses the GPU at {pci}, which is hidden from us: {reason}")


def unchecked(part: str, reason: str, subject: str = THIS_NODE) -> Finding:
    return Finding(subject, State.UNTESTED, Kind.UNCHECKED, reason, Action.CHECK_NODE, part=part)
