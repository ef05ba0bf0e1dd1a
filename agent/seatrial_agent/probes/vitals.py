"""What the health checks read of a card, beyond its telemetry."""

from dataclasses import dataclass

FABRIC_STARTING = (1, 2)  # not started, under way
FABRIC_COMPLETE = 3
NO_FABRIC_TO_JOIN = 3  # as a status: NVML's "not supported"


@dataclass(slots=True)
class CardVitals:
    """A value that is unsupported or could not be read is None, never zero."""

    uuid: str
    recovery_action: int | None = None  # NVML's number; 0 is none
    mig: bool | None = None
    power_limit_mw: int | None = None
    virtual: bool | None = None  # we see it from inside a virtual machine
    ecc_enabled: bool | None = None
    sram_threshold_exceeded: bool | None = None  # only root may ask
    remapped_rows_corrected: int | None = None  # these four are of the card's lifetime
    remapped_rows_uncorrected: int | None = None
    retired_pages_corrected: int | None = None
    retired_pages_uncorrected: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    retirement_pending: bool | None = None
    retirement_pending_uncorrected: bool | None = None
    temperature_limit_c: int | None = None  # the highest at which it is meant to run
    memory_temperature_limit_c: int | None = None
    # Ada and later give a margin in place of limits. This is the core's temperature plus that margin.
    margin_zero_at_c: int | None = None
    max_sm_clock_mhz: int | None = None
    pcie_max_generation: int | None = None  # of card and slot together
    pcie_card_generation: int | None = None
    pcie_max_width: int | None = None
    nvlinks_up: list[int] | None = None  # active or asleep
    nvlinks_to_switches: int | None = None
    # For each kind of error, a count for each link; before Hopper, one count for all.
    nvlink_errors: dict[str, list[int]] | None = None
    fabric_state: int | None = None
    fabric_status: int | None = None  # once complete: 0, or NVML's error
    fabric_health_mask: int | None = None
    fabric_health_summary: int | None = None  # 1 healthy, 2 unhealthy, 3 limited
    # Why a reading failed or was forbidden, by the kind of finding that needs it.
    unreadable: dict[str, str] | None = None
