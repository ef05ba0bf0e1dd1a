"""What differs between two runs' nodes, cards and settings. Like changes are folded into one host list."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from seatrial_analysis.comparison.figure_changes import differences
from seatrial_analysis.comparison.records import RunRecord, StageSetup
from seatrial_analysis.findings import FLEET
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.wording import figure

Difference = tuple[str, str | None, str | None]


@dataclass(frozen=True, slots=True)
class SetupChange:
    what: str
    before: str | None
    after: str | None
    where: str  # a host list, a card, a stage's name, or "fleet"


def setup_changes(
    before: RunRecord, after: RunRecord, stages: Sequence[tuple[StageSetup | None, StageSetup | None]]
) -> list[SetupChange]:
    old, new = ({node.name: node.inventory for node in each.nodes} for each in (before, after))
    nodes: dict[Difference, list[str]] = defaultdict(list)
    for name in sorted({*old, *new}):
        was, now = old.get(name), new.get(name)
        if was and now:
            for each in dict.fromkeys(_of_node(was, now)):
                nodes[each].append(name)
        elif name not in old or name not in new:
            nodes["nodes added" if name in new else "nodes gone", None, None].append(name)
        elif was or now:
            nodes["nodes back" if now else "nodes offline", None, None].append(name)
    changes = [SetupChange(*each, fold(names)) for each, names in nodes.items()]
    if not any(old[name] and new[name] for name in old.keys() & new.keys()):
        facts = differences(_fleet_facts(old.values()), _fleet_facts(new.values()))
        changes += [SetupChange(*each, FLEET) for each in facts]
    changes += _of_cards(old, new)
    plans = ({"rule": each.judgement.rule} | each.network for each in (before, after))
    changes += [SetupChange(*each, FLEET) for each in differences(*plans)]
    # A retest has its own choice of stages, nodes and counts.
    whole = before.judgement.retest_of is None and after.judgement.retest_of is None
    return changes + [each for pair in stages for each in _of_stage(*pair, whole)]


def _card_facts(card: Device) -> dict[str, str]:
    limit = None if card.power_limit_w is None else f"{figure(card.power_limit_w)} W"
    facts = {"model": card.model, "VBIOS": card.vbios, "power limit": limit}
    return {name: value for name, value in facts.items() if value is not None}


def _of_node(before: Inventory, after: Inventory) -> Iterator[Difference]:
    def facts(inventory: Inventory) -> dict[str, str]:
        ports = {"RDMA ports": ", ".join(inventory.rdma_ports)} if inventory.rdma_ports else {}
        return inventory.versions | ports | {"devices": str(len(inventory.devices))}

    yield from differences(facts(before), facts(after))
    by_uuid, by_label = {d.uuid: d for d in before.devices}, {d.label: d for d in before.devices}
    for card in after.devices:
        if earlier := by_uuid.get(card.uuid) or by_label.get(card.label):
            yield from differences(_card_facts(earlier), _card_facts(card))


def _fleet_facts(inventories: Iterable[Inventory | None]) -> dict[str, str]:
    """For runs that share no node."""
    values: dict[str, set[str]] = defaultdict(set)
    for inventory in filter(None, inventories):
        for facts in (inventory.versions, *map(_card_facts, inventory.devices)):
            for name, value in facts.items():
                values[name].add(value)
    return {name: ", ".join(sorted(each)) for name, each in values.items()}


def _of_cards(old: dict[str, Inventory | None], new: dict[str, Inventory | None]) -> Iterator[SetupChange]:
    def slots(inventories: dict[str, Inventory | None]) -> dict[tuple[str, str], Device]:
        cards = ((name, d) for name, each in inventories.items() if each for d in each.devices)
        return {(name, card.pci or card.label): card for name, card in cards if card.kind is DeviceKind.GPU}

    def serial(card: Device | None) -> str | None:
        return (card.serial or card.uuid) if card else None

    before, after = slots(old), slots(new)
    origins = {card.uuid: f"{slot[0]}/{card.label}" for slot, card in before.items()}
    staying = {card.uuid for card in after.values()}
    for slot in sorted({*before, *after}):
        was, now = before.get(slot), after.get(slot)
        card = now or was
        if card is None or (was and now and was.uuid == now.uuid):
            continue
        where = f"{slot[0]}/{card.label}"
        if now and now.uuid in origins:
            yield SetupChange(f"card moved from {origins[now.uuid]}", serial(was), serial(now), where)
        elif old.get(slot[0]) and new.get(slot[0]) and (now or card.uuid not in staying):
            what = "card replaced" if was and now else "card added" if now else "card gone"
            yield SetupChange(what, serial(was), serial(now), where)


def _of_stage(before: StageSetup | None, after: StageSetup | None, whole: bool) -> Iterator[SetupChange]:
    if not (before and after):
        if whole and (stage := before or after):
            yield SetupChange("stage added" if after else "stage gone", None, None, stage.name)
        return
    found = list(differences(before.options, after.options)) if whole else []
    for group in after.groups:
        namesakes = [each for each in before.groups if each.hardware == group.hardware]
        if group.tasks:  # of a model stage, which has a group for each model and count
            namesakes = [each for each in namesakes if each.title == group.title and whole]
        if namesakes:
            unlike = [list(differences(each.settings, group.settings)) for each in namesakes]
            found += sorted(unlike, key=len)[0]
    yield from (SetupChange(*each, after.name) for each in dict.fromkeys(found))
