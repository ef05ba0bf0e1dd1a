"""`seatrial nodes`."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import JsonOption, moment, plain, print_json, print_table, say

if TYPE_CHECKING:
    from seatrial_analysis.results import NodeStatus


def nodes(
    devices: Annotated[bool, typer.Option("--devices", help="A row for each device.")] = False,
    forget: Annotated[
        str | None, typer.Option(metavar="LIST", help="Drop these offline nodes. Their runs are kept.")
    ] = None,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """List the nodes that the collector knows.

    \b
    Example:
      seatrial nodes --devices
    """
    from seatrial_analysis.hostlists import expand

    with connect(collector) as client:
        if forget is not None:
            client.forget_nodes(expand(forget))
        statuses = client.nodes()
        in_maintenance = {each.node for each in client.alerts(limit=1).maintenance}
    if json:
        print_json({"nodes": statuses})
    elif not statuses:
        say("No node has registered: start `seatrial agent` on each, or `seatrial run` to test this one.")
    elif devices:
        headers = ("device", "model", "UUID", "serial", "PCI", "load", "temperature", "power", "problem")
        print_table(headers, [row for node in statuses for row in _device_rows(node)])
    else:
        rows = [
            (
                node.name,
                plain(
                    _state(node) + ", in maintenance" * (node.name in in_maintenance),
                    "green" if node.online else "red",
                ),
                _hardware(node),
                node.inventory.versions.get("driver", "") if node.inventory else "",
                ", ".join(node.clusters),
            )
            for node in statuses
        ]
        print_table(("node", "state", "devices", "driver", "clusters"), rows)


def _state(node: "NodeStatus") -> str:
    if node.online:
        return f"online, in run {node.run}" if node.run else "online"
    return f"offline since {moment(node.last_seen_at)}" if node.last_seen_at else "never seen"


def _hardware(node: "NodeStatus") -> str:
    if (inventory := node.inventory) is None:
        return ""
    if inventory.driver_problem:
        return f"driver: {inventory.driver_problem.replace('_', ' ')}"
    models = Counter(f"{device.kind.upper()} {device.model}" for device in inventory.devices)
    text = ", ".join(f"{number} x {model}" for model, number in models.items())
    return f"{text} (simulated)" if inventory.simulated else text


def _device_rows(node: "NodeStatus") -> Iterable[tuple[str, ...]]:
    from seatrial_analysis.telemetry import DeviceSample

    def reading(value: float | None, unit: str) -> str:
        return "" if value is None else f"{value:.0f}{unit}"

    samples = {sample.uuid: sample for sample in node.frame.devices} if node.frame else {}
    for device in node.inventory.devices if node.inventory else ():
        sample = samples.get(device.uuid, DeviceSample(device.uuid))
        yield (
            f"{node.name}/{device.label}",
            f"{device.model} (simulated)" if node.inventory and node.inventory.simulated else device.model,
            device.uuid,
            device.serial or "",
            device.pci or "",
            reading(sample.utilization_percent, "%"),
            reading(sample.temperature_c, " C"),
            reading(sample.power_w, " W"),
            device.problem or sample.error or "",
        )
