"""The conclusions in their order, all from one model of the step."""

from seatrial_analysis.profile.conclusions.bottlenecks import bottlenecks
from seatrial_analysis.profile.conclusions.sensitivity import sensitivity
from seatrial_analysis.profile.conclusions.sizing import sizing
from seatrial_analysis.profile.conclusions.topology import topology
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import Section
from seatrial_analysis.profile.step_model import model_step


def conclude(inputs: Inputs) -> list[Section]:
    model = model_step(inputs)
    return [section(inputs, model) for section in (bottlenecks, sensitivity, sizing, topology)]
