"""`seatrial run` and `seatrial plan`."""

from dataclasses import asdict
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli import completion
from seatrial_cli.choices import RuleOption
from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import JsonOption, print_json, print_table, say


def run(
    plan: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            autocompletion=completion.plans,
            help="A template, or a TOML file. [default: quick]",
        ),
    ] = None,
    nodes: Annotated[
        str | None, typer.Option(metavar="LIST", help="Hosts, such as gpu[001-064]. By default, all.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="The nodes of this cluster.")] = None,
    rule: RuleOption = None,
    detach: Annotated[bool, typer.Option("--detach", help="Start it, and do not wait.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show its tasks and estimated time.")
    ] = False,
    retest: Annotated[
        str | None,
        typer.Option(
            metavar="RUN", help="Test only what that run found or left untested, beside good peers."
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]LOCATION", help="Storage to test: a folder or s3://BUCKET. Repeatable."),
    ] = None,
    local_target: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]FOLDER", help="Each node's own disk, to hold the target against."),
    ] = None,
    storage_nodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many servers the target has.")
    ] = None,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Run a plan, and say which cards and nodes are bad.

    With no collector named it uses this machine's own, and tests this machine if that has no agents.
    Ctrl-C stops the work and keeps the results so far. Losing SSH stops nothing.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      seatrial run --plan standard --nodes 'gpu[001-064]'
      seatrial run --retest last --nodes gpu017
      seatrial run --plan storage --target /mnt/shared --local-target /scratch
    """
    from seatrial_analysis.hostlists import expand
    from seatrial_cli.agent_folders import allow_storage_here
    from seatrial_cli.following import Follower
    from seatrial_cli.local import ensure_agent, local_address
    from seatrial_cli.plan_files import load_plan
    from seatrial_cli.starting import preview, print_preview, start, start_retest
    from seatrial_cli.target_options import with_targets
    from seatrial_cli.views import conclude

    given = {"--plan": plan, "--cluster": cluster, "--target": target, "--local-target": local_target}
    if retest is not None and (strays := [option for option, value in given.items() if value is not None]):
        raise InputError(f"--retest takes its plan and nodes from that run: leave out {strays[0]}")
    plan_file = load_plan("quick" if plan is None else plan)
    plan_file, locations = with_targets(plan_file, target or (), local_target or (), storage_nodes)
    names = expand(nodes) if nodes is not None else []
    with connect(collector) as client:
        earlier = None if retest is None else client.run(retest).run
        if not collector and not (earlier and earlier.simulated):
            ensure_agent(client, names, cluster)
        if dry_run:
            planned = (
                client.preview_retest(earlier.id, nodes=names)
                if earlier
                else preview(client, plan_file, names, cluster)
            )
            if json:
                print_json({"estimated_s": planned.run.estimated_s, **asdict(planned)})
            else:
                print_preview(planned, as_progress=False)
            return
        if locations and not collector:
            allow_storage_here(locations)
        if earlier:
            started = start_retest(client, earlier.id, names, rule)
        else:
            started = start(client, plan_file, names, cluster, rule)
        if detach:
            if json:
                print_json({"run": started})
            else:
                say(f"Run {started.id} is submitted. Follow it with: seatrial show {started.id} --wait")
            return
        # An operator's collector is theirs to start again.
        again = collector or (None if client.info.automatic else local_address())
        detail = Follower(client, started.id, lambda: connect(again)).follow()
    conclude(detail, json=json)


def plan(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            autocompletion=completion.templates,
            help="A template. With none, they are listed.",
        ),
    ] = None,
) -> None:
    """Print a template, as the start of a plan of your own.

    \b
    Example:
      seatrial plan standard > delivery.toml
    """
    from seatrial_collector.plans import parse_plan, template_names, template_text

    if name is None:
        plans = [parse_plan(template_text(each), each) for each in template_names()]
        print_table(("plan", "description"), [(each.name, each.description) for each in plans])
    else:
        print(template_text(name), end="")
