"""What a node has. Anything that the hardware does not report is None, never zero."""

from dataclasses import dataclass, field
from enum import StrEnum


class DeviceKind(StrEnum):
    GPU = "gpu"
    CPU = "cpu"


class DeviceProblem(StrEnum):
    """Why a card that the driver lists cannot take work."""

    FAULT = "fault"  # lost, needs a reset, lacks power, and the like
    MIG = "mig"
    NO_PERMISSION = "no_permission"
    PROHIBITED = "prohibited"  # its compute mode


class DriverProblem(StrEnum):
    NOT_INSTALLED = "not_installed"
    NOT_LOADED = "not_loaded"
    VERSION_MISMATCH = "version_mismatch"
    NO_PERMISSION = "no_permission"
    HUNG = "hung"
    FAILED = "failed"
    UNASKED = "unasked"  # our own side failed, which says nothing of the driver


@dataclass(frozen=True, slots=True)
class Device:
    """A GPU or, on a machine with no NVIDIA hardware, a group of CPU cores."""

    uuid: str
    kind: DeviceKind
    model: str
    label: str = ""  # gpuN or cpuN: the collector ties it to the UUID
    serial: str | None = None
    pci: str | None = None  # as sysfs spells it: 0000:1a:00.0
    memory_bytes: int | None = None
    compute_capability: str | None = None  # "9.0"
    vbios: str | None = None
    power_limit_w: float | None = None
    cores: tuple[int, ...] = ()
    problem: DeviceProblem | None = None
    problem_detail: str = ""
    exclusive: bool = False  # its compute mode admits one process at a time


@dataclass(frozen=True, slots=True)
class AdapterPort:
    number: int
    link_layer: str | None = None
    rate_gbit_s: float | None = None  # None unless it is active


@dataclass(frozen=True, slots=True)
class Adapter:
    """An InfiniBand or RoCE card, as its vendor would ask for it."""

    name: str  # such as mlx5_0
    model: str | None = None
    pci: str | None = None
    firmware: str | None = None
    board_id: str | None = None
    guid: str | None = None
    ports: tuple[AdapterPort, ...] = ()


@dataclass(frozen=True, slots=True)
class Inventory:
    devices: tuple[Device, ...] = ()
    # Addresses of the NVIDIA GPUs on the PCI bus, whether or not the driver lists them.
    pci_gpus: tuple[str, ...] = ()
    # Those of them that a container, a job's cgroup, passthrough or the operator keeps from the agent.
    hidden_pci_gpus: tuple[str, ...] = ()
    driver_problem: DriverProblem | None = None
    driver_problem_detail: str = ""
    versions: dict[str, str] = field(default_factory=dict)  # driver, cuda, torch, kernel, ...
    simulated: bool = False
    # What jobs over many nodes need.
    rdma_ports: tuple[str, ...] = ()  # the active ones, such as mlx5_0/1
    memlock_bytes: int | None = None  # the agent's limit; None for none
    shm_bytes: int | None = None  # the size of /dev/shm
    fabric_manager_missing: bool = False  # it has NVSwitches, and the service is not running
    rdma_adapters: tuple[Adapter, ...] = ()
