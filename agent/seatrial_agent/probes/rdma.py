"""The files of InfiniBand and RoCE ports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from seatrial_agent.probes.files import names_in, read_line, read_number
from seatrial_agent.probes.pci import device_folder, gives_no_answer

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_RATE = re.compile(r"(\d+(?:\.\d+)?) Gb/sec")
_WIDEST_PCIE = 32  # an unknown width reads 0, 63 or 255
_GIDS_SEARCHED = 32  # of 255: the host's own addresses come first
_EMPTY_GID = ":".join(["0000"] * 8)
_IPV4_GID = "0000:0000:0000:0000:0000:ffff:"
_INTERFACE_UP = 0x1


class Backing(Enum):
    PHYSICAL = auto()
    VIRTUAL_FUNCTION = auto()
    SOFTWARE = auto()  # or a subfunction


@dataclass(frozen=True, slots=True)
class RdmaPort:
    name: str
    key: str  # names go by the order of discovery, so they shift when an adapter is lost
    folder: str
    backing: Backing
    link_layer: str
    pci: str | None
    device: str  # the adapter's folder on its bus
    interface: str | None  # the folder of a RoCE port's network interface
    full_width: int | None  # of PCIe: what both the adapter and its slot can do

    @property
    def adapter_folder(self) -> Path:
        return Path(self.folder).parents[1]

    @property
    def number(self) -> int:
        return int(Path(self.folder).name)

    def read_state(self, file: str = "state") -> str:
        """ACTIVE, of "4: ACTIVE"; empty where it cannot be read."""
        return read_line(f"{self.folder}/{file}").partition(": ")[2]

    def read_rate_gbit_s(self) -> float | None:
        match = _RATE.match(read_line(f"{self.folder}/rate"))
        return (float(match[1]) or None) if match else None

    def read_counter(self, name: str) -> int | None:
        return read_number(f"{self.folder}/counters/{name}")

    def read_bytes(self, name: str) -> int | None:
        words = self.read_counter(name)
        return None if words is None else 4 * words

    def read_carrier_losses(self) -> int | None:
        return read_number(f"{self.interface}/carrier_down_count") if self.interface else None

    def read_width(self) -> int | None:
        return _width(f"{self.device}/current_link_width")

    def is_switched_off(self) -> bool:
        """The physical state cannot tell: it also reads Disabled with no cable."""
        flags = read_line(f"{self.interface}/flags") if self.interface else ""
        return bool(re.fullmatch("0x[0-9a-f]+", flags)) and not int(flags, 16) & _INTERFACE_UP

    def read_gid(self, index: int) -> str:
        return read_line(f"{self.folder}/gids/{index}")

    def find_routable_gids(self, root: Path) -> dict[str, list[int]]:
        """The indexes of each of the host's addresses, IPv4 first. Containers' come and go."""
        found: dict[str, list[int]] = {}
        for index in range(_GIDS_SEARCHED):
            gid = self.read_gid(index)
            if gid and gid != _EMPTY_GID and not gid.startswith("fe80"):
                interface = read_line(f"{self.folder}/gid_attrs/ndevs/{index}")
                if interface and (root / "sys/class/net" / interface).exists():
                    found.setdefault(gid, []).append(index)
        return dict(sorted(found.items(), key=lambda item: not item[0].startswith(_IPV4_GID)))


def find_ports(root: Path) -> list[RdmaPort]:
    ports = []
    for name in names_in(root / "sys/class/infiniband"):
        folder = root / "sys/class/infiniband" / name
        numbers = filter(str.isdecimal, names_in(folder / "ports"))
        ports += [_describe(folder, int(number)) for number in numbers]
    return ports


def hardware_ports(ports: Sequence[RdmaPort]) -> list[RdmaPort]:
    """The physical ones; virtual functions only where, as in a container, there is nothing else."""
    physical = [port for port in ports if port.backing is Backing.PHYSICAL]
    return physical or [port for port in ports if port.backing is Backing.VIRTUAL_FUNCTION]


def answers_on_bus(root: Path, pci: str) -> bool:
    try:
        return not gives_no_answer(root, pci) or (device_folder(root, pci) / "physfn").is_symlink()
    except FileNotFoundError:
        return False
    except OSError:
        return True  # unknown, so not accused


def _backing(folder: Path, device: Path) -> Backing:
    if "virtual" in folder.resolve().parts[-3:-1] or ".sf." in device.name:
        return Backing.SOFTWARE
    return Backing.VIRTUAL_FUNCTION if (device / "physfn").is_symlink() else Backing.PHYSICAL


def _describe(folder: Path, number: int) -> RdmaPort:
    device = (folder / "device").resolve()
    name = folder.name if number <= 1 else f"{folder.name}:{number}"
    pci = device.name if _PCI_ADDRESS.fullmatch(device.name) else None
    link_layer = read_line(f"{folder}/ports/{number}/link_layer")
    interfaces = [
        f"{device}/net/{interface}"
        for interface in names_in(device / "net")
        if link_layer == "Ethernet" and read_number(f"{device}/net/{interface}/dev_port") == number - 1
    ]
    own, slot = (_width(f"{each}/max_link_width") for each in (device, device.parent))
    return RdmaPort(
        name=name,
        key=f"{pci}/{number}" if pci else name,
        folder=f"{folder}/ports/{number}",
        backing=_backing(folder, device),
        link_layer=link_layer,
        pci=pci,
        device=str(device),
        # Several are a switch's representors, and a bond outlives any one of its links.
        interface=interfaces[0] if len(interfaces) == 1 and "bond" not in name else None,
        full_width=own and min(own, slot or own),
    )


def _width(path: str) -> int | None:
    lanes = read_number(path)
    return lanes if lanes and lanes <= _WIDEST_PCIE else None
