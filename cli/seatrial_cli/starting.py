"""Shows what a run will do, and starts it."""

import signal
from collections.abc import Callable, Sequence

from seatrial_analysis.results import RunPreview, RunSummary
from seatrial_analysis.wording import count, duration
from seatrial_cli.output import plain, print_table, stderr, stdout
from seatrial_cli.plan_files import PlanFile
from seatrial_cli.views import describe_devices
from seatrial_proto.client import Client


def preview(client: Client, plan: PlanFile, nodes: Sequence[str], cluster: str | None) -> RunPreview:
    return client.preview_run(plan.text, plan_name=plan.name, nodes=nodes, cluster=cluster, files=plan.files)


def print_preview(planned: RunPreview, *, as_progress: bool) -> None:
    console, run = stderr if as_progress else stdout, planned.run
    console.print(plain(f"Plan {run.plan} on {describe_devices(run)}", "bold"), soft_wrap=True)
    rows = [
        (
            each.stage,
            each.title,
            str(each.tasks),
            f"{count(each.devices, 'device')}, {count(each.nodes, 'node')}",
            duration(each.seconds),
        )
        for each in planned.tasks
    ]
    print_table(("stage", "workload", "tasks", "each on", "time"), rows, console)
    for note in planned.notes:
        console.print(plain(f"note  {note.subject}  {note.text}", "yellow"), soft_wrap=True)
    source = "earlier runs here" if planned.learned else "the plan alone"
    console.print(
        plain(f"Estimated time: {duration(run.estimated_s or 0)}, from {source}, and more for any retest.")
    )


def start(
    client: Client, plan: PlanFile, nodes: Sequence[str], cluster: str | None, rule: str | None
) -> RunSummary:
    print_preview(preview(client, plan, nodes, cluster), as_progress=True)
    return _submit(
        client,
        lambda: client.start_run(
            plan.text, plan_name=plan.name, nodes=nodes, cluster=cluster, rule=rule, files=plan.files
        ),
    )


def start_retest(client: Client, run: int, nodes: Sequence[str], rule: str | None) -> RunSummary:
    print_preview(client.preview_retest(run, nodes=nodes), as_progress=True)
    return _submit(client, lambda: client.start_retest(run, nodes=nodes, rule=rule))


def _submit(client: Client, call: Callable[[], RunSummary]) -> RunSummary:
    """Ctrl-C in the middle of it stops the run, so that none is started and then left behind."""
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        run = call()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return client.stop_run(run.id) if pressed else run
