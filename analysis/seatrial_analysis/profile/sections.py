"""What a profile's inputs show (see docs/profile-figures.md)."""

from seatrial_analysis.profile.communication_section import communication_section
from seatrial_analysis.profile.compute_section import compute_section
from seatrial_analysis.profile.efficiency_section import efficiency_section
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.memory_section import memory_section
from seatrial_analysis.profile.report import Section
from seatrial_analysis.profile.storage_section import storage_section


def describe(inputs: Inputs) -> list[Section]:
    parts = compute_section, memory_section, communication_section, storage_section, efficiency_section
    return [section(inputs) for section in parts]
