"""Whether a node can be tested: `doctor`'s checks of the driver, the devices and the libraries."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial_agent.hardware import Hardware
from seatrial_agent.probes.torch_build import TorchBuild, try_torch
from seatrial_analysis.checks import Check, CheckStatus
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem, Inventory

_DRIVER_CODES = {
    DriverProblem.NOT_INSTALLED: "no-driver",
    DriverProblem.NOT_LOADED: "driver-not-loaded",
    DriverProblem.VERSION_MISMATCH: "driver-version-mismatch",
    DriverProblem.NO_PERMISSION: "driver-no-permission",
    DriverProblem.HUNG: "driver-hung",
    DriverProblem.FAILED: "driver-failed",
    DriverProblem.UNASKED: "nvml-process-failed",
}
_DEVICE_CODES = {
    DeviceProblem.FAULT: "gpu-fault",
    DeviceProblem.MIG: "gpu-mig",
    DeviceProblem.NO_PERMISSION: "gpu-no-permission",
    DeviceProblem.PROHIBITED: "gpu-prohibited",
}
REMEDIES = {
    "no-driver": "Install the NVIDIA driver. Start a container with the NVIDIA runtime (--gpus all).",
    "driver-not-loaded": "Run `modprobe nvidia`; if it fails, see dmesg (nouveau, Secure Boot, new kernel).",
    "driver-version-mismatch": "Reboot, or reload the NVIDIA kernel modules, to finish the driver's upgrade.",
    "driver-no-permission": "Give this user, job or container access to the GPUs and to /dev/nvidia*.",
    "driver-hung": "Look for Xid messages in dmesg, then reboot the node.",
    "driver-failed": "Run nvidia-smi, and look for NVRM messages in dmesg.",
    "nvml-process-failed": "Install Seatrial again, and look for a lack of memory or of processes.",
    "driver-too-old": "Upgrade the NVIDIA driver, or install a torch built for the driver's CUDA version.",
    "gpu-missing": "Read dmesg for NVRM lines and power-cycle the node; if it stays away, call the vendor.",
    "gpu-fault": "Read dmesg for Xid lines and reset the card or reboot; if it recurs, call the vendor.",
    "gpu-mig": "To test this card, turn MIG off: nvidia-smi -i UUID -mig 0.",
    "gpu-no-permission": "Give this user access to the card's /dev/nvidia* file.",
    "gpu-prohibited": "To test this card, allow compute work: nvidia-smi -i UUID -c DEFAULT.",
    "gpu-busy": "Wait for the job or drain the node: a busy card is left untested.",
    "memlock-low": "Lift it where the agent starts: ulimit -l unlimited, or LimitMEMLOCK=infinity.",
    "shm-small": "Give /dev/shm at least 1 GiB; for a container, --shm-size=16g or --ipc=host.",
    "no-fabric-manager": "Start nvidia-fabricmanager. From a container, the host's cannot be seen.",
    "library-missing": "Install Seatrial with its dependencies, in the environment that runs the agent.",
    "torch-broken": "Reinstall torch in the environment that runs the agent.",
    "torch-hung": "If it hung in CUDA, look for Xid messages in dmesg; otherwise check the file system.",
    "torch-without-cuda": "Install a CUDA build of torch: https://pytorch.org/get-started/locally/",
    "torch-architecture": "Install a build of torch that includes this card's compute capability.",
    "cuda-failed": "Read dmesg. With NVSwitch, check that nvidia-fabricmanager runs and fits the driver.",
}
_LIBRARIES = ("torch", "transformers")
_ENOUGH_BYTES = 1 << 30


def check_inventory(inventory: Inventory, subject: str | None = None) -> list[Check]:
    """All that an inventory alone can tell, so it serves for remote nodes too."""
    checks = [*_check_hardware(inventory), *_check_libraries(inventory), *_check_torch_version(inventory)]
    checks += _check_fabric(inventory)
    return [replace(check, subject=subject) for check in checks]


async def check_machine(machine: Hardware, *, torch_timeout_s: float = 120.0) -> list[Check]:
    """The same for this machine, with its busy cards, and with torch really imported."""
    inventory = await machine.inventory()
    checks = list(_check_hardware(inventory))
    busy = await machine.busy_devices() if inventory.devices else {}
    checks += [
        _warning("devices", "gpu-busy", f"{_name(device)} is {busy[device.uuid]}")
        for device in inventory.devices
        if device.uuid in busy
    ]
    checks += [*_check_fabric(inventory), *_check_libraries(inventory)]
    if "torch" in inventory.versions and not inventory.simulated:
        cards = [each for each in inventory.devices if each.kind is DeviceKind.GPU and each.problem is None]
        build = await try_torch([card.uuid for card in cards], torch_timeout_s)
        checks.append(_check_torch_build(build, inventory, cards))
    return checks


def _check_hardware(inventory: Inventory) -> Iterator[Check]:
    if inventory.driver_problem is not None:
        # The one cause: the cards behind a dead driver are not also missing.
        cause = inventory.driver_problem_detail or inventory.driver_problem.replace("_", " ")
        yield _failed("driver", _DRIVER_CODES[inventory.driver_problem], cause)
        return
    if not _has_nvidia_hardware(inventory):
        yield Check("devices", CheckStatus.OK, f"no NVIDIA GPU, so CPU devices are used: {_tally(inventory)}")
        return
    versions = inventory.versions
    cuda = f", for CUDA {versions['cuda']}" if "cuda" in versions else ""
    yield Check(
        "driver", CheckStatus.OK, f"NVIDIA driver {versions.get('driver', 'of unknown version')}{cuda}"
    )
    if tally := _tally(inventory):
        hidden = len(inventory.hidden_pci_gpus)
        yield Check("devices", CheckStatus.OK, f"{tally}; {hidden} more hidden" if hidden else tally)
    yield from _check_missing(inventory)
    for device in inventory.devices:
        if device.problem is not None:
            report = _failed if device.problem is DeviceProblem.FAULT else _warning
            cause = device.problem_detail or device.problem.replace("_", " ")
            yield report("devices", _DEVICE_CODES[device.problem], f"{_name(device)}: {cause}")


def _check_missing(inventory: Inventory) -> Iterator[Check]:
    accounted = {*inventory.hidden_pci_gpus, *(device.pci for device in inventory.devices)}
    unlisted = [address for address in inventory.pci_gpus if address not in accounted]
    # A listed card that does not tell its address is one of these.
    count = len(unlisted) - sum(device.pci is None for device in inventory.devices)
    if count > 0:
        cause = f"the driver does not list {count} of the {len(inventory.pci_gpus)} GPUs on the PCI bus"
        yield _failed("devices", "gpu-missing", f"{cause}: {', '.join(unlisted)}")


def _check_fabric(inventory: Inventory) -> Iterator[Check]:
    """What NCCL needs. Without GPUs or RDMA, none of it matters."""
    if inventory.simulated or not (inventory.rdma_ports or _has_nvidia_hardware(inventory)):
        return
    memlock, shm = (
        "unlimited"
        if size is None
        else f"{size / 2**20:,.4g} MiB"
        if size < _ENOUGH_BYTES
        else f"{size >> 30} GiB"
        for size in (inventory.memlock_bytes, inventory.shm_bytes)
    )
    problems = []
    if (
        inventory.rdma_ports
        and inventory.memlock_bytes is not None
        and inventory.memlock_bytes < _ENOUGH_BYTES
    ):
        problems.append(
            _failed("fabric", "memlock-low", f"RDMA pins its buffers, and only {memlock} may be locked")
        )
    if inventory.shm_bytes is not None and inventory.shm_bytes < _ENOUGH_BYTES:
        problems.append(_warning("fabric", "shm-small", f"/dev/shm has {shm}, and NCCL's ranks share it"))
    if inventory.fabric_manager_missing:
        problems.append(
            _warning("fabric", "no-fabric-manager", "it has NVSwitches, but no fabric manager is running")
        )
    detail = f"{len(inventory.rdma_ports)} active RDMA ports, locked memory {memlock}, /dev/shm {shm}"
    yield from problems or [Check("fabric", CheckStatus.OK, detail)]


def _check_libraries(inventory: Inventory) -> Iterator[Check]:
    if inventory.simulated:
        return
    versions = inventory.versions
    if missing := [name for name in _LIBRARIES if name not in versions]:
        yield _failed("libraries", "library-missing", f"not installed: {', '.join(missing)}")
    else:
        yield Check("libraries", CheckStatus.OK, ", ".join(f"{name} {versions[name]}" for name in _LIBRARIES))


def _check_torch_version(inventory: Inventory) -> Iterator[Check]:
    """Only builds from PyTorch's own index name their kind, as in 2.13.0+cpu or 2.13.0+cu130."""
    if inventory.simulated or not _has_nvidia_hardware(inventory):
        return
    version = inventory.versions.get("torch", "")
    if re.search(r"\+(cpu|rocm|xpu)", version):
        yield _without_cuda(version)
    elif (match := re.search(r"\+cu(\d+)(\d)", version)) and _driver_is_older(inventory, match[1]):
        # Only a warning, since NVIDIA's forward-compatibility package may bridge the gap.
        yield _warning("torch", "driver-too-old", _too_old(inventory, version, f"{match[1]}.{match[2]}"))


