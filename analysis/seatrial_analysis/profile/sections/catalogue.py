"""The sections on a step and on readings, in their order."""

from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import Section
from seatrial_analysis.profile.sections.communication import communication_section
from seatrial_analysis.profile.sections.compute import compute_section
from seatrial_analysis.profile.sections.efficiency import efficiency_section
from seatrial_analysis.profile.sections.memory import memory_section
from seatrial_analysis.profile.sections.storage import storage_section


def describe(inputs: Inputs) -> list[Section]:
    parts = compute_section, memory_section, communication_section, storage_section, efficiency_section
    return [section(inputs) for section in parts]
