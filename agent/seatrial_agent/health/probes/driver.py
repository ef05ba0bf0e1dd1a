"""A driver that stalls or hangs. One that will not start is in the inventory."""

from seatrial_agent.health.probe import THIS_NODE, Look, Probe, Sight
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.inventory import DriverProblem

STALL_S = 3.0


class Driver(Probe):
    name = "driver"

    def look(self, look: Look) -> Sight:
        driver, evidence = look.driver, ("its GPUs go unchecked meanwhile",)
        if look.inventory.driver_problem:
            return Sight()
        if driver.problem is DriverProblem.HUNG:
            state, reason, action = State.FAULTY, "the NVIDIA driver hangs", Action.RESET
        elif driver.problem:
            state, reason, action = State.UNTESTED, "the NVIDIA driver cannot be read", Action.CHECK_NODE
        elif driver.waiting_s >= STALL_S:
            reason = f"the NVIDIA driver has stalled for over {STALL_S:g} s, where it takes milliseconds"
            state, action = State.WARNING, Action.MONITOR
        else:
            return Sight()
        details = (driver.detail,) if driver.detail else ()
        return Sight([Finding(THIS_NODE, state, Kind.DRIVER, reason, action, evidence=details + evidence)])
