"""`seatrial collector` and `seatrial agent`."""

from pathlib import Path
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.connecting import CollectorOption, endpoint_of

AutomaticOption = Annotated[bool, typer.Option("--automatic", hidden=True)]
SystemRootOption = Annotated[
    Path,
    typer.Option(
        metavar="FOLDER", exists=True, file_okay=False, help="Where the host's sys, proc and dev are."
    ),
]
_IDLE_EXIT_S = 10.0
_HANDOVER_S = 5.0


def collector(
    listen: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="Listen here too, beside the private socket.")
    ] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The SQLite file. By default, in the state folder.")
    ] = None,
    lease_seconds: Annotated[
        float, typer.Option(min=3, max=3600, help="How long an agent that is cut off keeps up its load.")
    ] = 60.0,
    telemetry_seconds: Annotated[
        float, typer.Option(min=0.1, max=60, help="The time between readings of a node.")
    ] = 1.0,
    telemetry_limit_mb: Annotated[
        int, typer.Option(min=1, help="The room for telemetry from outside runs. The oldest goes first.")
    ] = 2048,
    automatic: AutomaticOption = False,
) -> None:
    """Run the collector, which schedules runs and keeps their results.

    \b
    Example:
      seatrial collector --listen localhost
    """
    import asyncio
    import logging
    import time

    from seatrial_cli.daemon import raise_file_limit, start_log, stop_on_signals
    from seatrial_cli.home import network_file_system, socket_path, state_folder
    from seatrial_collector.server import Collector, Settings
    from seatrial_collector.store.opening import StoreInUse
    from seatrial_proto.channels import normalize_address

    store = store or state_folder() / "seatrial.db"
    if kind := network_file_system(store):
        raise InputError(f"the store {store} lies on {kind}, where SQLite is not safe: choose a local disk")
    settings = Settings(
        store,
        socket_path(),
        normalize_address(listen) if listen else None,
        lease_seconds,
        telemetry_seconds,
        telemetry_limit_mb << 20,
        _IDLE_EXIT_S if automatic else None,
    )
    start_log()
    raise_file_limit()

    async def serve() -> None:
        server = Collector(settings)
        stop_on_signals(server.stop)
        await server.run(lambda addresses: logging.info("listening on %s", " and ".join(addresses)))

    # A collector that is on its way out holds the store a moment longer.
    deadline_s = time.monotonic() + _HANDOVER_S
    while _make_way(automatic):
        try:
            asyncio.run(serve())
            return
        except StoreInUse:
            if time.monotonic() > deadline_s:
                raise
        time.sleep(0.1)


def _make_way(automatic: bool) -> bool:
    """Whether this collector is wanted. An idle automatic one gives way to the operator's."""
    import time

    from seatrial_cli.local import is_listening
    from seatrial_proto.client import Client
    from seatrial_proto.failures import ConnectionFailure

    while is_listening():
        if automatic:
            return False
        try:
            with Client(endpoint_of(None)) as client:
                if not client.info.automatic:
                    raise InputError(
                        "another collector is running with this state folder, and using its store: "
                        "stop it, or give this one another SEATRIAL_HOME"
                    )
                client.retire()
        except ConnectionFailure:
            if is_listening():
                raise
        time.sleep(0.3)
    return True


def agent(
    collector: CollectorOption = None,
    name: Annotated[str | None, typer.Option(help="This node's name. By default, its host name.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="A cluster that it is in.")] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="LIST", help="Only these cards, by UUID or PCI address.")
    ] = None,
    cpu_devices: Annotated[
        int | None, typer.Option(metavar="N", help="With no NVIDIA hardware: split the cores into N devices.")
    ] = None,
    system_root: SystemRootOption = Path("/"),
    automatic: AutomaticOption = False,
) -> None:
    """Run this node's agent, which does what the collector assigns.

    \b
    Example:
      seatrial agent --cluster hall-b
    """
    import asyncio

    from seatrial_agent.agent import Agent
    from seatrial_agent.clock import RealClock
    from seatrial_agent.probes.machine import Machine
    from seatrial_agent.processes import WORKER_COMMAND, ProcessLauncher
    from seatrial_agent.spool import Spool
    from seatrial_analysis.hostlists import check_name
    from seatrial_cli.agent_folders import AUTOMATIC, claim
    from seatrial_cli.daemon import start_log, stop_on_signals
    from seatrial_cli.home import host_name

    node = check_name(host_name() if name is None else name)
    cluster = None if cluster is None else check_name(cluster, "cluster")
    endpoint = endpoint_of(collector)
    only_gpus = None if gpus is None else gpus.replace(",", " ").split()
    start_log()

    async def serve(folder: Path) -> None:
        daemon = Agent(
            node,
            endpoint,
            hardware=Machine(
                name=node, cpu_devices=cpu_devices, only_gpus=only_gpus, system_root=system_root
            ),
            launcher=ProcessLauncher(folder / "scratch", WORKER_COMMAND),
            clock=RealClock(),
            spool=Spool(folder / "spool.db"),
            cluster=cluster,
            automatic=automatic,
        )
        stop_on_signals(daemon.stop)
        await daemon.run()

    with claim(AUTOMATIC if automatic else node, endpoint.address) as folder:
        asyncio.run(serve(folder))
