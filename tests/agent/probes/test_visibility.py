"""Which cards are on the bus, and which of the unlisted ones are hidden and not missing."""

from seatrial_agent.probes.pci import read_pci_gpus
from seatrial_analysis.inventory import DriverProblem
from tests.fake_nvml import Code, add_pci_device, make_gpu

VGA = 0x030000


def test_only_physical_nvidia_gpus_count(tmp_path):
    add_pci_device(tmp_path, "0000:1a:00.0", 0x030200, driver="nvidia")
    add_pci_device(tmp_path, "0000:05:00.0", VGA)
    add_pci_device(tmp_path, "0000:05:00.1", 0x040300, driver="snd_hda_intel")
    add_pci_device(tmp_path, "0000:07:00.0", 0x068000, driver="nvidia-nvswitch")
    add_pci_device(tmp_path, "0000:03:00.0", VGA, vendor=0x1A03, driver="ast")
    (add_pci_device(tmp_path, "0000:1a:00.4", 0x030200) / "physfn").symlink_to("../0000:1a:00.0")
    found = [(gpu.address, gpu.driver) for gpu in read_pci_gpus(tmp_path)]
    assert found == [("0000:05:00.0", None), ("0000:1a:00.0", "nvidia")]


def test_a_card_is_hidden_only_on_evidence_of_a_choice(make_fake, probe):
    hidden = [
        {"driver": "vfio-pci"},
        {"driver": "nouveau", "pci_class": VGA, "device_id": 0x128B},
        {"driver": None, "pci_class": VGA, "device_id": 0x0FFA},
        {"device_file": "absent"},
        {"device_file": "denied"},
        {"device_file": "denied", "answers_on_bus": False},
        {"excluded": True},
    ]
    missing = [
        {},
        {"driver": None},
        {"answers_on_bus": False},
        {"device_file": "absent", "answers_on_bus": False},
    ]
    unlisted = [make_gpu(index, listed=False, **how) for index, how in enumerate(hidden + missing, start=1)]
    inventory = probe(make_fake([make_gpu(0), *unlisted])).inventory()
    assert (len(inventory.devices), len(inventory.pci_gpus), inventory.driver_problem) == (1, 12, None)
    assert inventory.hidden_pci_gpus == tuple(gpu.pci for gpu in unlisted[: len(hidden)])


def test_a_driverless_card_among_display_class_cards_is_missing(make_fake, probe):
    fake = make_fake([make_gpu(0, pci_class=VGA), make_gpu(1, pci_class=VGA, driver=None, listed=False)])
    machine = probe(fake)
    assert machine.inventory().hidden_pci_gpus == ()
    (fake.system_root / "sys/bus/pci/devices" / fake.gpus[1].pci / "driver_override").write_text("vfio-pci\n")
    assert machine.inventory().hidden_pci_gpus == (fake.gpus[1].pci,)


def test_a_card_that_is_taken_away_is_not_a_fault(fake, probe):
    machine = probe(fake)
    machine.inventory()
    fake.update(0, device_file="denied")
    fake.fail(Code.UNKNOWN, gpu=0)
    fake.update(1, device_file="absent")
    fake.fail(Code.GPU_IS_LOST, gpu=1)
    fake.update(2, driver="vfio-pci", listed=False)
    inventory = machine.inventory()
    assert inventory.hidden_pci_gpus == (fake.gpus[0].pci, fake.gpus[2].pci)
    assert [device.problem for device in inventory.devices] == ["fault", None]


def test_a_job_that_was_given_no_card(make_fake, probe):
    inventory = probe(
        make_fake([make_gpu(i, listed=False, device_file="denied") for i in (0, 1)])
    ).inventory()
    assert (inventory.devices, inventory.driver_problem) == ((), DriverProblem.NO_PERMISSION)
    assert inventory.hidden_pci_gpus == inventory.pci_gpus
    assert "2 of 2 GPUs: denied by a device cgroup" in inventory.driver_problem_detail


def test_a_container_without_the_nvidia_runtime(fake, probe):
    (fake.system_root / "dev/nvidiactl").unlink()
    fake.fail(Code.LIBRARY_NOT_FOUND)
    inventory = probe(fake).inventory()
    assert (inventory.devices, inventory.driver_problem) == ((), DriverProblem.NOT_INSTALLED)
    assert len(inventory.hidden_pci_gpus) == 4
