"""The error that both sides raise when the driver as a whole gives no answer."""

from seatrial_analysis.inventory import DriverProblem


class DriverFailure(Exception):
    def __init__(self, problem: DriverProblem, detail: str) -> None:
        super().__init__(detail)
        self.problem = problem
        self.detail = detail
