"""What real cards reported to nvidia-smi, played back through the fake library."""

import re
from xml.etree import ElementTree

import pytest

from tests.agent.health.gpu_node import gpu_node as gpu_node
from tests.fake_nvml import Link

# nvidia-smi -q lists no NVLinks. These are the datasheets' counts.
ARCHITECTURES = {
    "Turing": ("7.5", 0),
    "Ampere": ("8.0", 12),
    "Hopper": ("9.0", 18),
    "Blackwell": ("10.0", 18),
}
BRAKED = "nvidia-smi-query.535.161.08.out.0.valid"
# A FakeGpu's field: its path in the XML, and in the text.
PATHS = {
    "model": ("product_name", "Product Name"),
    "architecture": ("product_architecture", "Product Architecture"),
    "mig": ("mig_mode/current_mig", "MIG Mode/Current"),
    "virtual": ("*/virtualization_mode", "GPU Virtualization Mode/Virtualization Mode"),
    "recovery_action": ("gpu_recovery_action", ""),
    "reset_required": ("*/reset_required", "GPU Reset Status/Reset Required"),
    "pcie_generation": (".//current_link_gen", "PCIe Generation/Current"),
    "pcie_max_generation": (".//max_link_gen", "PCIe Generation/Max"),
    "pcie_card_generation": (".//max_device_link_gen", "PCIe Generation/Device Max"),
    "pcie_width": (".//current_link_width", "Link Width/Current"),
    "pcie_max_width": (".//max_link_width", "Link Width/Max"),
    "pcie_replays": ("pci/replay_counter", "PCI/Replays Since Reset"),
    "utilization_percent": ("utilization/gpu_util", "Utilization/Gpu"),
    "ecc_enabled": ("ecc_mode/current_ecc", "ECC Mode/Current"),
    "ecc_corrected": (".//volatile/dram_correctable", "Volatile/DRAM Correctable"),
    "ecc_uncorrected": (".//volatile/dram_uncorrectable", "Volatile/DRAM Uncorrectable"),
    "ecc_lifetime_corrected": (".//aggregate/dram_correctable", "Aggregate/DRAM Correctable"),
    "ecc_lifetime_uncorrected": (".//aggregate/dram_uncorrectable", "Aggregate/DRAM Uncorrectable"),
    "sram_threshold_exceeded": (".//sram_threshold_exceeded", "Aggregate/SRAM Threshold Exceeded"),
    "retired_pages_corrected": (
        ".//multiple_single_bit_retirement/retired_count",
        "Retired Pages/Single Bit ECC",
    ),
    "retired_pages_uncorrected": (".//double_bit_retirement/retired_count", "Retired Pages/Double Bit ECC"),
    "retirement_pending": (".//pending_retirement", "Retired Pages/Pending Page Blacklist"),
    "remapped_rows_corrected": (".//remapped_row_corr", "Remapped Rows/Correctable Error"),
    "remapped_rows_uncorrected": (".//remapped_row_unc", "Remapped Rows/Uncorrectable Error"),
    "remap_pending": (".//remapped_row_pending", "Remapped Rows/Pending"),
    "remap_failed": (".//remapped_row_failure", "Remapped Rows/Remapping Failure Occurred"),
    "temperature_c": (".//gpu_temp", "Temperature/GPU Current Temp"),
    "margin": (".//gpu_temp_tlimit", "Temperature/GPU T.Limit Temp"),
    "memory_temperature_c": (".//memory_temp", "Temperature/Memory Current Temp"),
    "temperature_limit_c": (".//gpu_temp_max_gpu_threshold", "Temperature/GPU Max Operating T.Limit Temp"),
    "memory_temperature_limit_c": (
        ".//gpu_temp_max_mem_threshold",
        "Temperature/Memory Max Operating T.Limit Temp",
    ),
    "sm_clock_mhz": ("clocks/sm_clock", "Clocks/SM"),
    "max_sm_clock_mhz": ("max_clocks/sm_clock", "Max Clocks/SM"),
    "fabric_state": ("fabric/state", "Fabric/State"),
    "fabric_status": ("fabric/status", "Fabric/Status"),
    "fabric_health_summary": ("fabric/health/summary", ""),
    0x1: (".//clocks_event_reason_gpu_idle", "Clocks Event Reasons/Idle"),
    0x4: (".//clocks_event_reason_sw_power_cap", "Clocks Event Reasons/SW Power Cap"),
    0x8: (".//clocks_event_reason_hw_slowdown", "Clocks Event Reasons/HW Slowdown"),
    0x20: (".//clocks_event_reason_sw_thermal_slowdown", "Clocks Event Reasons/SW Thermal Slowdown"),
    0x40: (".//clocks_event_reason_hw_thermal_slowdown", "HW Slowdown/HW Thermal Slowdown"),
    0x80: (".//clocks_event_reason_hw_power_brake_slowdown", "HW Slowdown/HW Power Brake Slowdown"),
}
WORDS = {
    **dict.fromkeys((None, "N/A", "Requested functionality has been deprecated")),
    **dict.fromkeys(("No", "None", "Disabled", "Not Active", "Success"), 0),
    **dict.fromkeys(("Yes", "Enabled", "Active", "Pass-Through", "Healthy"), 1),
    "Completed": 3,
}


