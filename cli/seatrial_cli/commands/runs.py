"""`seatrial runs`, `show`, `stop` and `delete`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.wording import duration
from seatrial_cli.choices import RuleOption
from seatrial_cli.connecting import CollectorOption, RunArgument, connect
from seatrial_cli.output import VERDICT_STYLES, JsonOption, moment, plain, print_json, print_table, say

if TYPE_CHECKING:
    from seatrial_analysis.results import RunDetail


TaskOption = Annotated[int | None, typer.Option(metavar="N", min=1, max=10**9, help="Only this task.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, as is done on a terminal.")]


def runs(collector: CollectorOption = None, json: JsonOption = False) -> None:
    """List the runs, oldest first.

    \b
    Example:
      seatrial runs --json
    """
    from seatrial_cli.views import describe_devices

    with connect(collector) as client:
        summaries = client.runs()
    if json:
        print_json({"runs": summaries})
    elif not summaries:
        say("There are no runs yet: start one with `seatrial run`.")
    else:
        rows = [
            (
                str(run.id),
                run.plan,
                f"{run.state}: waits for {run.waiting_for}" if run.waiting_for else run.state,
                "" if run.remaining_s is None else duration(run.remaining_s),
                plain(run.verdict, VERDICT_STYLES[run.verdict]) if run.verdict else "",
                moment(run.created_at),
                describe_devices(run),
            )
            for run in summaries
        ]
        print_table(("run", "plan", "state", "left", "verdict", "created", "on"), rows)


def show(
    run: RunArgument = "last",
    rule: RuleOption = None,
    units: Annotated[bool, typer.Option("--units", help="List every card's and node's figure.")] = False,
    tasks: Annotated[bool, typer.Option("--tasks", help="List the tasks instead.")] = False,
    task: Annotated[int | None, typer.Option(metavar="N", help="Print this task's log instead.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end first.")] = False,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Show a run's results, so far or final. The exit status is its verdict's.

    \b
    Example:
      seatrial show last --rule sigma
    """
    from seatrial_cli.following import Follower
    from seatrial_cli.views import conclude

    with connect(collector) as client:
        detail = client.run(run, rule=rule)
        if wait and not detail.run.state.ended:
            detail = Follower(client, detail.run.id, lambda: connect(collector)).wait(rule)
    if task is not None:
        _print_task(detail, task, json)
    elif tasks:
        _print_tasks(detail, json)
    else:
        conclude(detail, json=json, all_units=units)


def stop(
    run: RunArgument,
    task: TaskOption = None,
    yes: YesOption = False,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Stop a run, or one task of it. The results so far are kept, and the rest is untested.

    \b
    Example:
      seatrial stop last --task 7
    """
    if task is not None:
        run = _confirm(run, collector, f"Stop task {task} of run {{}}? What it tests will be untested.", yes)
    with connect(collector) as client:
        if task is not None:
            client.stop_task(run, task)
            _done({"run": int(run), "task": task}, f"Task {task} of run {run} is being stopped.", json)
            return
        summary = client.stop_run(run)
        said = f"has ended ({summary.state})" if summary.state.ended else "is stopped"
        for update in client.watch(summary.id):
            summary = update.run
    _done({"run": summary}, f"Run {summary.id} {said}.", json)


def delete(
    run: RunArgument,
    task: TaskOption = None,
    yes: YesOption = False,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Delete a run that has ended, or any one task.

    A run goes with all its evidence. A task is stopped, and leaves the task list and the dashboard.
    The verdict never improves by that.

    \b
    Example:
      seatrial delete 3
    """
    what = "run {} and all its evidence" if task is None else f"task {task} of run {{}}"
    run = _confirm(run, collector, f"Delete {what}? This cannot be undone.", yes)
    with connect(collector) as client:
        if task is None:
            _done({"run": client.delete_run(run)}, f"Run {run} is deleted.", json)
        else:
            client.delete_task(run, task)
            said = f"Task {task} of run {run} is deleted. What it showed still counts in the verdict."
            _done({"run": int(run), "task": task}, said, json)


def _confirm(run: str, collector: str | None, question: str, yes: bool) -> str:
    """Asks, on a terminal. Returns the run's number, so that `last` cannot change meanwhile."""
    with connect(collector) as client:
        if not (run.isascii() and run.isdigit()):
            run = str(client.run(run).run.id)
    if not yes and sys.stdin.isatty() and not typer.confirm(question.format(run), err=True):
        raise InputError("nothing was changed")
    return run


def _done(document: dict[str, object], text: str, json: bool) -> None:
    if json:
        print_json(document)
    else:
        say(text)


def _print_tasks(detail: "RunDetail", json: bool) -> None:
    from seatrial_analysis.hostlists import fold

    if json:
        print_json({"tasks": detail.tasks})
    else:
        rows = [
            (str(t.number), t.stage, t.title, str(t.devices), t.purpose, t.state, fold(t.nodes), t.message)
            for t in detail.tasks
        ]
        print_table(("task", "stage", "workload", "devices", "purpose", "state", "nodes", "message"), rows)


def _print_task(detail: "RunDetail", number: int, json: bool) -> None:
    task = next((each for each in detail.tasks if each.number == number), None)
    if task is None:
        raise InputError(f"run {detail.run.id} has no task {number}: --tasks lists them")
    if json:
        print_json({"task": task})
        return
    say(f"Task {task.number} of run {detail.run.id} ({task.stage}): {task.state}", "bold")
    for line in task.log.splitlines():
        say(line.expandtabs())
