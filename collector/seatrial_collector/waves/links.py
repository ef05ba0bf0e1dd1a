"""The rounds of a link stage. Analysis says which pairs to test; this makes tasks of them."""

import secrets
from collections import defaultdict
from collections.abc import Sequence

from seatrial_analysis.findings import Kind, node_of
from seatrial_analysis.links.isolation import Isolation
from seatrial_analysis.links.results import Pairing
from seatrial_analysis.results import Judgement, Purpose
from seatrial_collector.evidence.links import retested_nodes
from seatrial_collector.state import Assignment, Omission, PeerGroup, Run, Task, Worker
from seatrial_collector.waves.models import unfit_nodes
from seatrial_workloads.catalogue import LINKS, Unsupported

# Its tasks grow with the square of the nodes, and the collector holds them all.
MAX_NODES_FOR_ALL_PAIRS = 256


def first_round(run: Run, judgement: Judgement) -> list[Task]:
    stage, plan = run.stages[-1], run.stage_plan
    if len(run.stage_nodes()) == 1:
        stage.needless = "a lone node has no links to others"
        return []
    pairings, retested = [], set(retested_nodes(run, plan.name))
    for nodes in _like_nodes(run, judgement):
        devices = run.sound_devices(nodes[0])
        try:
            settings = LINKS.resolve(plan.parameters, devices)
            if plan.pairs == "all" and len(nodes) > MAX_NODES_FOR_ALL_PAIRS:
                raise Unsupported(f"a scan of all pairs takes at most {MAX_NODES_FOR_ALL_PAIRS} nodes")
        except Unsupported as error:
            stage.omissions += [Omission(node, None, str(error), unsupported=True) for node in nodes]
            continue
        hardware, title = f"{len(devices)} x {devices[0].model}", LINKS.title(settings)
        group = PeerGroup(hardware, devices[0].kind, title, settings, plan.minimum, "the plan's minimum")
        group.gpus, group.nodes = 2 * len(devices), nodes
        domains = {node: "".join(run.nodes[node].switches[:1]) for node in nodes}
        pairs = Isolation(()).next_round(domains, scan=plan.pairs == "all", apart=retested)
        pairings += [Pairing(pair, len(stage.groups)) for pair in pairs]
        stage.groups.append(group)
    return round_of(run, pairings)


def round_of(run: Run, pairings: Sequence[Pairing]) -> list[Task]:
    stage = run.stages[-1]
    stage.wave += 1
    stage.ramp_s, tasks = run.stage_plan.ramp_seconds or 0.0, []
    for index, pairing in enumerate(pairings):
        task = Task(
            len(run.tasks) + 1, len(run.stages) - 1, stage.wave, Purpose.MEASURE, [], level=pairing.level
        )
        task.node_count, delay_s = len(pairing.nodes), stage.ramp_s * index / len(pairings)
        for place, node in enumerate(pairing.nodes):
            devices = run.sound_devices(node)
            workers = [
                Worker(place * len(devices) + n, each.uuid, pairing.group) for n, each in enumerate(devices)
            ]
            task.assignments.append(Assignment(secrets.randbits(63), node, workers, delay_s))
        run.tasks.append(task)
        tasks.append(task)
    return tasks


def planned_rounds(run: Run) -> int:
    """Of the link stage under way, if it finds nothing."""

    def rounds(members: int, scan: bool = False) -> int:
        return members - 1 + members % 2 if scan else 1 + members % 2

    most = 1
    for group in run.stages[-1].groups:
        paths = [run.nodes[node].switches for node in group.nodes]
        levels = [{path[n] for path in paths if n < len(path)} for n in range(max(map(len, paths)))]
        own = rounds(len(group.nodes), run.stage_plan.pairs == "all" or len(group.nodes) <= 3)
        most = max(most, own + sum(rounds(len(each), len(each) <= 3) for each in levels if len(each) > 1))
    return most


def _like_nodes(run: Run, judgement: Judgement) -> list[list[str]]:
    stage, unfit = run.stages[-1], unfit_nodes(run, judgement)
    offline = {node_of(each.subject) for each in judgement.findings if each.kind is Kind.OFFLINE}
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    taken = 0
    for name in filter(run.sound_devices, run.stage_nodes()):
        if taken == run.stage_plan.nodes:
            stage.unselected_nodes.append(name)
        elif name in unfit or name in offline:
            stage.omissions.append(Omission(name, None, unfit.get(name, "it went offline")))
        else:
            alike[tuple(device.model for device in run.sound_devices(name))].append(name)
            taken += 1
    return list(alike.values())