def _check_torch_build(build: TorchBuild, inventory: Inventory, cards: Sequence[Device]) -> Check:
    if build.hang:
        return _failed("torch", "torch-hung", build.hang)
    if build.import_error:
        return _failed("torch", "torch-broken", f"torch cannot be imported: {build.import_error}")
    if build.cuda is None and _has_nvidia_hardware(inventory):
        return _without_cuda(build.version)
    if build.cuda is None or not cards:
        return Check("torch", CheckStatus.OK, f"torch {build.version} imports")
    if build.cuda_error:
        if _driver_is_older(inventory, build.cuda) or "too old" in build.cuda_error:
            return _failed("torch", "driver-too-old", _too_old(inventory, build.version, build.cuda))
        return _failed("torch", "cuda-failed", f"torch {build.version} cannot start CUDA: {build.cuda_error}")
    unserved = {
        f"{card.model} (compute capability {card.compute_capability})"
        for card in cards
        if build.architectures and card.compute_capability and not build.runs_on(card.compute_capability)
    }
    if unserved:
        cause = f"torch {build.version} has no code for {', '.join(sorted(unserved))}"
        return _failed("torch", "torch-architecture", f"{cause}, only for {' '.join(build.architectures)}")
    return Check("torch", CheckStatus.OK, f"torch {build.version} starts CUDA {build.cuda}")


