"""What a pretend card's sensors read. The analysis sees nothing else of why it is slow."""

from seatrial_analysis.telemetry import POWER_CAP, ClockEvent, DeviceSample
from seatrial_simulator.cards import IDLE_C, POWER_LIMIT_W, Card, Load
from seatrial_simulator.faults import FaultKind

_IDLE_W, _LOADED_W = 72.0, 688.0
_DRAW_W = {None: _IDLE_W, Load.CORES: _LOADED_W, Load.MEMORY: 390.0, Load.PCIE: 125.0, Load.LINKS: 210.0}
_LOADED_C = 68.0
_C_PER_W = (_LOADED_C - IDLE_C) / (_LOADED_W - _IDLE_W)
_OVERHEATED_C = 91.0
# A heating card leaks more, and so clocks lower under its power cap. Further loss is by thermal slowdown.
_SLOWDOWN_C, _LOST_TO_LEAKAGE = 87.0, 0.06
# Only the cores draw enough to meet the power cap. Under any other load the clock stays at its top.
_IDLE_MHZ, _CAPPED_MHZ, _TOP_MHZ = 345, 1450, 1980
_IDLE_EVENT, _SET_CLOCKS_EVENT = 0x1, 0x2
_THERMAL_EVENTS = int(
    ClockEvent.SOFTWARE_THERMAL | ClockEvent.HARDWARE_THERMAL | ClockEvent.HARDWARE_SLOWDOWN
)
_ECC_ERRORS_PER_S = 40


def read_card(card: Card, elapsed_s: float, settling: float, ripple: float) -> DeviceSample:
    """Also moves its temperature and counters on, by the time since it was last read."""
    load = card.load
    power_w, processes = _DRAW_W[load], int(load is not None)
    if load is Load.CORES:
        clock_mhz, events = round(_CAPPED_MHZ * card.clock * card.stamina), POWER_CAP
    else:
        clock_mhz, events = (_TOP_MHZ, 0) if load else (_IDLE_MHZ, _IDLE_EVENT)
    if (faults := card.faults) and load:
        if FaultKind.THERMAL in faults or FaultKind.CLOCKS in faults:
            clock_mhz = round(_CAPPED_MHZ * card.clock * card.stamina)
            power_w = min(power_w, _IDLE_W + (_LOADED_W - _IDLE_W) * card.clock**2)
            events = _SET_CLOCKS_EVENT
        power_w = min(power_w, _LOADED_W * (card.device.power_limit_w or POWER_LIMIT_W) / POWER_LIMIT_W)
        processes += FaultKind.BUSY in faults
        if FaultKind.ECC in faults:
            card.ecc_corrected += round(_ECC_ERRORS_PER_S * elapsed_s)
    target_c = IDLE_C + _C_PER_W * (power_w - _IDLE_W) + card.warmth_c
    if card.soaked_share:
        heated = (1 - card.stamina) / _LOST_TO_LEAKAGE
        target_c += (_SLOWDOWN_C - target_c) * min(heated, 1)
        if heated > 1:
            events = int(ClockEvent.SOFTWARE_THERMAL)
    card.temperature_c += (target_c - card.temperature_c) * settling
    if faults and FaultKind.THERMAL in faults:
        card.temperature_c, events = _OVERHEATED_C, _THERMAL_EVENTS
    power_w *= ripple
    card.energy_j += power_w * elapsed_s
    return DeviceSample(
        card.device.uuid,
        utilization_percent=100.0 if load else 0.0,
        memory_used_bytes=(40 << 30) if load else 0,
        temperature_c=round(card.temperature_c),
        memory_temperature_c=round(card.temperature_c + 6),
        power_w=power_w,
        energy_j=card.energy_j,
        sm_clock_mhz=clock_mhz,
        memory_clock_mhz=2619,
        clock_events=events,
        ecc_corrected=card.ecc_corrected,
        ecc_uncorrected=0,
        pcie_generation=5,
        pcie_width=card.pcie_lanes,
        pcie_replays=0,
        process_count=processes,
    )
