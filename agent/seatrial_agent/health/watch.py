"""Runs the checkup for as long as the agent does, and tells the collector what has changed."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from seatrial_agent.hardware import Hardware
from seatrial_agent.health.checkup import Checkup
from seatrial_agent.link import Link
from seatrial_analysis.findings import Note
from seatrial_analysis.health.records import NodeHealth
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.telemetry import Frame, Traffic
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import Report

# A look follows each frame, and comes by itself when there is none.
_LEAST_GAP_S = 0.8
_LONGEST_GAP_S = 1.3
_OVERDUE_GAP_S = 0.5
_KEPT_FRAMES = 3
_REMEMBER_EVERY_S = 60.0
_EVENTS_PER_REPORT = 200


class Watch:
    def __init__(
        self,
        checkup: Checkup,
        hardware: Hardware,
        link: Link,
        own_notes: Callable[[], Sequence[Note]] = tuple,
    ) -> None:
        """`own_notes` are the agent's, beside those of the probes."""
        self._own_notes = own_notes
        self.inventory_in_doubt = asyncio.Event()
        self._checkup, self._hardware, self._link = checkup, hardware, link
        self._inventory = Inventory()
        self._bus_paths: list[str] = []
        self._frames: deque[Frame] = deque(maxlen=_KEPT_FRAMES)
        self._traffic: dict[str, Traffic] = {}
        self._health: NodeHealth | None = None
        self._signs: object = (False, [], [])
        self._settings: object = None
        self._looked_s = self._remembered_s = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def on_inventory(self, inventory: Inventory) -> None:
        self._inventory = inventory
        if root := self._checkup.root:
            self._bus_paths = [f"{root}/sys/bus/pci/devices/{address}" for address in inventory.pci_gpus]

    def on_frame(self, frame: Frame) -> Frame:
        """Returns it with the traffic that was read since the last."""
        if frame.error:
            self._frames.clear()
        else:
            self._frames.append(frame)
        if time.monotonic() - self._looked_s >= _LEAST_GAP_S:
            self._look(_LONGEST_GAP_S)
            self._doubt_inventory(frame)
        if not self._traffic:
            return frame
        traffic, self._traffic = tuple(self._traffic.values()), {}
        return replace(frame, traffic=traffic)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._checkup.remember()
        self._checkup.close()

    def _look(self, next_in_s: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(next_in_s, self._look_unprompted)
        self._looked_s = now_s = time.monotonic()
        outlook = self._checkup.look(self._inventory, tuple(self._frames), self._own_notes())
        for each in outlook.traffic:
            self._traffic[each.name] = each
        for start in range(0, len(outlook.events), _EVENTS_PER_REPORT):
            events = outlook.events[start : start + _EVENTS_PER_REPORT]
            self._link.report(Report(log_events=[to_message(each, types_pb2.LogEvent) for each in events]))
        changed = outlook.health is not self._health
        if changed:
            self._health = outlook.health
            self._link.update_health(to_message(outlook.health, types_pb2.NodeHealth))
        # After the spool has the events: the collector drops a repeat, but cannot make up for a loss.
        if changed or outlook.events or now_s - self._remembered_s > _REMEMBER_EVERY_S:
            self._remembered_s = now_s
            self._checkup.remember()

    def _look_unprompted(self) -> None:
        self._look(_OVERDUE_GAP_S if self._hardware.driver_state().waiting_s else _LONGEST_GAP_S)

    def _doubt_inventory(self, frame: Frame) -> None:
        """Only a new inventory can tell a lost card from a passing error, or tell of a new setting."""
        signs = (
            bool(frame.error),
            [(sample.uuid, sample.error) for sample in frame.devices if sample.error],
            [path for path in self._bus_paths if not os.access(path, os.F_OK)],
        )
        settings = [(card.power_limit_mw, card.mig) for card in self._hardware.vitals().values()]
        if signs != self._signs or settings != (self._settings or settings):
            self.inventory_in_doubt.set()
        self._signs, self._settings = signs, settings
