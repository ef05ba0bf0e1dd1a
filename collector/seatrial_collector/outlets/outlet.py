"""What an outlet sees of the collector."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from seatrial_analysis.health.records import Alert, Maintenance


class Findings(Protocol):
    """Use it on the event loop."""

    @property
    def revision(self) -> int:
        """Counts changes of the two below."""

    def open_alerts(self) -> Sequence[Alert]:
        """Worst first. After a restart they are what they were before it, with the same ids."""

    @property
    def maintenance(self) -> Mapping[str, Maintenance]: ...


class Notebook(Protocol):
    """An outlet's own records, in the store, so that a restart repeats nothing and forgets nothing."""

    @property
    def entries(self) -> Mapping[str, str]: ...

    def put(self, key: str, text: str) -> None: ...

    def delete(self, key: str) -> None: ...

    async def settle(self) -> bool:
        """Waits until all changes so far are on disk. False where the store cannot be written."""


class Outlet(Protocol):
    async def run(self) -> None:
        """Until it is cancelled. What goes wrong outside is logged and tried again, never raised."""


class Figure(NamedTuple):
    """What an outlet says of itself in /metrics. A counter's name ends in _total."""

    name: str
    help: str
    value: float
