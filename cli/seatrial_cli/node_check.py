"""This node's health, once: the agent's own probes, and the collector's rules for one node."""

import asyncio
import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from seatrial_agent.health.catalogue import PROBES
from seatrial_agent.health.checkup import Checkup
from seatrial_agent.health.kmsg import open_kernel_log
from seatrial_agent.health.probe import Memory
from seatrial_agent.probes.machine import Machine
from seatrial_analysis.delivery import card_count, judge_presence
from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Note, Remarks
from seatrial_analysis.health.causes import notes_of, one_for_each_cause, with_subjects
from seatrial_analysis.inventory import Device, DeviceKind, DriverProblem, Inventory
from seatrial_analysis.telemetry import Frame
from seatrial_cli.home import state_folder
from seatrial_collector.labels import label

_FRAMES, _FRAME_GAP_S = 3, 0.1
_POLL_TIMEOUT_S = 10.0
_HOST_PATIENCE_S = 3.0
_HUNG_FACTOR = 4
_KNOWN_CARDS = "known cards"


@dataclass(frozen=True)
class CheckOptions:
    node: str
    system_root: Path
    kernel_log: Path | None
    expected_gpus: int | None
    timeout_s: float
    forget: bool


async def check_node(options: CheckOptions) -> tuple[Inventory, Remarks]:
    node, root, remarks = options.node, options.system_root, Remarks()
    path = None
    try:
        path = state_folder() / "check.json"
        if options.forget:
            path.unlink(missing_ok=True)
    except (InputError, OSError, RuntimeError) as error:
        remarks.notes.append(Note(node, f"nothing is remembered from one check to the next: {error}"))
    machine = Machine(
        name=node,
        system_root=root,
        poll_timeout_s=min(_POLL_TIMEOUT_S, options.timeout_s),
        start_timeout_s=options.timeout_s,
    )
    probes = [probe for probe in PROBES if not probe.slow]
    checkup = Checkup(machine, probes, open_kernel_log(root, options.kernel_log), root, path)
    try:
        known, began_s = checkup.memory.of(_KNOWN_CARDS), time.monotonic()
        inventory = _with_doubt(
            await machine.inventory(), known, time.monotonic() - began_s, options.timeout_s
        )
        frames = await _sample(machine) if card_count(inventory) and not inventory.driver_problem else []
        deadline_s = time.monotonic() + options.timeout_s
        checkup.look(inventory, frames)
        while not checkup.log_is_caught_up and time.monotonic() < deadline_s:
            checkup.look(inventory, frames)
        health = checkup.settle(min(_HOST_PATIENCE_S, options.timeout_s)).health
        inventory, former, most_gpus = _recall(known, inventory)
        checkup.remember()
    finally:
        checkup.close()
        await machine.close()

    record = NodeRecord(node, inventory, former_devices=former)
    due = (
        (most_gpus, "it has had")
        if options.expected_gpus is None
        else (options.expected_gpus, "it should have")
    )
    seen = with_subjects(node, health.findings, (*former, *inventory.devices))
    remarks.findings += one_for_each_cause([*judge_presence(record, *due), *seen])
    remarks.notes += notes_of(node, health.notes)
    if not (card_count(inventory) or inventory.pci_gpus or inventory.driver_problem):
        remarks.notes.append(Note(node, "has no NVIDIA GPU: the rest of it was checked"))
    elif inventory.hidden_pci_gpus:
        hidden = ", ".join(inventory.hidden_pci_gpus)
        remarks.notes.append(
            Note(node, f"has GPUs that are hidden from this process, and unchecked: {hidden}")
        )
    if checkup.memory.error:
        remarks.notes.append(Note(node, f"nothing is remembered for the next check: {checkup.memory.error}"))
    return inventory, remarks


def _with_doubt(inventory: Inventory, memory: Memory, took_s: float, timeout_s: float) -> Inventory:
    """Without persistence mode a sound driver starts slowly, so only one that was quick can hang."""
    if not inventory.driver_problem:
        memory.lasting["start_s"] = took_s
    elif (
        inventory.driver_problem is DriverProblem.HUNG
        and memory.lasting.get("start_s", math.inf) > timeout_s / _HUNG_FACTOR
    ):
        detail = f"{inventory.driver_problem_detail}; it may only be slow: try a longer --timeout"
        return replace(inventory, driver_problem=DriverProblem.UNASKED, driver_problem_detail=detail)
    return inventory


async def _sample(machine: Machine) -> list[Frame]:
    frames: list[Frame] = []
    while len(frames) < _FRAMES:
        await asyncio.sleep(_FRAME_GAP_S if frames else 0)
        if (frame := await machine.sample()).error:
            return []
        frames.append(frame)
    return frames


def _recall(memory: Memory, inventory: Inventory) -> tuple[Inventory, tuple[Device, ...], int]:
    """The inventory with its labels, the cards that are gone, and the most that it has had."""
    known = tuple(Device(kind=DeviceKind.GPU, **card) for card in memory.lasting.get("cards", ()))
    inventory, former = label(inventory, known)
    memory.lasting["most"] = most = max(memory.lasting.get("most", 0), card_count(inventory))
    memory.lasting["cards"] = [
        {name: asdict(card)[name] for name in ("uuid", "model", "label", "serial", "pci")}
        for card in (*former, *inventory.devices)
        if card.kind is DeviceKind.GPU
    ]
    return inventory, former, most
