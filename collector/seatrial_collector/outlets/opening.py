"""Opens the outlets that the operator asked for. Each is imported only then."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from seatrial_collector.fleet import Fleet
from seatrial_collector.outlets.drain_plan import DrainLimit
from seatrial_collector.outlets.outlet import Figure, Findings, Notebook, Outlet
from seatrial_collector.runs import Runs


@dataclass(frozen=True)
class OutletSettings:
    metrics_address: str | None = None
    webhook_file: Path | None = None
    slurm_drain: bool = False
    slurm_drain_limit: str = "5%"


def open_outlets(
    settings: OutletSettings,
    findings: Findings,
    notebook: Callable[[str], Notebook],
    fleet: Fleet,
    runs: Runs,
) -> list[Outlet]:
    """Raises InputError for a bad setting, a port that is taken, or no scontrol."""
    limit = DrainLimit.parse(settings.slurm_drain_limit)
    outlets: list[Outlet] = []
    figures: list[Callable[[], list[Figure]]] = []
    if settings.webhook_file is not None:
        from seatrial_collector.outlets.posting import Receiver
        from seatrial_collector.outlets.webhook import Webhook

        webhook = Webhook(Receiver.from_file(settings.webhook_file), findings, notebook("webhook"))
        outlets.append(webhook)
        figures.append(webhook.figures)
    if settings.slurm_drain:
        from seatrial_collector.outlets.drainer import Drainer
        from seatrial_collector.outlets.scontrol import Scontrol

        drainer = Drainer(Scontrol.find(), limit, findings, notebook("slurm"), fleet)
        outlets.append(drainer)
        figures.append(drainer.figures)
    # Last, so that no refusal leaves its port bound.
    if settings.metrics_address is not None:
        from seatrial_collector.outlets.metrics import Metrics
        from seatrial_collector.outlets.metrics_server import MetricsServer

        outlets.append(MetricsServer(settings.metrics_address, Metrics(findings, fleet, runs, figures)))
    return outlets
