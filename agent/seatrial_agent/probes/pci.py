"""The NVIDIA GPUs on the PCI bus, from files that the kernel answers without asking card or driver."""

from dataclasses import dataclass
from pathlib import Path

from seatrial_agent.probes.files import read_text

_NVIDIA = "0x10de"
_VGA_CLASS = "0x0300"
_3D_CLASS = "0x0302"  # an NVSwitch is a bridge, 0x0680, and a card's audio function is 0x0403


@dataclass(frozen=True, slots=True)
class PciGpu:
    address: str
    device_id: str
    has_display: bool
    driver: str | None
    driver_override: str | None  # the only driver that the operator lets bind


def device_folder(system_root: Path, address: str) -> Path:
    return system_root / "sys/bus/pci/devices" / address


def gives_no_answer(system_root: Path, address: str) -> bool:
    """This alone asks the device itself, and may hang. Raises OSError."""
    with (device_folder(system_root, address) / "config").open("rb", buffering=0) as config:
        return config.read(2) == b"\xff\xff"  # what the bus gives when nothing answers


def address_order(address: str) -> tuple[int, str]:
    """A sort key: a domain may have more than four digits."""
    return len(address), address


def read_pci_gpus(system_root: Path) -> tuple[PciGpu, ...]:
    gpus = []
    for folder in system_root.glob("sys/bus/pci/devices/*"):
        if read_text(folder / "vendor") != _NVIDIA:
            continue
        pci_class = read_text(folder / "class")[:6]
        virtual_function = (folder / "physfn").is_symlink()
        if pci_class not in (_VGA_CLASS, _3D_CLASS) or virtual_function:
            continue
        override = read_text(folder / "driver_override")
        gpus.append(
            PciGpu(
                address=folder.name,
                device_id=read_text(folder / "device"),
                has_display=pci_class == _VGA_CLASS,
                driver=_bound_driver(folder),
                driver_override=None if override in ("", "(null)") else override,
            )
        )
    return tuple(sorted(gpus, key=lambda gpu: address_order(gpu.address)))


def _bound_driver(folder: Path) -> str | None:
    try:
        return (folder / "driver").readlink().name
    except OSError:
        return None
