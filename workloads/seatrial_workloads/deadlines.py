"""What a workload tells the agent of its pace, so that slow work is not taken for a hang."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Deadlines:
    # In hang timeouts: opening a card, building a model and joining a job come before the first step.
    start_allowance: float = 3
    starts_until_warm: bool = False  # else its first sign of life ends that allowance
    paced: bool = True  # else its iterations take as long as they show signs of life
    settling_s: float = 0.0  # between the word go and the start of its first iteration
    # For messages: what is awaited at the start, and what it does before and just after it is warm.
    first_work: str = "first step"
    before_warm: str = "while warming up"
    after_warm: str = "while warming up"
