"""Cuts a retest's model stage down to the nodes that are fit for it, just before it begins."""

from collections.abc import Collection
from dataclasses import replace

from seatrial_analysis.evidence import Retest
from seatrial_analysis.findings import FLEET
from seatrial_analysis.results import Judgement
from seatrial_collector.plans import StagePlan
from seatrial_collector.state import Run, Stage
from seatrial_collector.waves.stages import first_tasks
from seatrial_workloads.catalogue import SCALING


def fit_model_stage(run: Run, judgement: Judgement) -> None:
    """A retest's next stage, if it is for some nodes' sake, is one job a model on all that are fit for it."""
    index = len(run.stages)
    if index == len(run.plan.stages) or not _is_cut_down(run, run.plan.stages[index]):
        return
    trial = replace(run, stages=[*run.stages, Stage()], tasks=[])
    first_tasks(trial, judgement)
    if (pool := trial.stages[-1].pool) and pool.nodes:
        stages = list(run.plan.stages)
        stages[index] = stages[index].model_copy(update={"gpus": [pool.per_node * len(pool.nodes)]})
        run.plan = run.plan.model_copy(update={"stages": stages})


def _is_cut_down(run: Run, stage: StagePlan) -> bool:
    if run.retest is None or stage.workload != SCALING.name:
        return False
    return not is_whole(run.retest, stage.name, run.node_names)


def is_whole(retest: Retest, stage: str, nodes: Collection[str]) -> bool:
    """Whether the stage is run again for the fleet's sake, on all its nodes."""
    of_fleet = any(each.subject == FLEET and each.stage == stage for each in retest.findings)
    return of_fleet and set(retest.nodes_by_stage[stage]) <= set(nodes)
