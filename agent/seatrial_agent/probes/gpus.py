"""The node's GPUs: NVML's list, set against the PCI bus and against what was there before."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatrial_agent.probes.busy import why_busy
from seatrial_agent.probes.files import read_text
from seatrial_agent.probes.nvml.client import NvmlClient
from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_agent.probes.pci import PciGpu, address_order, read_pci_gpus
from seatrial_agent.probes.selection import Selection
from seatrial_agent.probes.visibility import NVIDIA_DRIVER, Inspection, why_hidden
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem, Inventory
from seatrial_analysis.telemetry import DeviceSample

_UNLISTED = "the driver no longer lists this GPU"
# Both in poll timeouts. A new child costs as much as a hundred polls, and may take long to start.
_RETRY_AFTER = 3
_RELIST_AFTER = 30
# Every second sample, even if that comes a little early.
_VITALS_PERIOD_S = 1.9


class Gpus:
    def __init__(
        self,
        *,
        only_gpus: Sequence[str] | None,
        system_root: Path,
        poll_timeout_s: float,
        start_timeout_s: float,
    ) -> None:
        self._selection = None if only_gpus is None else Selection(only_gpus)
        self._root = system_root
        self._poll_timeout_s = poll_timeout_s
        self._nvml = NvmlClient(poll_timeout_s=poll_timeout_s, start_timeout_s=start_timeout_s)
        self._present: bool | None = None  # once true, for good: losing every GPU does not make a CPU node
        self._bus: tuple[PciGpu, ...] = ()
        self._known: dict[str, Device] = {}
        self._ever_listed: set[str | None] = set()  # PCI addresses
        self._inspections: dict[str, Inspection] = {}
        self._sampled: list[str] = []
        self._vitals: dict[str, CardVitals] = {}
        self._vitals_due_s = 0.0
        self._relist_at_s: float | None = None
        self.lists_none = False  # at the last look the driver answered, but gave us no card

    async def inventory(self) -> Inventory | None:
        """None on a machine with no NVIDIA hardware. Not for concurrent use."""
        bus = read_pci_gpus(self._root)
        if bus:
            self._present = True
        if self._present is not False:
            inventory = await self._look(bus)
            if self._present is None:
                # A sandbox such as WSL or gVisor has GPUs but shows none on its bus.
                driver_ran = inventory.driver_problem in (DriverProblem.HUNG, DriverProblem.VERSION_MISMATCH)
                self._present = driver_ran or (self._root / "dev/nvidiactl").exists()
            if self._present:
                return inventory
            await self._nvml.stop_child()
        if self._selection is not None:
            self._selection.resolve([], missing_count=0)
        return None

    async def sample(self) -> tuple[DeviceSample, ...]:
        """One sample for each card of the last inventory that had cards. Raises DriverFailure."""
        uuids, asked_at_s = self._sampled, time.monotonic()
        with_vitals = asked_at_s >= self._vitals_due_s
        answer = await self._ask("sample", patiently=True, uuids=uuids, with_vitals=with_vitals)
        samples = {row[0]: DeviceSample(*row) for row, _ in answer}
        if with_vitals:
            self._vitals = {row[0]: CardVitals(row[0], **vitals) for row, vitals in answer if vitals}
            self._vitals_due_s = asked_at_s + _VITALS_PERIOD_S
        for uuid, sample in samples.items():
            if sample.error and sample.temperature_c is None:  # it has fallen silent
                self._vitals.pop(uuid, None)
        return tuple(samples.get(uuid) or DeviceSample(uuid, error=_UNLISTED) for uuid in uuids)

    def vitals(self) -> dict[str, CardVitals]:
        """The latest that `sample` brought, of the cards that answered. Empty while the driver fails."""
        return self._vitals

    async def processes(self) -> dict[str, list[int]] | None:
        """Compute and MPS PIDs, of each card whose list can be read. None if the driver fails."""
        try:
            answer = await self._ask("pids", patiently=True, uuids=self._sampled)
        except DriverFailure:
            return None
        return {uuid: pids for uuid, pids in answer.items() if pids is not None}

    @property
    def waiting_s(self) -> float:
        """For how long the card now being read has not answered. NVML's start does not count."""
        return self._nvml.waiting_s

    async def busy(self) -> dict[str, str]:
        try:
            usages = await self._ask("usage", uuids=self._sampled)
        except DriverFailure:
            return {}  # calling the cards busy would pass a broken driver off as someone's job
        return {usage["uuid"]: why for usage in usages if (why := why_busy(usage, self._root))}

    async def close(self) -> None:
        await self._nvml.close()

    async def _ask(self, ask: str, *, patiently: bool = False, **arguments: object) -> Any:
        """Asked patiently, a driver that has just failed is not tried again."""
        retry_after_s = _RETRY_AFTER * self._poll_timeout_s if patiently else 0.0
        try:
            return await self._nvml.ask(ask, retry_after_s=retry_after_s, **arguments)
        except DriverFailure:
            self._vitals, self._vitals_due_s = {}, 0.0
            raise

    async def _look(self, bus: tuple[PciGpu, ...]) -> Inventory:
        # NVML lists the cards as it starts, so only a new child sees one that has come back.
        if bus != self._bus or (self._relist_at_s is not None and time.monotonic() >= self._relist_at_s):
            self._bus, self._relist_at_s = bus, None
            await self._nvml.stop_child()
        try:
            answer = await self._ask("describe")
            listed = [None if fields is None else _device(fields) for fields in answer["cards"]]
            self._ever_listed |= {card.pci for card in listed if card}
            sound = {card.pci for card in listed if card and card.problem is not DeviceProblem.FAULT}
            doubtful = [gpu for gpu in bus if gpu.address not in sound]
            bound = [gpu.address for gpu in doubtful if gpu.driver == NVIDIA_DRIVER]
            self._inspections = await self._ask("inspect", system_root=str(self._root), addresses=bound)
        except DriverFailure as failure:
            self.lists_none = False
            return self._without_devices(failure, self._hidden(bus))
        return self._reconcile(listed, self._hidden(doubtful), answer["versions"])

    def _reconcile(
        self, listed: list[Device | None], hidden: dict[str, str], versions: dict[str, str]
    ) -> Inventory:
        cards = self._remember([card for card in listed if card], hidden)
        if cards:
            self._present = True
        accounted = {card.pci for card in cards} | hidden.keys()
        missing = [gpu.address for gpu in self._bus if gpu.address not in accounted]
        if cards and not missing and not any(card.problem is DeviceProblem.FAULT for card in cards):
            self._relist_at_s = None
        elif self._relist_at_s is None:
            self._relist_at_s = time.monotonic() + _RELIST_AFTER * self._poll_timeout_s

        self.lists_none = not cards
        if not cards:
            self._sampled = []
            all_hidden = bool(hidden) and not missing
            problem = DriverProblem.NO_PERMISSION if all_hidden else DriverProblem.FAILED
            failure = DriverFailure(problem, "the driver runs but gives this process no GPU")
            return replace(self._without_devices(failure, hidden), versions=versions)

        hidden_addresses = set(hidden)
        if (selection := self._selection) is not None:
            selection.resolve([card.uuid if card else None for card in listed], len(missing))
            hidden_addresses |= {card.pci for card in cards if card.pci and card.uuid not in selection}
            cards = [card for card in cards if card.uuid in selection]
            if not selection.unresolved:  # every chosen card is accounted for, so the missing are not ours
                hidden_addresses.update(missing)
        if (uuids := [card.uuid for card in cards]) != self._sampled:
            self._sampled, self._vitals_due_s = uuids, 0.0
        addresses = tuple(gpu.address for gpu in self._bus)
        return Inventory(
            devices=tuple(cards),
            pci_gpus=addresses,
            hidden_pci_gpus=tuple(address for address in addresses if address in hidden_addresses),
            versions=versions,
        )

    def _remember(self, listed: list[Device], hidden: dict[str, str]) -> list[Device]:
        """The listed cards in PCI order, with lost ones under the identity that they had."""
        now = {card.uuid: card for card in listed}
        taken = {card.pci for card in listed if card.pci}
        for uuid, before in self._known.items():
            card = now.get(uuid)
            if card is None and before.pci not in taken:
                now[uuid] = replace(before, problem=DeviceProblem.FAULT, problem_detail=_UNLISTED)
            elif card is not None and card.problem is DeviceProblem.FAULT:
                now[uuid] = replace(before, problem=card.problem, problem_detail=card.problem_detail)
        self._known = {uuid: card for uuid, card in now.items() if card.pci not in hidden}
        return sorted(self._known.values(), key=lambda card: address_order(card.pci or ""))

    def _hidden(self, candidates: Sequence[PciGpu]) -> dict[str, str]:
        hidden = {}
        for gpu in candidates:
            inspection, was_ours = self._inspections.get(gpu.address), gpu.address in self._ever_listed
            if why := why_hidden(gpu, self._bus, inspection, self._root, was_ours=was_ours):
                hidden[gpu.address] = why
        return hidden

    def _without_devices(self, failure: DriverFailure, hidden: dict[str, str]) -> Inventory:
        module_version = read_text(self._root / "sys/module/nvidia/version")
        details = [failure.detail]
        if module_version and failure.problem in (
            DriverProblem.NOT_INSTALLED,
            DriverProblem.VERSION_MISMATCH,
        ):
            details.append(f"kernel module {module_version} is loaded")
        details += [f"{n} of {len(self._bus)} GPUs: {why}" for why, n in Counter(hidden.values()).items()]
        return Inventory(
            pci_gpus=tuple(gpu.address for gpu in self._bus),
            hidden_pci_gpus=tuple(hidden),
            driver_problem=failure.problem,
            driver_problem_detail="; ".join(details),
            versions={"driver": module_version} if module_version else {},
        )


def _device(fields: dict[str, Any]) -> Device:
    problem = fields.pop("problem")
    model = fields.pop("model") or "unknown NVIDIA GPU"
    return Device(kind=DeviceKind.GPU, model=model, problem=problem and DeviceProblem(problem), **fields)
