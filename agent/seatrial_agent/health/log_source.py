"""Where the kernel's messages come from."""

from dataclasses import dataclass
from typing import Any, Protocol

GAP = "seatrial: messages are missing here"


@dataclass(frozen=True, slots=True)
class LogRecord:
    key: str  # the same each time that it is read, and no other record's on this node, in any boot
    age_s: float
    text: str  # a message of several lines is one record


def gap_record(next_key: str, age_s: float) -> LogRecord:
    """What a source puts in place of the records that it missed."""
    return LogRecord(f"{next_key}:gap", age_s, GAP)


class LogSource(Protocol):
    def read(self, position: dict[str, Any]) -> list[LogRecord]:
        """This boot's records past `position`, which it moves on. It does not wait. Raises OSError.

        The position is in JSON's types, and is empty at first and after a reboot.
        """

    def close(self) -> None: ...
