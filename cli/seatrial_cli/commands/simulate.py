"""`seatrial simulate`."""

from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli import completion
from seatrial_cli.choices import RuleOption
from seatrial_cli.commands.top import dashboard, require_terminal
from seatrial_cli.connecting import CollectorOption, JoinOption, connect
from seatrial_cli.output import JsonOption

_SPEED_WITH_A_PLAN = 100.0
_NODES_PER_STORAGE_NODE = 4


def simulate(
    nodes: Annotated[int, typer.Option(metavar="N", help="How many nodes: sim0000, sim0001 and on.")] = 8,
    gpus: Annotated[int, typer.Option(metavar="N", help="Cards in each.")] = 8,
    nodes_per_switch: Annotated[
        int | None,
        typer.Option(metavar="N", help="Put this many nodes under each switch: leaf00, leaf01 and on."),
    ] = None,
    plan: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            autocompletion=completion.plans,
            help="Run this plan and exit. With none, stay up.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same cards.")] = 0,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND:NODE[/gpuN][=AMOUNT]",
            help="slow, crash, hang, offline, thermal, xid, corrupt, memory, link, nvlink, power, clocks, "
            "pcie, ecc, busy, decay, storage or replaced. Repeatable.",
        ),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(
            min=1, max=1000, help="Work at up to this many times real time: 100 to run a plan, else 1."
        ),
    ] = None,
    rule: RuleOption = None,
    top: Annotated[bool, typer.Option("--top", help="Open the dashboard on it, until you quit.")] = False,
    collector: CollectorOption = None,
    join: JoinOption = None,
    json: JsonOption = False,
) -> None:
    """Pretend to be a fleet of H100 nodes, with faults.

    The agents and gRPC are real, and the hardware is simulated.

    \b
    Example:
      seatrial simulate --nodes 64 --plan quick --fault slow:sim0003/gpu2=0.1 --fault hang:sim0007/gpu0
    """
    from seatrial_cli.endpoints import find_invitation
    from seatrial_cli.following import Follower
    from seatrial_cli.plan_files import load_plan
    from seatrial_cli.simulation import Simulation
    from seatrial_cli.starting import start
    from seatrial_cli.target_options import lacks_targets, with_targets
    from seatrial_cli.views import conclude
    from seatrial_simulator.faults import parse_fault
    from seatrial_simulator.fleet import CLUSTER, MAX_GPUS_PER_NODE, MAX_NODES, Design, node_names
    from seatrial_simulator.network import leaf_switches
    from seatrial_simulator.storage import LOCAL, SHARED

    for option, value, limit in (
        ("--nodes", nodes, MAX_NODES),
        ("--gpus", gpus, MAX_GPUS_PER_NODE),
        ("--nodes-per-switch", nodes_per_switch, MAX_NODES),
    ):
        if value is not None and not 1 <= value <= limit:
            raise InputError(f"{option} takes 1 to {limit:,}, not {value}")
    if top:
        require_terminal()
    names = node_names(nodes)
    switches = leaf_switches(names, nodes_per_switch) if nodes_per_switch else []
    leaves = [switch.name for switch in switches]
    faults = [each for text in fault or () for each in parse_fault(text, names, gpus, leaves)]
    plan_file = None if plan is None else load_plan(plan)
    if plan_file and lacks_targets(plan_file):
        plan_file, _ = with_targets(plan_file, [SHARED], [LOCAL], max(1, nodes // _NODES_PER_STORAGE_NODE))
    speed = speed or (_SPEED_WITH_A_PLAN if plan_file and not top else 1.0)
    design = Design(names, gpus, seed, faults, speed, switches)
    invitation, _ = find_invitation(None if join else collector, join)
    with connect(collector) as client, Simulation(design, client, invitation) as simulation:
        if top:
            if plan_file:
                start(client, plan_file, names, CLUSTER, rule)
            dashboard(collector).run()
            return
        if plan_file is None:
            simulation.stay_up()
            return
        started = start(client, plan_file, names, CLUSTER, rule)
        detail = Follower(client, started.id, lambda: connect(collector)).follow()
    conclude(detail, json=json)
