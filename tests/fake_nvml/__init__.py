"""A pretend NVIDIA machine: a libnvidia-ml.so.1 for the real pynvml, and a sys/, proc/ and dev/ to match.

    fake = FakeNvml(tmp_path / "node", gpus=8)
    # Start the agent with fake.environment added to its own, and fake.system_root as its system root.
    fake.update(2, temperature_c=91)
    fake.fail(Code.GPU_IS_LOST, gpu=3)
    fake.fail(Code.HANG, "nvmlDeviceGetPowerUsage")
    fake.heal()
    fake.update(0, ecc_uncorrected=1, remap_pending=True, recovery_action=1, clock_events=0x88, pcie_width=8)
    fake.set_links(1, Link.DOWN, 4, 5)
    fake.update(1, nvlink_recoveries={4: 2}, fabric_status=Code.UNKNOWN)

Every change takes effect at the next NVML call, except that, as with the real library, the list of cards
is fixed when a process starts NVML.
"""

import functools
import os
import shutil
import subprocess
import tempfile
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

import pytest

from tests.fake_nvml.fields import field_rows

MIB = 1 << 20
_SYSTEM = -1


class Code(IntEnum):
    HANG = -1  # until the error is lifted
    CRASH = -2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    VERSION_MISMATCH = 18
    UNKNOWN = 999


class Link(IntEnum):
    DOWN = 0
    UP = 1
    ASLEEP = 2
    UNSUPPORTED = -1


@dataclass(frozen=True)
class FakeGpu:
    """An idle H100 on an NVSwitch board. A value of None is not supported."""

    uuid: str
    pci: str
    serial: str | None = None
    model: str | None = "NVIDIA H100 80GB HBM3"
    vbios: str | None = "96.00.99.00.01"
    compute_capability: str | None = "9.0"
    memory_bytes: int | None = 81559 * MIB
    memory_reserved_bytes: int = 480 * MIB
    memory_used_bytes: int = 0
    power_limit_mw: int | None = 700_000
    mig: bool | None = False
    compute_mode: int | None = 0
    utilization_percent: int | None = 0
    temperature_c: int | None = 29
    memory_temperature_c: int | None = 37
    power_mw: int | None = 68_570
    energy_mj: int | None = 81_234_567_000
    sm_clock_mhz: int | None = 345
    memory_clock_mhz: int | None = 2619
    clock_events: int | None = 0x1
    ecc_corrected: int | None = 0
    ecc_uncorrected: int | None = 0
    pcie_generation: int | None = 5
    pcie_width: int | None = 16
    pcie_replays: int | None = 0
    memory_activity_percent: int = 0
    max_sm_clock_mhz: int | None = 1980
    pcie_sent_bytes: int | None = 0  # NVML gives the low 32 bits
    pcie_received_bytes: int | None = 0
    pcie_max_generation: int | None = 5  # of card and slot
    pcie_card_generation: int | None = 5
    pcie_max_width: int | None = 16
    virtual: bool | None = False
    numa_node: int | None = None  # of its memory, beside a Grace CPU
    recovery_action: int | None = 0
    reset_required: bool | None = None  # what drivers had before the recovery action
    ecc_enabled: bool | None = True
    ecc_lifetime_corrected: int | None = 0
    ecc_lifetime_uncorrected: int | None = 0
    sram_threshold_exceeded: bool | None = False
    remapped_rows_corrected: int | None = 0  # None for a card that remaps no rows
    remapped_rows_uncorrected: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    retired_pages_corrected: int | None = None  # before Ampere
    retired_pages_uncorrected: int | None = None
    retirement_pending: bool | None = None
    retirement_pending_uncorrected: bool | None = None
    temperature_limit_c: int | None = None  # before Ada
    memory_temperature_limit_c: int | None = None
    margin_zero_at_c: int | None = 87  # since Ada, a card gives its distance from this
    nvlinks: tuple[int, ...] | None = (Link.UP,) * 18
    nvswitch: bool | None = True
    nvlink_sent_kib: int | None = 0
    nvlink_received_kib: int | None = 0
    # Link: count. They appear in the fields of the card's generation.
    nvlink_replays: dict[int, int] = field(default_factory=dict)  # before Blackwell
    nvlink_crc_errors: dict[int, int] = field(default_factory=dict)  # before Blackwell
    nvlink_recoveries: dict[int, int] = field(default_factory=dict)
    nvlink_symbol_errors: dict[int, int] = field(default_factory=dict)  # Blackwell
    fabric_state: int | None = 3  # 1 not started, 2 under way, 3 complete
    fabric_status: int = 0
    fabric_health_mask: int = 0
    fabric_health_summary: int = 0  # 1 healthy, 2 unhealthy, 3 limited
    compute_processes: dict[int, int | None] | None = field(default_factory=dict)  # PID: bytes
    graphics_processes: dict[int, int | None] | None = field(default_factory=dict)
    mps_processes: dict[int, int | None] | None = field(default_factory=dict)
    listed: bool = True  # by NVML
    # What the fixture tree shows.
    on_bus: bool = True
    answers_on_bus: bool = True
    pci_class: int = 0x030200
    device_id: int = 0x2330
    driver: str | None = "nvidia"
    device_file: str = "usable"  # or "absent", as in a container, or "denied", as by a device cgroup
    excluded: bool = False


