"""`seatrial cluster`."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import JsonOption, print_json, print_table, say, tell

if TYPE_CHECKING:
    from seatrial_analysis.results import Cluster, Switch

app = typer.Typer(
    help="Name groups of nodes, and declare what was ordered.\n\n\b\nExample:\n  seatrial cluster list",
    no_args_is_help=True,
)
ClusterName = Annotated[str, typer.Argument(metavar="NAME", help="The cluster's.")]


@app.command("set")
def set_cluster(
    name: ClusterName,
    hosts: Annotated[str | None, typer.Option(metavar="LIST", help="Such as gpu[001-064].")] = None,
    gpu_model: Annotated[str | None, typer.Option(metavar="MODEL", help="Such as H100.")] = None,
    gpus_per_node: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="The cards ordered for each.")
    ] = None,
    topology: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Slurm's topology.conf, or `scontrol show topology`. - is stdin."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--switch", "--rack", metavar="NAME=LIST", help="The hosts of one switch. Repeatable."),
    ] = None,
    collector: CollectorOption = None,
) -> None:
    """Declare a cluster: what was ordered, and its switches or racks.

    In its runs, a missing or wrong card is faulty, an absent host is untested, and a slow uplink is blamed
    on its switch. --hosts, --gpu-model and --gpus-per-node replace the earlier three together.
    --topology replaces the switches, and --switch changes one.

    \b
    Example:
      seatrial cluster set hall-b --hosts 'gpu[001-064]' --gpu-model H100 --gpus-per-node 8
      seatrial cluster set hall-b --topology /etc/slurm/topology.conf
    """
    from seatrial_analysis.hostlists import check_name, expand
    from seatrial_analysis.results import Cluster
    from seatrial_formats.readers.topology import read_topology

    names = tuple(expand(hosts)) if hosts is not None else ()
    cluster = Cluster(check_name(name, "cluster"), names, gpu_model, gpus_per_node)
    from_file = () if topology is None else read_topology(topology)
    by_hand = [_read_label(text) for text in labels or ()]
    with connect(collector) as client:
        earlier = _named(client.clusters(), name)
        if from_file or by_hand:
            cluster = replace(cluster, switches=_relabelled(from_file or earlier.switches, by_hand))
        client.put_cluster(cluster)
        kept = _named(client.clusters(), name)
        if not kept.switches and any(each.hosts for each in cluster.switches):
            client.put_cluster(earlier)  # it took the request for a whole declaration
            raise InputError("this collector is too old to keep switches: upgrade it")
    for remark in _remarks(earlier, kept, hosts_given=hosts is not None):
        tell(remark, "yellow")
    number = len(kept.switches)
    switches = f", with {number:,} switch{'es' * (number > 1)}" if number else ""
    say(f"Cluster {name} is declared{switches}. Test it with: seatrial run --cluster {name}")


@app.command("list")
def list_clusters(
    switches: Annotated[bool, typer.Option("--switches", help="A row for each switch or rack.")] = False,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """List the clusters: those declared, and those that agents name.

    \b
    Example:
      seatrial cluster list
    """
    from seatrial_analysis.hostlists import fold

    with connect(collector) as client:
        clusters = client.clusters()
    if json:
        print_json({"clusters": clusters})
    elif not clusters:
        say("There are no clusters: declare one with `seatrial cluster set`.")
    elif switches:
        print_table(
            ("cluster", "switch", "hosts", "switches below"),
            [(c.name, s.name, fold(s.hosts), fold(s.switches)) for c in clusters for s in c.switches],
        )
    else:
        rows = [
            (c.name, fold(c.hosts), c.gpu_model or "", str(c.gpus_per_node or ""), str(len(c.switches) or ""))
            for c in clusters
        ]
        print_table(("cluster", "hosts", "GPU model", "GPUs per node", "switches"), rows)


@app.command("delete")
def delete_cluster(name: ClusterName, collector: CollectorOption = None) -> None:
    """Drop a cluster's declaration. Its nodes and runs stay.

    \b
    Example:
      seatrial cluster delete hall-b
    """
    with connect(collector) as client:
        client.delete_cluster(name)
    say(f"Cluster {name} is no longer declared.")


def _named(clusters: Iterable["Cluster"], name: str) -> "Cluster":
    from seatrial_analysis.results import Cluster

    return next((each for each in clusters if each.name == name), Cluster(name))


def _read_label(text: str) -> "Switch":
    from seatrial_analysis.hostlists import check_name, expand
    from seatrial_analysis.results import Switch

    name, equals, hosts = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--switch takes NAME=LIST, such as leaf1=gpu[001-032], not {text[:80]!r}")
    return Switch(check_name(name, "switch"), tuple(expand(hosts)) if hosts else ())


def _relabelled(switches: Sequence["Switch"], labels: Sequence["Switch"]) -> tuple["Switch", ...]:
    """A label takes its hosts from wherever they were. The collector drops a switch that is left empty."""
    if twice := [name for name, number in Counter(each.name for each in labels).items() if number > 1]:
        raise InputError(f"--switch names {twice[0]} twice: give all its hosts in one list")
    moved = {host for label in labels for host in label.hosts}
    by_name = {s.name: replace(s, hosts=tuple(h for h in s.hosts if h not in moved)) for s in switches}
    for label in labels:
        by_name[label.name] = replace(by_name.get(label.name, label), hosts=label.hosts)
    return tuple(by_name.values())


def _remarks(earlier: "Cluster", cluster: "Cluster", *, hosts_given: bool) -> Iterable[str]:
    """On what a declaration lost, and on what it lacks."""
    from seatrial_analysis.hostlists import fold

    lost = {
        "--hosts": not hosts_given and fold({*earlier.hosts} - {*cluster.hosts}),
        "--gpu-model": not cluster.gpu_model and earlier.gpu_model,
        "--gpus-per-node": not cluster.gpus_per_node and earlier.gpus_per_node,
    }
    if options := [f"{option} {shlex.quote(str(value))}" for option, value in lost.items() if value]:
        yield f"No longer declared: {' '.join(options)}. To keep that, add it to this command."
    labelled = {host for switch in cluster.switches for host in switch.hosts}
    if labelled and not cluster.hosts:
        yield "The cluster has no hosts yet: switches add none. Give --hosts, or start agents with --cluster."
    elif labelled and (unlabelled := {*cluster.hosts} - labelled):
        yield f"Under no switch: {fold(unlabelled)}."
