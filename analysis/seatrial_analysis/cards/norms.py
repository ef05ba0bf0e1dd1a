"""What sound cards read under one test: the yardstick for one card's telemetry."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import median_high

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.evidence import Attempt, NodeRecord, Unit
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device

# A link rests at less when it is idle, as it may be in a test's first sample.
_LINK_SAMPLES = 2


@dataclass(slots=True)
class Reading:
    """One card during one try."""

    label: str
    conditions: Conditions
    device: Device | None = None


@dataclass(frozen=True, slots=True)
class Norms:
    """Medians. None where no card reported the value."""

    temperature_c: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    pcie_generation: float | None = None
    pcie_width: float | None = None


@dataclass(frozen=True, slots=True)
class PoorLink:
    text: str
    loss: float  # of the bandwidth that it should have
    measured: float
    expected: float
    unit: str


def readings_of(unit: Unit, attempt: Attempt, nodes: Mapping[str, NodeRecord]) -> Iterator[Reading]:
    for label, conditions in attempt.conditions:
        device = unit.device
        if device is None and (node := nodes.get(unit.node)) and node.inventory:
            device = next((each for each in node.inventory.devices if each.label == label), None)
        yield Reading(label, conditions, device)


def norms_of(readings: Iterable[Reading]) -> Norms:
    readings = list(readings)
    seen = [reading.conditions for reading in readings]
    return Norms(
        _middle(each.mean_temperature_c for each in seen),
        _middle(each.mean_power_w for each in seen),
        _middle(each.device.power_limit_w for each in readings if each.device),
        _middle(each.mean_sm_clock_mhz for each in seen),
        _middle(each.mean_memory_clock_mhz for each in seen),
        _middle(each.pcie_generation for each in seen),
        _middle(each.pcie_width for each in seen),
    )


def link_was_read(conditions: Conditions) -> bool:
    return conditions.samples >= _LINK_SAMPLES and bool(conditions.pcie_width or conditions.pcie_generation)


def uses_pcie(device: Device | None) -> bool:
    model = find_gpu(device.model) if device else None
    return model is None or model.pcie_width is not None


def poor_link(reading: Reading, norms: Norms) -> PoorLink | None:
    """Narrower than the model's or the peers', or older than the peers'."""
    if not (link_was_read(reading.conditions) and uses_pcie(reading.device)):
        return None
    width, generation = reading.conditions.pcie_width, reading.conditions.pcie_generation
    model = find_gpu(reading.device.model) if reading.device else None
    made_for = (model.pcie_width if model else None) or 0
    lanes, usual = max(made_for, norms.pcie_width or 0), norms.pcie_generation or 0
    texts, kept, figures = [], 1.0, None
    if width and width < lanes:
        whose = "model's" if lanes == made_for else "peers'"
        texts.append(f"x{width} against the {whose} x{lanes:g}")
        kept, figures = width / lanes, (width, lanes, "lanes")
    if generation and generation < usual:
        texts.append(f"generation {generation} against the peers' {usual:g}")
        kept, figures = kept * 2.0 ** (generation - usual), figures or (generation, usual, "generation")
    if figures is None:
        return None
    return PoorLink(f"its PCIe link ran at {' and '.join(texts)}", 1 - kept, *figures)


def _middle(values: Iterable[float | None]) -> float | None:
    """Always a value that a card read. Of two cards, the better link or clock is the norm."""
    known = [value for value in values if value is not None]
    return median_high(known) if known else None