def make_gpu(index: int, node: str = "node", **changes) -> FakeGpu:
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"{node}/{index}")
    gpu = FakeGpu(
        f"GPU-{identity}", f"0000:{0x1A + 0x0E * index:02x}:00.0", f"165{identity.int % 10**10:010}"
    )
    return replace(gpu, **changes)


class FakeNvml:
    """Skips the test where there is no C compiler. Fakes in different folders have different UUIDs."""

    def __init__(self, folder: Path, gpus: int | Sequence[FakeGpu] = 8, *, old_driver: bool = False) -> None:
        folder = folder.absolute()
        self.gpus = [make_gpu(i, str(folder)) for i in range(gpus)] if isinstance(gpus, int) else list(gpus)
        self.driver_version, self.cuda_version = (
            ("470.256.02", 11040) if old_driver else ("580.105.08", 13000)
        )
        self.system_root = folder / "root"
        self._state = folder / "state"
        self._old_driver = old_driver
        self._records_calls = False
        self._errors: dict[tuple[int, str], int] = {}
        (folder / "lib").mkdir(parents=True)
        (folder / "lib/libnvidia-ml.so.1").write_bytes(_compile(old_driver))
        search_path = filter(None, [str(folder / "lib"), os.environ.get("LD_LIBRARY_PATH")])
        self.environment = {"LD_LIBRARY_PATH": ":".join(search_path), "FAKE_NVML_STATE": str(self._state)}
        _write(self.system_root / "dev/nvidiactl", "")
        _write(self.system_root / "sys/module/nvidia/version", self.driver_version)
        for slot in range(len(self.gpus)):
            self._write_tree(slot)
        self._write_state()

    def update(self, gpu: int, **changes) -> None:
        """Change fields of the FakeGpu at this position in `gpus`."""
        self.gpus[gpu] = replace(self.gpus[gpu], **changes)
        self._write_tree(gpu)
        self._write_state()

    def set_links(self, gpu: int, state: Link, *links: int) -> None:
        """Put these NVLinks of a card, or all, in that state."""
        before = enumerate(self.gpus[gpu].nvlinks)
        self.update(gpu, nvlinks=tuple(state if link in links or not links else old for link, old in before))

    def fail(self, code: int, function: str = "*", *, gpu: int | None = None) -> None:
        """Make a function (without its _vN), a "field230", or all, give `code`: on one card or all."""
        self._errors[_SYSTEM if gpu is None else gpu, function] = code
        self._write_state()

    def heal(self) -> None:
        self._errors.clear()
        self._write_state()

    def name_process(self, pid: int, name: str) -> None:
        _write(self.system_root / f"proc/{pid}/comm", name[:15])

    def hung_pids(self) -> list[int]:
        """The process of each call that has entered a hang so far."""
        record = self._state.with_suffix(".hangs")
        return [int(pid) for pid in record.read_text().split()] if record.exists() else []

    def take_calls(self) -> Counter[str]:
        """Functions called and fields asked for ("field 230") since the last time. The first starts it."""
        record = self._state.with_suffix(".calls")
        calls = Counter(record.read_text().splitlines() if record.exists() else ())
        record.write_text("")
        self._records_calls = True
        self._write_state()
        return calls

    def _write_state(self) -> None:
        rows = [
            (_SYSTEM, "driver_version", self.driver_version),
            (_SYSTEM, "nvml_version", f"{self.cuda_version // 1000}.{self.driver_version}"),
            (_SYSTEM, "cuda_version", self.cuda_version),
            *((owner, f"!{function}", code) for (owner, function), code in self._errors.items()),
            (_SYSTEM, "record_calls", self._records_calls or None),
        ]
        for slot, gpu in enumerate(self.gpus):
            values = vars(gpu) | field_rows(gpu, self._old_driver)
            if gpu.margin_zero_at_c is not None and gpu.temperature_c is not None:
                values["temperature_margin_c"] = gpu.margin_zero_at_c - gpu.temperature_c
            rows += [(slot, *item) for item in values.items()]
        lines = [
            f"{owner} {key} {_encode(value)}" for owner, key, value in rows if value not in (None, "", ())
        ]
        _write(self._state, "\n".join(lines))

    def _write_tree(self, slot: int) -> None:
        gpu, root = self.gpus[slot], self.system_root
        folder = root / "sys/bus/pci/devices" / gpu.pci
        record = root / "proc/driver/nvidia/gpus" / gpu.pci
        if gpu.on_bus:
            add_pci_device(root, gpu.pci, gpu.pci_class, device_id=gpu.device_id, driver=gpu.driver)
            _write(folder / "config", b"\xde\x10" if gpu.answers_on_bus else b"\xff\xff")
        else:
            shutil.rmtree(folder, ignore_errors=True)
        if gpu.on_bus and gpu.driver == "nvidia":
            excluded = "Yes" if gpu.excluded else "No"
            _write(record / "information", f"Device Minor: \t {slot}\nGPU Excluded:\t {excluded}")
        else:
            shutil.rmtree(record, ignore_errors=True)
        node = root / f"dev/nvidia{slot}"
        if gpu.device_file == "usable":
            _write(node, "")
        else:
            # A dangling link is there but fails access(), even for root.
            _link(node, "nowhere" if gpu.device_file == "denied" else None)


