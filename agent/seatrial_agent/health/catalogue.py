"""Every health probe."""

from seatrial_agent.health.probe import Probe
from seatrial_agent.health.probes import (
    bmc,
    card_errors,
    disks,
    driver,
    ecc,
    fabric,
    machine_check,
    memory,
    mount_traffic,
    nvlink,
    pcie,
    ports,
    recovery,
    retired_pages,
    row_remap,
    sensors,
    slowdown,
    xid,
)

PROBES: tuple[type[Probe], ...] = (
    driver.Driver,
    card_errors.CardErrors,
    xid.Xid,
    ecc.Ecc,
    row_remap.RowRemap,
    retired_pages.RetiredPages,
    slowdown.Slowdown,
    pcie.Pcie,
    nvlink.NvLink,
    fabric.Fabric,
    recovery.Recovery,
    ports.Ports,
    memory.HostMemory,
    disks.Disks,
    mount_traffic.MountTraffic,
    machine_check.MachineCheck,
    sensors.Sensors,
    bmc.Bmc,
)
