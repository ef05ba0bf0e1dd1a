"""`seatrial agent`."""

from pathlib import Path
from typing import Annotated

import typer

from seatrial_cli.connecting import CollectorOption, JoinOption

SystemRootOption = Annotated[
    Path,
    typer.Option(
        metavar="FOLDER", exists=True, file_okay=False, help="Where the host's sys, proc and dev are."
    ),
]
KernelLogOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Follow this text log, such as /var/log/kern.log, not /dev/kmsg."),
]


def agent(
    join: JoinOption = None,
    collector: CollectorOption = None,
    name: Annotated[str | None, typer.Option(help="This node's name. By default, its host name.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="A cluster that it is in.")] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="LIST", help="Only these cards, by UUID or NVML index.")
    ] = None,
    cpu_devices: Annotated[
        int | None, typer.Option(metavar="N", help="With no NVIDIA hardware: split the cores into N devices.")
    ] = None,
    system_root: SystemRootOption = Path("/"),
    kernel_log: KernelLogOption = None,
    allow_storage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LOCATION",
            envvar="SEATRIAL_ALLOW_STORAGE",
            help="Let storage tests write under this folder, or s3://BUCKET/PREFIX?profile=NAME. Repeatable.",
        ),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Return once it has registered, and leave it running.")
    ] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop this node's running agent instead.")] = False,
    automatic: Annotated[bool, typer.Option("--automatic", hidden=True)] = False,
) -> None:
    """Run this node's agent.

    It watches the node's health, and does what the collector assigns.
    Without --join, it works for this machine's own collector.

    \b
    Example:
      clush -w 'gpu[001-064]' seatrial agent --join ~/join.toml --detach
    """
    import asyncio

    from seatrial_agent.agent import Agent
    from seatrial_agent.clock import RealClock
    from seatrial_agent.health.catalogue import PROBES
    from seatrial_agent.health.checkup import Checkup
    from seatrial_agent.health.kmsg import open_kernel_log
    from seatrial_agent.membership import Membership
    from seatrial_agent.probes.machine import Machine
    from seatrial_agent.processes import WORKER_COMMAND, ProcessLauncher
    from seatrial_agent.spool import Spool
    from seatrial_agent.storage.allowance import Allowance
    from seatrial_agent.storage.launcher import StorageLauncher
    from seatrial_agent.storage.ledger import Ledger
    from seatrial_analysis.hostlists import check_name
    from seatrial_cli.agent_folders import AUTOMATIC, claim, storage_allowed_here
    from seatrial_cli.daemon import crash_status, start_log, stop_on_signals
    from seatrial_cli.detached import detach_agent, stop_agent
    from seatrial_cli.endpoints import find_invitation
    from seatrial_cli.home import host_name, token_file
    from seatrial_cli.output import say

    node = check_name(host_name() if name is None else name)
    if stop:
        say(f"The agent of {node} {'has stopped' if stop_agent(node) else 'was not running'}.")
        return
    cluster = None if cluster is None else check_name(cluster, "cluster")
    only_gpus = None if gpus is None else gpus.replace(",", " ").split()
    allowances = [Allowance.parse(text) for text in allow_storage or ()]
    endpoint, collector_id = find_invitation(collector, join)
    if detach:
        say(detach_agent(node, endpoint.address))
        return
    token_path = token_file(node, collector_id) if collector_id else None
    start_log()

    def allowed() -> list[Allowance]:
        return [*allowances, *map(Allowance.parse, storage_allowed_here() if automatic else ())]

    async def serve(folder: Path) -> None:
        machine = Machine(name=node, cpu_devices=cpu_devices, only_gpus=only_gpus, system_root=system_root)
        log = open_kernel_log(system_root, kernel_log)
        processes = ProcessLauncher(folder / "scratch", WORKER_COMMAND)
        launcher = StorageLauncher(processes, node, allowed, Ledger(folder / "storage"))
        daemon = Agent(
            node,
            Membership(node, lambda: find_invitation(collector, join)[0], token_path),
            hardware=machine,
            launcher=launcher,
            clock=RealClock(),
            spool=Spool(folder / "spool.db"),
            checkup=Checkup(machine, PROBES, log, system_root, folder / "health.json"),
            cleanup=launcher.cleanup,
            cluster=cluster,
            automatic=automatic,
        )
        stop_on_signals(daemon.stop)
        await daemon.run()

    with crash_status(), claim(AUTOMATIC if automatic else node, endpoint.address) as folder:
        asyncio.run(serve(folder))
