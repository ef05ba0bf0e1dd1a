"""What tells a vendor which part is meant, where that is not one card."""

from collections.abc import Iterator, Sequence

from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Adapter, AdapterPort
from seatrial_analysis.parts import Part, is_of_network
from seatrial_analysis.results import Switch
from seatrial_formats.reports.text import UNKNOWN


def identity_lines(part: Part) -> Iterator[str]:
    """Of a switch, a port or a node."""
    if part.hosts:
        yield f"  Its hosts: {fold(part.hosts)}"
        yield "  Seatrial knows a switch by its declared name alone: read its serial number from the switch."
        return
    of_network = all(map(is_of_network, part.findings))
    if part.adapters:
        yield "  RDMA adapters" + ", which are not accused" * (not any(map(is_of_network, part.findings)))
        yield from (f"    {_adapter(each)}" for each in part.adapters)
        if of_network and len(part.adapters) > 1:
            yield "  A rail takes the adapter nearest to its GPU: `nvidia-smi topo -m` shows which."
    elif of_network:
        yield "  No RDMA adapter is on record for it."
    if part.devices:
        yield "  Its devices" + ", which are not accused" * of_network
    for each in part.devices:
        identity = f"serial {each.serial or UNKNOWN}, {each.uuid}, PCI {each.pci or UNKNOWN}"
        yield f"    {each.label}: {each.model}, {identity}, VBIOS {each.vbios or UNKNOWN}"


def topology_lines(switches: Sequence[Switch]) -> Iterator[str]:
    """As Slurm's topology.conf has them."""
    for each in switches:
        members = {"Nodes": fold(each.hosts), "Switches": ",".join(each.switches)}
        yield " ".join([f"SwitchName={each.name}", *(f"{key}={v}" for key, v in members.items() if v)])


def _adapter(adapter: Adapter) -> str:
    facts = {
        "GUID": adapter.guid,
        "PCI": adapter.pci,
        "firmware": adapter.firmware,
        "board": adapter.board_id,
    }
    words = [adapter.model or UNKNOWN, *(f"{name} {value or UNKNOWN}" for name, value in facts.items())]
    return f"{adapter.name}: {', '.join([*words, *map(_port, adapter.ports)])}"


def _port(port: AdapterPort) -> str:
    rate = "with no active rate" if port.rate_gbit_s is None else f"at {port.rate_gbit_s:g} Gb/s"
    return f"port {port.number} ({port.link_layer or UNKNOWN}) {rate}"
