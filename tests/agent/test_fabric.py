from dataclasses import replace

from seatrial_agent.probes.fabric import with_fabric
from seatrial_agent.readiness import check_inventory
from seatrial_analysis.inventory import Adapter, AdapterPort, Inventory


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def codes(inventory):
    return {check.code for check in check_inventory(inventory) if check.name == "fabric"}


def test_ports_and_the_fabric_manager_are_read_from_the_host(tmp_path):
    switch = "sys/bus/pci/devices/0000:05:00.0"
    ports = {
        f"sys/class/infiniband/mlx5_{n}/ports/1/state": s for n, s in enumerate(["4: ACTIVE", "1: DOWN"])
    }
    write(tmp_path, ports | {f"{switch}/vendor": "0x10de", f"{switch}/class": "0x068000"})

    found = with_fabric(Inventory(), tmp_path)
    assert (found.rdma_ports, found.fabric_manager_missing) == (("mlx5_0/1",), True)
    write(tmp_path, {"proc/77/comm": "nv-fabricmanage"})
    assert not with_fabric(Inventory(), tmp_path).fabric_manager_missing


def test_each_shortfall_has_its_code():
    ready = Inventory(pci_gpus=("0000:1a:00.0",), rdma_ports=("mlx5_0/1",), shm_bytes=16 << 30)

    assert codes(ready) == {None}
    assert codes(replace(ready, memlock_bytes=8 << 20)) == {"memlock-low"}
    assert codes(replace(ready, memlock_bytes=8 << 20, rdma_ports=())) == {None}
    assert codes(replace(ready, shm_bytes=64 << 20)) == {"shm-small"}
    assert codes(replace(ready, fabric_manager_missing=True)) == {"no-fabric-manager"}


def test_adapters_are_identified_and_neither_a_dead_port_nor_a_virtual_function_changes_them(tmp_path):
    def adapter(name, pci, **files):
        folder = tmp_path / "sys/class/infiniband" / name
        write(folder, {"ports/1/state": "4: ACTIVE", "ports/1/rate": "400 Gb/sec (4X NDR)"} | files)
        (tmp_path / pci).mkdir()
        (folder / "device").symlink_to(tmp_path / pci)
        return folder

    guid = "0011:2233:4455:6677"
    folder = adapter("mlx5_0", "0000:1b:00.0", fw_ver="28.1", board_id="B1", node_guid=guid, hca_type="T1")
    write(
        folder, {"ports/1/link_layer": "InfiniBand", "ports/2/state": "1: DOWN", "ports/2/rate": "10 Gb/sec"}
    )

    found = with_fabric(Inventory(), tmp_path).rdma_adapters
    ports = (AdapterPort(1, "InfiniBand", 400), AdapterPort(2))
    assert found == (Adapter("mlx5_0", "T1", "0000:1b:00.0", "28.1", "B1", guid, ports),)
    write(folder, {"ports/2/rate": "40 Gb/sec"})
    (adapter("mlx5_1", "0000:1b:00.2") / "device/physfn").symlink_to(tmp_path / "0000:1b:00.0")
    assert with_fabric(Inventory(), tmp_path).rdma_adapters == found