def cards_in_xml(path):
    gpus = ElementTree.parse(path).findall("gpu")
    return [card({key: gpu.findtext(place) for key, (place, _) in PATHS.items()}) for gpu in gpus]


def cards_in_text(path):
    cards = []
    for section in re.split(r"^GPU \S+$", path.read_text(), flags=re.MULTILINE)[1:]:
        values, parents = {}, []
        for line in filter(str.strip, section.splitlines()):
            name, _, value = line.partition(" : ")
            parents[(len(line) - len(line.lstrip())) // 4 - 1 :] = [name.strip()]
            values["/".join(parents[-2:])] = value.strip()
        cards.append(card({key: values[place] if place else None for key, (_, place) in PATHS.items()}))
    return cards


def card(texts):
    model, (capability, links) = texts.pop("model"), ARCHITECTURES[texts.pop("architecture")]
    values = {
        key: WORDS[text] if text in WORDS else int(re.match(r"\d+", text)[0]) for key, text in texts.items()
    }
    events = sum(bit for bit in list(values) if isinstance(bit, int) and values.pop(bit))
    margin = values.pop("margin")
    return values | {
        "model": model,
        "compute_capability": capability,
        "clock_events": events,
        "margin_zero_at_c": None if margin is None else values["temperature_c"] + margin,
        "nvlinks": (Link.DOWN if values["mig"] else Link.UP,) * links
        if links and "GeForce" not in model
        else None,
    }


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("a100-sxm4-v12.xml", 1),
        ("qx-a100.xml", 1),
        ("qx-gb200.xml", 4),
        ("qx-h100.xml", 8),
        ("qx-t4.xml", 1),
        ("rtx-3060-v12.xml", 1),
    ],
)
def test_healthy_cards_raise_nothing(gpu_node, shared_data, name, count):
    cards = cards_in_xml(shared_data / "nvidia-smi" / name)
    node = gpu_node(cards)
    assert node.look() == node.look(after_s=3600) == []
    assert len(node.gpus.vitals()) == count
    assert [sample.pcie_width for sample in node.frames[-1].devices] == [each["pcie_width"] for each in cards]
    for place, each in enumerate(cards):
        node.fake.update(
            place, utilization_percent=100, clock_events=0x4, pcie_generation=each["pcie_max_generation"]
        )
    assert node.look() == []


def test_the_braked_h100s_raise_the_power_brake_alone(gpu_node, shared_data):
    node = gpu_node(cards_in_text(shared_data / "nvidia-smi" / BRAKED))
    assert node.verdicts() == [(place, "faulty power_brake check_power") for place in range(8)]
    assert (node.look()[0].measured, node.look()[0].expected) == (86, 1980)
