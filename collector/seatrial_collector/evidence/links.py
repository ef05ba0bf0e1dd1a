"""Gathers the stored tasks of a link stage into the evidence that analysis judges."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from seatrial_analysis.findings import node_of
from seatrial_analysis.links.evidence import LinkGroup, LinksEvidence, PairTest
from seatrial_analysis.models.evidence import Job
from seatrial_analysis.readings import RAIL_GB_S
from seatrial_collector.evidence.models import job_of
from seatrial_collector.state import PeerGroup, Run
from seatrial_collector.store.iterations import Block, records_by_assignment
from seatrial_workloads.catalogue import LINKS


def gather_links(run: Run, index: int, blocks: Iterable[Block]) -> LinksEvidence:
    stage, plan, records = run.stages[index], run.plan.stages[index], records_by_assignment(blocks)
    tasks = [task for task in run.tasks if task.stage == index]
    # Half a round would make suspects of the pairs that end first.
    under_way = {task.wave for task in tasks if not task.state.ended}
    tests: dict[int, list[PairTest]] = defaultdict(list)
    for task in (task for task in tasks if task.wave not in under_way):
        group = stage.groups[number := run.group_index(task)]
        job, (first, second) = job_of(run, task, group, records), task.assignments
        started = task.started_at is not None
        tests[number].append(
            PairTest(job, (first.node, second.node), task.wave, task.level, started, *_rates(job, group))
        )
    return LinksEvidence(
        [
            LinkGroup(g.title, g.hardware, g.device_kind, g.nodes, tests[n])
            for n, g in enumerate(stage.groups)
        ],
        plan.minimum,
        plan.oversubscription or 1.0,
        plan.pairs == "all",
        run.plan.network.chooses_sockets,
        retested_nodes(run, plan.name),
    )


def retested_nodes(run: Run, stage: str) -> list[str]:
    """Those that a retest doubts in that stage. A finding with no stage counts in all."""
    findings = run.retest.findings if run.retest else ()
    doubted = {node_of(each.subject) for each in findings if each.stage in (stage, None)}
    return sorted(doubted.intersection(run.node_names))


def _rates(job: Job, group: PeerGroup) -> tuple[float | None, tuple[float, ...]]:
    """The pair's, and each rail's. A node's lone rail is the pair itself."""
    rails = np.array([rank.outcome.figures.get(RAIL_GB_S, 0) for rank in job.ranks])
    if not len(job.seconds) or not (rails > 0).all():
        return None, ()
    work = LINKS.work_per_step(group.settings, group.gpus) * job.steps_per_iteration
    # The end that arrives first also times its wait for the other.
    by_rail = rails.reshape(2, -1).max(axis=0).tolist()
    return work / float(np.median(job.seconds)), tuple(by_rail) if len(by_rail) > 1 else ()
