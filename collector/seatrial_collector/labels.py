"""Ties labels such as `gpu3` to UUIDs, which indices cannot be trusted to follow."""

from dataclasses import replace
from itertools import count

from seatrial_analysis.inventory import Device, DeviceKind, Inventory

_REMEMBERED_DEVICES = 64


def label(inventory: Inventory, known: tuple[Device, ...]) -> tuple[Inventory, tuple[Device, ...]]:
    """The inventory with labels, and the cards of `known` that are absent and not replaced.

    A card keeps its label. A new one takes that of the card that it replaces, or else its place on the bus.
    """
    present = {device.uuid for device in inventory.devices}
    labels = {device.uuid: device.label for device in known if device.uuid in present}
    former = [d for d in known if d.uuid not in present and d.kind is DeviceKind.GPU][-_REMEMBERED_DEVICES:]
    new = [device for device in inventory.devices if device.uuid not in labels]
    for device in new:
        if predecessor := next((each for each in former if each.pci and each.pci == device.pci), None):
            labels[device.uuid] = predecessor.label
            former.remove(predecessor)
    bus = sorted(inventory.pci_gpus)
    for device in new:
        if device.uuid not in labels:
            taken = {*labels.values(), *(each.label for each in former)}
            place = [bus.index(device.pci)] if device.pci in bus else []
            numbers = (number for source in (place, count()) for number in source)
            labels[device.uuid] = next(name for n in numbers if (name := f"{device.kind}{n}") not in taken)
    devices = tuple(replace(device, label=labels[device.uuid]) for device in inventory.devices)
    return replace(inventory, devices=devices), tuple(former)
