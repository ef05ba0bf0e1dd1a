"""What the health checks read of a card, beyond its telemetry."""

from dataclasses import dataclass


@dataclass(slots=True)
class CardVitals:
    """A value that is unsupported or could not be read is None, never zero."""

    uuid: str
    recovery_action: int | None = None  # NVML's number; 0 is none