def add_pci_device(
    system_root: Path,
    address: str,
    pci_class: int,
    *,
    vendor: int = 0x10DE,
    device_id: int = 0x2330,
    driver: str | None = None,
) -> Path:
    folder = system_root / "sys/bus/pci/devices" / address
    _write(folder / "vendor", f"{vendor:#06x}")
    _write(folder / "device", f"{device_id:#06x}")
    _write(folder / "class", f"{pci_class:#08x}")
    _write(folder / "driver_override", "(null)")
    _link(folder / "driver", driver and f"../../drivers/{driver}")
    return folder


@functools.cache
def _compile(old_driver: bool) -> bytes:
    if shutil.which("cc") is None:
        pytest.skip("the fake NVML library needs a C compiler (cc)")
    source = Path(__file__).with_name("fake_nvml.c")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "library.so"
        flags = ["-DOLD_DRIVER"] if old_driver else []
        subprocess.run(["cc", "-shared", "-fPIC", "-O1", *flags, "-o", library, source], check=True)
        return library.read_bytes()


def _encode(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_encode, value))
    if isinstance(value, dict):
        unknown_size = 2**64 - 1
        pairs = (f"{pid} {unknown_size if size is None else size}" for pid, size in value.items())
        return " ".join(pairs) or "none"
    return str(int(value) if isinstance(value, int) else value)


def _write(path: Path, content: str | bytes) -> None:
    """Replaces the file in one step, since an agent may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
    draft.replace(path)


def _link(path: Path, target: str | None) -> None:
    if target is None:
        path.unlink(missing_ok=True)
        return
    draft = path.with_name(f".{path.name}.draft")
    draft.symlink_to(target)
    draft.replace(path)
