"""All that a profile rests on. Any of it may be absent."""

from dataclasses import dataclass

from seatrial_analysis.profile.history import JobHistory
from seatrial_analysis.profile.questions import Questions
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.usage import Usage


@dataclass(frozen=True, slots=True)
class Inputs:
    questions: Questions
    history: JobHistory | None = None
    steps: JobSteps | None = None
    run: Usage | None = None
    telemetry: Usage | None = None
