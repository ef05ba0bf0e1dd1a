"""`seatrial check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from seatrial_analysis.findings import Action, Finding, Kind, Remarks, State, tally, verdict_of, worst_first
from seatrial_analysis.inventory import DeviceKind, Inventory
from seatrial_analysis.wording import count
from seatrial_cli.commands.agent import KernelLogOption, SystemRootOption
from seatrial_cli.output import EXIT_STATUS, JsonOption, print_json, print_remarks, print_verdict


class FailOn(StrEnum):
    FAULTY = "faulty"
    WARNING = "warning"
    UNTESTED = "untested"


def check(
    fail_on: Annotated[
        FailOn,
        typer.Option(
            case_sensitive=False, help="Exit non-zero for this state or a worse one. In a prolog, use faulty."
        ),
    ] = FailOn.UNTESTED,
    expect_gpus: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=256, help="By default, the most that a check here has seen."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="S", min=1, max=3600, help="How long the driver may take to start.")
    ] = 30.0,
    forget: Annotated[
        bool, typer.Option("--forget", help="First forget earlier checks: after taking out a card or a port.")
    ] = False,
    system_root: SystemRootOption = Path("/"),
    kernel_log: KernelLogOption = None,
    json: JsonOption = False,
) -> None:
    """Check this node's health, once. It needs no collector, and puts no load on the cards.

    \b
    Example:
      seatrial check --fail-on faulty
    """
    import asyncio
    import traceback

    from seatrial_cli.home import host_name
    from seatrial_cli.node_check import CheckOptions, check_node

    node = host_name()
    try:
        options = CheckOptions(node, system_root, kernel_log, expect_gpus, timeout, forget)
        inventory, remarks = asyncio.run(check_node(options))
    except Exception as error:
        # A defect of ours must not drain a fleet.
        traceback.print_exc()
        failure = Finding(
            node, State.UNTESTED, Kind.UNCHECKED, f"the check failed: {error!r}", Action.CHECK_NODE
        )
        inventory, remarks = Inventory(), Remarks([failure])
    findings, verdict = worst_first(remarks.findings), verdict_of(remarks.findings)
    gpus = sum(device.kind is DeviceKind.GPU for device in inventory.devices)
    summary = f"{tally(findings)}: {node}, with {count(gpus, 'GPU')} checked."
    if json:
        document = {"verdict": verdict, "summary": summary, "findings": findings, "notes": remarks.notes}
        print_json(document | {"node": node, "gpus": gpus})
    else:
        print_remarks(findings, remarks.notes)
        print_verdict(verdict, summary)
    failing = list(State)[: list(FailOn).index(fail_on) + 1]
    raise typer.Exit(EXIT_STATUS[verdict_of(each for each in findings if each.state in failing)])
