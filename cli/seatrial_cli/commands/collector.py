"""`seatrial collector` and `seatrial backup`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.output import say

if TYPE_CHECKING:
    from seatrial_collector.server import Settings

StoreOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The SQLite file. By default, in the state folder.")
]
_IDLE_EXIT_S = 10.0
_HANDOVER_S = 5.0
# For the store, the private socket and the log.
_SPARE_FILES = 200


def collector(
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[:PORT]", help="Listen on the network too, with TLS. 0.0.0.0 is everywhere."
        ),
    ] = None,
    advertise: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="The address to write into the join file.")
    ] = None,
    tls_cert: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The site's certificate and chain, in place of our CA."),
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    tls_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its CA, unless that is public.")
    ] = None,
    plaintext: Annotated[
        bool, typer.Option("--plaintext", help="No TLS. Tokens travel in the clear.")
    ] = False,
    store: StoreOption = None,
    lease_seconds: Annotated[
        float, typer.Option(min=3, max=3600, help="How long an agent that is cut off keeps up its load.")
    ] = 60.0,
    telemetry_seconds: Annotated[
        float, typer.Option(min=0.1, max=60, help="The time between readings of a node.")
    ] = 1.0,
    telemetry_limit_mb: Annotated[
        int, typer.Option(min=1, help="The room for telemetry from outside runs. It is thinned with age.")
    ] = 2048,
    max_connections: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="On the network. By default, 22,000.")
    ] = None,
    clear_seconds: Annotated[
        float, typer.Option(min=1, max=86_400, help="How long a fault must be gone for its finding to clear.")
    ] = 60.0,
    idle_check_hours: Annotated[
        float | None,
        typer.Option(min=0.0001, max=10**5, help="Test each idle card this often. By default, never."),
    ] = None,
    idle_minutes: Annotated[
        float, typer.Option(min=0, max=10**5, help="How long a card must have been idle for that.")
    ] = 10.0,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /metrics for Prometheus there.")
    ] = None,
    webhook_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Post findings to the URL in this file, as for Slack.")
    ] = None,
    slurm_drain: Annotated[
        bool, typer.Option("--slurm-drain", help="Drain faulty nodes in Slurm, and resume them once cleared.")
    ] = False,
    slurm_drain_limit: Annotated[
        str, typer.Option(metavar="N|N%", help="The most nodes that it may have drained at once.")
    ] = "5%",
    detach: Annotated[
        bool, typer.Option("--detach", help="Return once it listens, and leave it running.")
    ] = False,
    stop: Annotated[
        bool, typer.Option("--stop", help="Stop this machine's running collector instead.")
    ] = False,
    automatic: Annotated[bool, typer.Option("--automatic", hidden=True)] = False,
) -> None:
    """Run the collector, which the nodes' agents work for.

    It schedules runs, keeps their results and watches the fleet.
    With --listen, it writes a join file to copy to the nodes.

    \b
    Example:
      seatrial collector --listen 0.0.0.0 --detach
    """
    from seatrial_cli.detached import detach_collector, stop_collector

    if stop:
        say(f"The collector {'has stopped' if stop_collector() else 'was not running'}.")
        return
    if detach:
        for line in detach_collector():
            say(line)
        return

    import logging

    from seatrial_cli.daemon import collect_garbage_less_often, raise_file_limit, start_log
    from seatrial_cli.home import credentials_folder, default_store, network_file_system, socket_path
    from seatrial_collector.health.monitor import HealthSettings
    from seatrial_collector.outlets.opening import OutletSettings
    from seatrial_collector.security.certificates import SiteFiles
    from seatrial_collector.security.listener import Network
    from seatrial_collector.server import MAX_CONNECTIONS, Settings
    from seatrial_proto.channels import normalize_address

    store = store or default_store()
    if kind := network_file_system(store):
        raise InputError(f"the store {store} lies on {kind}, where SQLite is not safe: choose a local disk")
    if not listen and (advertise or tls_cert or plaintext):
        raise InputError("--advertise, --tls-cert and --plaintext need --listen")
    if bool(tls_cert) != bool(tls_key) or (tls_ca and not tls_cert) or (tls_cert and plaintext):
        raise InputError("give --tls-cert with --tls-key, and perhaps --tls-ca, but not with --plaintext")
    if lease_seconds < 10 * telemetry_seconds:
        raise InputError("--lease-seconds must be at least ten times --telemetry-seconds")
    site_files = SiteFiles(tls_cert, tls_key, tls_ca) if tls_cert and tls_key else None
    network = None
    if listen:
        network = Network(normalize_address(listen), credentials_folder(), advertise, site_files, plaintext)
    start_log()
    collect_garbage_less_often()
    wanted = max_connections or MAX_CONNECTIONS
    connections = min(wanted, max(1, raise_file_limit() - _SPARE_FILES))
    if network and connections < wanted:
        logging.info("`ulimit -Hn` leaves room for %d connections", connections)
    timing = lease_seconds, telemetry_seconds
    idle_exit_s = _IDLE_EXIT_S if automatic else None
    limits = telemetry_limit_mb << 20, connections
    health = HealthSettings(clear_seconds, idle_check_hours and 3600 * idle_check_hours, 60 * idle_minutes)
    outlets = OutletSettings(metrics, webhook_file, slurm_drain, slurm_drain_limit)
    _serve(Settings(store, socket_path(), network, *timing, *limits, idle_exit_s, health, outlets))


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The copy to write.")],
    store: StoreOption = None,
) -> None:
    """Copy this machine's store, even while it is in use.

    The copy holds the CA key, the join token and an operator's. To restore, start a collector with --store:
    credentials are then as they were, so revoke again what was revoked since.

    \b
    Example:
      seatrial backup /backups/seatrial-monday.db
    """
    from seatrial_cli.home import default_store
    from seatrial_cli.local import is_listening, local_client
    from seatrial_collector.store.backup import back_up

    if store is None and is_listening():
        with local_client() as client:
            store = Path(client.info.store)
    back_up(store or default_store(), file)
    say(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB). It holds secrets: keep it private.")


def _serve(settings: "Settings") -> None:
    import asyncio
    import logging
    import time

    from seatrial_cli.daemon import crash_status, stop_on_signals
    from seatrial_cli.detached import LISTENING
    from seatrial_cli.local import make_way
    from seatrial_collector.server import serve
    from seatrial_collector.store.opening import StoreInUse

    def on_ready(addresses: list[str]) -> None:
        if settings.network and (join := settings.network.folder / "join.toml").exists():
            logging.info("copy %s to each node, and run there: seatrial agent --join FILE", join)
        logging.info("%s %s", LISTENING, " and ".join(addresses))

    async def until_signalled() -> None:
        stopping = asyncio.Event()
        stop_on_signals(stopping.set)
        await serve(settings, stopping, on_ready)

    # A collector that is on its way out holds the store a moment longer.
    deadline_s = time.monotonic() + _HANDOVER_S
    while make_way(automatic=settings.idle_exit_s is not None):
        try:
            with crash_status():
                asyncio.run(until_signalled())
            return
        except StoreInUse:
            if time.monotonic() > deadline_s:
                raise
        time.sleep(0.1)
