import asyncio
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from seatrial_agent.probes.torch_build import TorchBuild
from seatrial_agent.readiness import REMEDIES, check_inventory, check_machine
from seatrial_analysis.checks import CheckStatus
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem, Inventory

LIBRARIES = {"torch": "2.13.0", "transformers": "5.27.1"}
CARDS = tuple(
    Device(f"GPU-{n}", DeviceKind.GPU, "NVIDIA H100", pci=f"0000:0{n}:00.0", compute_capability="9.0")
    for n in range(2)
)
GPU_NODE = Inventory(
    devices=CARDS,
    pci_gpus=tuple(card.pci for card in CARDS),
    versions={"driver": "570.124.04", "cuda": "12.8", **LIBRARIES},
)
CPU_NODE = Inventory(devices=(Device("CPU-0", DeviceKind.CPU, "EPYC (1 core)"),), versions=LIBRARIES)

PRETEND_TORCH = """
import os
from types import SimpleNamespace

def init():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-0,GPU-1"
    {init}

__version__ = "2.13.0"
version = SimpleNamespace(cuda={cuda!r})
cuda = SimpleNamespace(init=init, get_arch_list=lambda: {architectures!r})
"""


@dataclass
class Node:
    has: Inventory
    busy: dict = field(default_factory=dict)

    async def inventory(self):
        return self.has

    async def busy_devices(self):
        return self.busy


def trouble(checks):
    found = [check for check in checks if check.status is not CheckStatus.OK]
    assert all(check.detail and check.remedy for check in found)
    return [(check.code, check.status) for check in found]


def pretend_torch(cuda="12.8", architectures=("sm_80", "sm_90"), init="pass"):
    return PRETEND_TORCH.format(cuda=cuda, architectures=list(architectures), init=init)


@pytest.fixture
def install_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return (tmp_path / "torch.py").write_text


def test_a_healthy_node_passes_under_its_name():
    checks = check_inventory(GPU_NODE, "gpu001")
    assert (trouble(checks), {check.subject for check in checks}) == ([], {"gpu001"})
    assert "2 x NVIDIA H100" in [check.detail for check in checks]


def test_no_nvidia_hardware_is_fine():
    checks = check_inventory(replace(CPU_NODE, versions={**LIBRARIES, "torch": "2.13.0+cpu"}))
    assert trouble(checks) == []
    assert "CPU devices are used" in checks[0].detail


@pytest.mark.parametrize(
    ("problem", "code"),
    [
        (DriverProblem.NOT_INSTALLED, "no-driver"),
        (DriverProblem.NOT_LOADED, "driver-not-loaded"),
        (DriverProblem.VERSION_MISMATCH, "driver-version-mismatch"),
        (DriverProblem.NO_PERMISSION, "driver-no-permission"),
        (DriverProblem.HUNG, "driver-hung"),
        (DriverProblem.FAILED, "driver-failed"),
    ],
)
def test_a_driver_problem_is_the_one_cause(problem, code):
    assert trouble(check_inventory(replace(GPU_NODE, devices=(), driver_problem=problem))) == [
        (code, "failed")
    ]


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (DeviceProblem.FAULT, ("gpu-fault", "failed")),
        (DeviceProblem.MIG, ("gpu-mig", "warning")),
        (DeviceProblem.PROHIBITED, ("gpu-prohibited", "warning")),
        (DeviceProblem.NO_PERMISSION, ("gpu-no-permission", "warning")),
    ],
)
def test_a_cards_problem_names_the_card(problem, expected):
    checks = check_inventory(replace(GPU_NODE, devices=(CARDS[0], replace(CARDS[1], problem=problem))))
    assert trouble(checks) == [expected]
    assert any("0000:01:00.0 (GPU-1)" in check.detail for check in checks)


def test_an_unlisted_card_is_missing_unless_it_is_hidden():
    short = replace(GPU_NODE, devices=CARDS[:1])
    checks = check_inventory(short)
    assert trouble(checks) == [("gpu-missing", "failed")]
    assert any(check.detail.endswith("1 of the 2 GPUs on the PCI bus: 0000:01:00.0") for check in checks)
    assert trouble(check_inventory(replace(short, hidden_pci_gpus=(CARDS[1].pci,)))) == []
    assert trouble(check_inventory(replace(short, devices=(CARDS[0], replace(CARDS[1], pci=None))))) == []


@pytest.mark.parametrize(
    ("torch", "expected"),
    [
        ("2.13.0+cpu", [("torch-without-cuda", "failed")]),
        ("2.13.0+cu130", [("driver-too-old", "warning")]),
        ("2.13.0+cu129", []),
    ],
)
def test_what_torchs_version_shows(torch, expected):
    inventory = replace(GPU_NODE, versions={**GPU_NODE.versions, "torch": torch})
    assert trouble(check_inventory(inventory)) == expected


def test_libraries_are_needed_unless_the_node_is_simulated():
    bare = replace(GPU_NODE, versions={})
    assert trouble(asyncio.run(check_machine(Node(bare)))) == [("library-missing", "failed")]
    assert trouble(check_inventory(replace(bare, simulated=True))) == []


def test_the_real_torch_is_imported():
    checks = asyncio.run(check_machine(Node(CPU_NODE)))
    assert trouble(checks) == []
    assert checks[-1].detail.startswith("torch 2.")


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (pretend_torch(), None),
        (pretend_torch(cuda="13.0"), None),  # it starts, so a compatibility package is at work
        (pretend_torch(cuda=None), "torch-without-cuda"),
        (pretend_torch(cuda="13.0", init="raise RuntimeError('no')"), "driver-too-old"),
        (pretend_torch(init="raise RuntimeError('Error 802: system not yet initialized')"), "cuda-failed"),
        (pretend_torch(architectures=["sm_80", "sm_100"]), "torch-architecture"),
        ("raise ImportError('libcudnn.so.9: cannot open shared object file')", "torch-broken"),
        ("import os; os._exit(3)", "torch-broken"),
    ],
    ids=lambda value: "torch" if value and " " in value else str(value),
)
def test_torch_is_tried_on_the_cards(install_torch, source, code):
    install_torch(source)
    assert trouble(asyncio.run(check_machine(Node(GPU_NODE)))) == ([(code, "failed")] if code else [])


def test_a_hung_torch_and_a_busy_card_are_both_reported(install_torch):
    install_torch("import signal; signal.pause()")
    node = Node(GPU_NODE, busy={"GPU-1": "in use by process 7 (python)"})
    checks = asyncio.run(check_machine(node, torch_timeout_s=0.3))
    assert trouble(checks) == [("gpu-busy", "warning"), ("torch-hung", "failed")]


@pytest.mark.parametrize(
    ("architecture", "capability", "runs"),
    [
        ("sm_86", "8.9", True),
        ("sm_86", "8.0", False),
        ("sm_90", "10.0", False),
        ("sm_100", "10.3", True),
        ("sm_100a", "10.3", False),
        ("sm_90a", "9.0", True),
        ("compute_90", "12.0", True),
        ("compute_100f", "12.0", False),
        ("compute_120", "7.0", False),
    ],
)
def test_which_code_runs_on_which_card(architecture, capability, runs):
    assert TorchBuild(architectures=[architecture]).runs_on(capability) is runs


def test_every_code_is_documented():
    page = (Path(__file__).parents[2] / "docs/devices.md").read_text()
    assert [code for code in REMEDIES if f"`{code}`" not in page] == []
