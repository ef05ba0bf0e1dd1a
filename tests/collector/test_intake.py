import math

import pytest

from seatrial_analysis.errors import InputError
from seatrial_collector.intake import _read_outcome
from seatrial_proto.v1.types_pb2 import Conditions, Outcome


def read(**conditions):
    return _read_outcome(Outcome(ending="finished", conditions=Conditions(samples=5, **conditions)))


@pytest.mark.parametrize(
    "conditions",
    [
        {"power_cap_samples": 6},
        {"set_clock_samples": 6},
        {"mean_temperature_c": math.nan},
        {"mean_power_w": -1},
        {"mean_sm_clock_mhz": math.inf},
        {"mean_memory_clock_mhz": math.nan},
    ],
)
def test_impossible_conditions_are_refused(conditions):
    with pytest.raises(InputError, match="an outcome"):
        read(**conditions)


def test_an_agent_of_the_last_release_leaves_the_new_readings_unknown():
    seen = read(thermal_samples=5).conditions
    assert (seen.thermal_samples, seen.mean_power_w, seen.pcie_width) == (5, None, None)
