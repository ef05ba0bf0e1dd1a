"""What the agent needs in order to run workers. Real ones are processes; the simulator's are not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from seatrial_workloads.protocol import Event, Failed, Go, Meet, Release, Spec


@dataclass(frozen=True, slots=True)
class Exit:
    status: int  # negative for a signal
    host_out_of_memory: bool = False


class Refusal(Exception):
    """No worker is started, and each of them ends as if it had said this."""

    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Listener(Protocol):
    def on_event(self, rank: int, event: Event) -> None: ...

    def on_exit(self, rank: int, exit: Exit) -> None:
        """Comes after the worker's last event."""


class Crew(Protocol):
    """The workers of one assignment."""

    def send(self, rank: int, command: Meet | Go | Release) -> None: ...

    def kill(self, rank: int) -> None: ...

    def pids(self) -> list[int]:
        """Of the workers that are running."""

    def log(self, rank: int) -> str:
        """The end of the worker's output."""

    def extend(self, until_s: float) -> None:
        """Let the workers live until this time.monotonic(), even if the agent freezes, and no longer."""

    async def close(self) -> None:
        """Kill whatever is left."""


class Launcher(Protocol):
    async def launch(self, specs: Sequence[Spec], listener: Listener, until_s: float) -> Crew:
        """Raises OSError where the workers cannot be started, and Refusal where they may not."""
