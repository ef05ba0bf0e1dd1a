"""Is everything there? Each node's inventory against the declaration, its PCI bus and its peers."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem, Inventory
from seatrial_analysis.stats.majority import majority
from seatrial_analysis.wording import count

_DRIVER_PROBLEMS = {
    DriverProblem.NOT_INSTALLED: (State.UNTESTED, "is not installed", Action.FIX_CONFIGURATION),
    DriverProblem.NOT_LOADED: (State.UNTESTED, "is not loaded", Action.FIX_CONFIGURATION),
    DriverProblem.VERSION_MISMATCH: (State.UNTESTED, "differs from its library", Action.FIX_CONFIGURATION),
    DriverProblem.NO_PERMISSION: (State.UNTESTED, "refuses the agent access", Action.FIX_CONFIGURATION),
    DriverProblem.HUNG: (State.FAULTY, "hangs", Action.RESET),
    DriverProblem.FAILED: (State.FAULTY, "fails to start", Action.RESET),
    DriverProblem.UNASKED: (State.UNTESTED, "could not be asked", Action.CHECK_NODE),
}
_DEVICE_PROBLEMS = {
    DeviceProblem.FAULT: (State.FAULTY, Kind.DEVICE_ERROR, "the driver reports a fault", Action.RESET),
    DeviceProblem.MIG: (State.UNTESTED, Kind.UNSUPPORTED, "MIG is on", Action.FIX_CONFIGURATION),
    DeviceProblem.NO_PERMISSION: (State.UNTESTED, Kind.SETUP, "access is denied", Action.FIX_CONFIGURATION),
    DeviceProblem.PROHIBITED: (State.UNTESTED, Kind.SETUP, "compute is prohibited", Action.FIX_CONFIGURATION),
}
# Words of an order that tell no model from another.
_FILLER = re.compile(r"nvidia|tesla|geforce|hgx|dgx|tensor|core|gpus?|hbm\d?e?|gddr\dx?")
_MEMORY = re.compile(r"(\d{1,4})gb?")
# The driver reports less than the nominal size: a B200 sold as 192 GB shows 179 GiB.
_MEMORY_TOLERANCE = 0.1


def about(finding: Finding, device: Device | None) -> Finding:
    """The finding with the identity that a vendor asks for."""
    if device is None or device.kind is not DeviceKind.GPU:
        return finding
    return replace(finding, uuid=device.uuid, serial=device.serial, pci=device.pci)


def model_matches(declared: str, gpu: Device) -> bool:
    """By whole words: "H100" matches "NVIDIA H100 80GB HBM3", but "H20" does not match "NVIDIA H200".

    An order says "H100 SXM" or "H200 141GB", where the driver's name has no socket or no size.
    """
    named = _words(gpu.model)

    def holds(word: str) -> bool:
        if word in named or _FILLER.fullmatch(word):
            return True
        if word == "sxm":
            return not named & {"pcie", "nvl"}
        if word == "pcie":
            # The name of an H800 or an H200 gives no socket, but the catalogue knows what it sits on.
            card = find_gpu(gpu.model)
            on_a_board = card is not None and (card.board_nvlinks > 0 or card.pcie_width is None)
            return not (on_a_board or named & {"sxm", "hbm3"})
        if size := _MEMORY.fullmatch(word):
            if gpu.memory_bytes is None:
                return not any(_MEMORY.fullmatch(each) for each in named)
            return abs(gpu.memory_bytes / 2**30 - int(size[1])) <= _MEMORY_TOLERANCE * int(size[1])
        return False

    return all(map(holds, _words(declared)))


def _words(model: str) -> set[str]:
    model = re.sub(r"(?<=\d)\s*gi?b\b", "gb", model.lower())
    model = re.sub(r"sxm\d?", " sxm ", model).replace("rtx", "rtx ").replace("pci-e", "pcie")
    return set(re.findall(r"[a-z0-9]+", model))


def judge_delivery(nodes: Collection[NodeRecord]) -> Remarks:
    remarks = Remarks()
    working = [n.inventory for n in nodes if n.inventory and not n.inventory.driver_problem]
    usual_counts = _usual_counts(working)
    most_cards: dict[str | None, int] = defaultdict(int)
    for each in working:
        most_cards[main_model(each)] = max(most_cards[main_model(each)], card_count(each))
    usual_model = majority([gpu.model for inventory in working for gpu in _gpus(inventory)])
    for node in nodes:
        inventory = node.inventory
        if inventory is None:
            remarks.findings.append(
                Finding(node.name, State.UNTESTED, Kind.OFFLINE, node.absence, Action.CHECK_NODE)
            )
        elif inventory.driver_problem and not inventory.devices:
            remarks.findings.append(_driver_finding(node, inventory, inventory.driver_problem))
        else:
            remarks.findings += _device_findings(node, inventory)
            model = main_model(inventory)
            short = list(_count_findings(node, inventory, usual_counts.get(model), "most nodes have"))
            remarks.findings += short
            if not short and node.declared_gpus is None:
                remarks.notes += _doubts(node, inventory, 0 if model in usual_counts else most_cards[model])
            remarks.notes += _notes(node, inventory, usual_model)
    return remarks


def judge_presence(node: NodeRecord, most_gpus: int, source: str = "it has had") -> list[Finding]:
    """For the health checks: against the most cards that it has had, since a fleet's nodes may differ.

    MIG and the like keep a card from a test, but are nothing wrong with it.
    """
    inventory = node.inventory or Inventory()
    # With its last card gone, the driver has nothing to start on.
    bus_is_empty = inventory.driver_problem is DriverProblem.FAILED and most_gpus and not inventory.pci_gpus
    if inventory.driver_problem and not inventory.devices and not bus_is_empty:
        return [_driver_finding(node, inventory, inventory.driver_problem)]
    found = [*_device_findings(node, inventory), *_count_findings(node, inventory, most_gpus, source)]

    def only_differs_from_order(finding: Finding) -> bool:
        """A declaration may be mistyped, and must not drain a fleet."""
        none_lost = card_count(inventory) >= most_gpus and finding.pci not in inventory.pci_gpus
        return finding.kind is Kind.WRONG_MODEL or (finding.kind is Kind.MISSING and none_lost)

    return [
        replace(each, state=State.WARNING, action=Action.CHECK_NODE)
        if only_differs_from_order(each)
        else each
        for each in found
        if each.state is State.FAULTY
    ]


def _driver_finding(node: NodeRecord, inventory: Inventory, problem: DriverProblem) -> Finding:
    state, what, action = _DRIVER_PROBLEMS[problem]
    reason = f"{count(len(inventory.pci_gpus), 'GPU')} on the PCI bus, but the NVIDIA driver {what}"
    evidence = (inventory.driver_problem_detail,) if inventory.driver_problem_detail else ()
    return Finding(node.name, state, Kind.DRIVER, reason, action, evidence=evidence)


def _gpus(inventory: Inventory) -> list[Device]:
    return [device for device in inventory.devices if device.kind is DeviceKind.GPU]


def main_model(inventory: Inventory) -> str | None:
    models = Counter(gpu.model for gpu in _gpus(inventory)).most_common(1)
    return models[0][0] if models else None


def card_count(inventory: Inventory) -> int:
    """A card that is only hidden from the agent is still there."""
    return len(_gpus(inventory)) + len(inventory.hidden_pci_gpus)


def _usual_counts(inventories: list[Inventory]) -> dict[str | None, int]:
    """By model, the number of cards that most nodes have. Nodes with no card are held against all."""
    counts: dict[str | None, list[int]] = defaultdict(list)
    for inventory in inventories:
        for model in {main_model(inventory), None}:
            counts[model].append(card_count(inventory))
    return {model: usual for model, numbers in counts.items() if (usual := majority(numbers)) is not None}


def _device_findings(node: NodeRecord, inventory: Inventory) -> Iterator[Finding]:
    for gpu in _gpus(inventory):
        subject = f"{node.name}/{gpu.label}"
        if gpu.problem:
            state, kind, what, action = _DEVICE_PROBLEMS[gpu.problem]
            reason = f"{what}: {gpu.problem_detail}" if gpu.problem_detail else what
            yield about(Finding(subject, state, kind, reason, action), gpu)
        elif node.declared_model and not model_matches(node.declared_model, gpu):
            reason = f"is a {gpu.model}, but cluster {node.declared_by} declares {node.declared_model}"
            yield about(Finding(subject, State.FAULTY, Kind.WRONG_MODEL, reason, Action.REPLACE), gpu)


def _count_findings(node: NodeRecord, inventory: Inventory, usual: int | None, why: str) -> Iterator[Finding]:
    gpus = _gpus(inventory)
    listed = {gpu.pci for gpu in gpus}
    hidden = len(inventory.hidden_pci_gpus)
    silent = [pci for pci in inventory.pci_gpus if pci not in listed and pci not in inventory.hidden_pci_gpus]
    # A card that the driver lists without its address is one of these.
    silent = silent[sum(gpu.pci is None for gpu in gpus) :]
    if node.declared_gpus is not None:
        expected, source = node.declared_gpus, f"cluster {node.declared_by} declares"
    elif node.declared_model and not usual:
        expected, source = 1, f"cluster {node.declared_by} declares a model, so at least"
    else:
        expected, source = usual or 0, why
    if node.declared_gpus is not None and len(gpus) >= expected:
        return

    former = {device.pci: device for device in node.former_devices}
    for pci in silent:
        known = former.pop(pci, None)
        reason = f"the GPU at {pci} is on the PCI bus, but the driver does not list it"
        yield replace(_missing(node, known, reason, len(gpus), len(gpus) + len(silent)), pci=pci)

    shortfall = expected - len(gpus) - len(silent) - hidden
    gone = [device for pci, device in former.items() if pci not in inventory.hidden_pci_gpus]
    tally = f"the node has {count(len(gpus), 'GPU')}, but {source} {expected}"
    if shortfall > 0 and len(gone) == shortfall:
        for device in gone:
            yield _missing(node, device, f"is gone from the PCI bus: {tally}", len(gpus), expected)
    elif shortfall > 0:
        yield _missing(node, None, f"{count(shortfall, 'GPU')} missing: {tally}", len(gpus), expected)
    if hidden and node.declared_gpus is not None:
        reason = f"{count(hidden, 'GPU')} hidden from the agent: {', '.join(inventory.hidden_pci_gpus)}"
        yield Finding(node.name, State.UNTESTED, Kind.SETUP, reason, Action.FIX_CONFIGURATION)
    elif not inventory.devices and not silent and shortfall <= 0:
        reason = "the agent has no device to test"
        yield Finding(node.name, State.UNTESTED, Kind.SETUP, reason, Action.FIX_CONFIGURATION)


def _missing(node: NodeRecord, device: Device | None, reason: str, present: int, expected: int) -> Finding:
    subject = f"{node.name}/{device.label}" if device else node.name
    finding = Finding(
        subject,
        State.FAULTY,
        Kind.MISSING,
        reason,
        Action.RESEAT,
        measured=present,
        expected=expected,
        unit="GPUs",
    )
    return about(finding, device)


def _doubts(node: NodeRecord, inventory: Inventory, most_cards: int) -> Iterator[Note]:
    """Signs of a missing card, where neither a declaration nor a majority says how many are due."""
    advice = "declare the count with `seatrial cluster set` to have it checked"
    gone = [device for device in node.former_devices if device.pci not in inventory.hidden_pci_gpus]
    if gone:
        yield Note(node.name, f"no longer has {', '.join(device.label for device in gone)}: {advice}")
    elif (number := card_count(inventory)) < most_cards:
        yield Note(node.name, f"has {count(number, 'GPU')}, where another node has {most_cards}: {advice}")


def _notes(node: NodeRecord, inventory: Inventory, usual_model: str | None) -> Iterator[Note]:
    gpus = _gpus(inventory)
    if inventory.hidden_pci_gpus and node.declared_gpus is None:
        hidden = count(len(inventory.hidden_pci_gpus), "GPU")
        yield Note(node.name, f"{hidden} on the PCI bus hidden from the agent, and not part of this run")
    if node.declared_gpus is not None and len(gpus) > node.declared_gpus:
        yield Note(node.name, f"has {len(gpus)} GPUs, more than the {node.declared_gpus} declared")
    if usual_model and not node.declared_model:
        for model, number in Counter(gpu.model for gpu in gpus if gpu.model != usual_model).items():
            yield Note(node.name, f"has {number} x {model}, where most cards are {usual_model}")
