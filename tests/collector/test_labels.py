from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_collector.labels import label


def register(slots, known=(), bus=None):
    """`slots` maps each card's UUID to its slot. Gives the labels, and what the collector remembers."""
    addresses = {uuid: None if slot is None else f"0000:{slot:02x}:00.0" for uuid, slot in slots.items()}
    devices = tuple(Device(uuid, DeviceKind.GPU, "H100", pci=pci) for uuid, pci in addresses.items())
    on_bus = [f"0000:{slot:02x}:00.0" for slot in bus] if bus else filter(None, addresses.values())
    inventory, former = label(Inventory(devices=devices, pci_gpus=tuple(on_bus)), known)
    return {device.uuid: device.label for device in inventory.devices}, (*former, *inventory.devices)


def test_first_labels_follow_the_bus_and_leave_a_gap_for_a_dead_card():
    assert register({"c": 30, "a": 10}, bus=[10, 20, 30])[0] == {"a": "gpu0", "c": "gpu2"}


def test_a_card_keeps_its_label_when_another_falls_off_the_bus():
    _, known = register({"a": 1, "b": 2, "c": 3})
    labels, known = register({"b": 2, "c": 3}, known)
    assert labels == {"b": "gpu1", "c": "gpu2"}
    assert (known[0].uuid, known[0].label) == ("a", "gpu0")


def test_a_label_follows_its_card_to_another_slot():
    _, known = register({"a": 1, "b": 2})
    assert register({"a": 2, "b": 1}, known)[0] == {"a": "gpu0", "b": "gpu1"}


def test_labels_outlast_a_dead_driver():
    _, known = register({"a": 1, "b": 2})
    _, known = register({}, known)
    assert register({"b": 2}, known)[0] == {"b": "gpu1"}


def test_a_replacement_takes_over_and_the_old_card_is_forgotten():
    _, known = register({"a": 1, "b": 2})
    labels, known = register({"new": 1, "b": 2}, known)
    assert labels == {"new": "gpu0", "b": "gpu1"}
    assert {device.uuid for device in known} == {"new", "b"}


def test_a_card_in_a_new_slot_does_not_take_an_absent_cards_label():
    _, known = register({"a": 1, "b": 2})
    assert register({"a": 1, "new": 3}, known)[0]["new"] == "gpu2"


def test_cpu_devices_are_numbered_and_never_missed():
    cpus = tuple(Device(f"cores-{n}", DeviceKind.CPU, "EPYC") for n in range(2))
    inventory, _ = label(Inventory(devices=cpus), ())
    assert [device.label for device in inventory.devices] == ["cpu0", "cpu1"]
    assert label(Inventory(devices=cpus[:1]), inventory.devices)[1] == ()


@given(st.lists(st.dictionaries(st.sampled_from("abcdef"), st.none() | st.integers(0, 4)), max_size=6))
def test_no_history_gives_two_cards_one_label_or_renames_a_card(history):
    known = ()
    for slots in history:
        before = {device.uuid: device.label for device in known}
        labels, known = register(slots, known)
        assert len({device.label for device in known}) == len(known)
        assert all(labels[uuid] == before[uuid] for uuid in labels.keys() & before.keys())