def _has_nvidia_hardware(inventory: Inventory) -> bool:
    listed = any(device.kind is DeviceKind.GPU for device in inventory.devices)
    return listed or bool(inventory.pci_gpus) or inventory.driver_problem is not None


def _driver_is_older(inventory: Inventory, cuda: str) -> bool:
    """Within a major version, any driver runs any toolkit."""
    have, need = (version.partition(".")[0] for version in (inventory.versions.get("cuda", ""), cuda))
    return have.isdecimal() and need.isdecimal() and int(have) < int(need)


def _too_old(inventory: Inventory, torch_version: str, cuda: str) -> str:
    supported = inventory.versions.get("cuda", "an older one")
    return f"torch {torch_version} is built for CUDA {cuda}, and the driver supports {supported}"


def _without_cuda(version: str) -> Check:
    return _failed(
        "torch", "torch-without-cuda", f"torch {version} has no CUDA, and this machine has NVIDIA GPUs"
    )


def _tally(inventory: Inventory) -> str:
    models = Counter(device.model for device in inventory.devices if device.problem is None)
    return ", ".join(f"{count} x {model}" for model, count in models.items())


def _name(device: Device) -> str:
    place = device.label or device.pci
    return f"{place} ({device.uuid})" if place else device.uuid


def _failed(name: str, code: str, cause: str) -> Check:
    return Check(name, CheckStatus.FAILED, cause, code, REMEDIES[code])


def _warning(name: str, code: str, cause: str) -> Check:
    return Check(name, CheckStatus.WARNING, cause, code, REMEDIES[code])
