import threading
from pathlib import Path

from seatrial_agent.health.probe import Look, Memory, Probe, Sight
from seatrial_agent.health.turns import Turns
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.inventory import Inventory

FULL = Finding("", State.WARNING, Kind.DISK, "full", Action.FREE_SPACE)


class Scripted(Probe):
    name, blocks = "disks", True

    def look(self, look):
        self.memory.of_boot["steps"].pop(0)()
        return Sight([FULL])


def kinds_after(turns, now_s, wait_s=30):
    turns.offer(Look(now_s, 0, Path(), Inventory()))
    turns.wait(wait_s)
    return [finding.kind for finding in turns.sight(now_s, patience_s=10).findings]


def test_a_probe_that_hangs_or_fails_is_unchecked_and_its_findings_stay():
    mended = threading.Event()
    turns = Turns(Scripted(Memory({"steps": [int, mended.wait, lambda: 1 / 0, int]})), Memory())

    assert kinds_after(turns, 0) == kinds_after(turns, 1, wait_s=0) == ["disk"]
    assert kinds_after(turns, 11, wait_s=0) == ["disk", "unchecked"]
    mended.set()
    turns.wait(30)
    assert kinds_after(turns, 12) == ["disk", "unchecked"]
    assert kinds_after(turns, 13) == ["disk"]
    turns.close()
