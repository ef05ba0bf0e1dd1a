"""What each stage of a run measured, and which nodes still have to take it."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from seatrial_analysis.evidence import RunEvidence, StageEvidence
from seatrial_analysis.findings import State, node_of
from seatrial_analysis.hostlists import expand
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import Judgement, StageResult
from seatrial_analysis.storage.judge import trials_at_first

Inventories = Mapping[str, Inventory | None]  # by node
_WITH_A_RESULT = (None, State.WARNING)


def measured_subjects(stage: StageResult, inventories: Inventories) -> set[str]:
    """The devices that gave a result, good or bad, and the nodes all of whose devices did."""
    found: set[str] = set()
    for group in stage.groups:
        found.update(
            unit.subject for unit in group.units if unit.median is not None and unit.state in _WITH_A_RESULT
        )
    if stage.storage:
        # A node has to have taken every target.
        found = storage_clients(stage)
        units = (unit for group in stage.groups for unit in group.units)
        found -= {unit.subject for unit in units if unit.median is None or unit.state not in _WITH_A_RESULT}
    for point in (point for model in stage.models for point in model.points):
        # A job on part of a node does not say which of its devices it took.
        found.update(
            node
            for node in expand(point.nodes)
            if (inventory := inventories.get(node)) and point.gpus >= len(inventory.devices)
        )
    subjects = set()
    for node in {node_of(subject) for subject in found}:
        devices = inventory.devices if (inventory := inventories.get(node)) else ()
        sound = {f"{node}/{device.label}" for device in devices if not device.problem}
        own = sound if node in found else sound & found
        subjects |= own | ({node} if own and len(own) == len(devices) else set())
    return subjects


def storage_clients(stage: StageResult) -> set[str]:
    """The nodes that gave a result on all of a storage stage's targets."""
    return set.intersection(
        *(set(expand(each.measured_nodes) if each.measured_nodes else ()) for each in stage.storage)
    )


def measured_by_stage(evidence: RunEvidence, judgement: Judgement) -> dict[str, set[str]]:
    inventories = {name: node.inventory for name, node in evidence.nodes.items()}
    return {stage.name: measured_subjects(stage, inventories) for stage in judgement.stages}


def outstanding(evidence: RunEvidence, measured: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """By stage, the nodes that it was meant for and did not measure whole. A retest's may lie outside it."""
    stages = {stage.name: stage for stage in evidence.stages}
    meant = evidence.retest.nodes_by_stage if evidence.retest else dict.fromkeys(stages, evidence.nodes)
    owed: dict[str, set[str]] = defaultdict(set)
    for name, nodes in meant.items():
        stage = stages.get(name)
        excused = _excused(stage, evidence) if stage and stage.begun else set()
        owed[name] = set(nodes).difference(measured.get(name, ()), excused)
    return owed


def _excused(stage: StageEvidence, evidence: RunEvidence) -> set[str]:
    """Those that the plan passed over, or that have nothing of the kind to test."""
    excused = {*stage.unselected_nodes, *stage.idle_nodes}
    if stage.storage:
        setup = stage.storage.setup
        planned = {node for trial in trials_at_first(setup) for node in trial.nodes}
        return excused | (setup.ranks_by_node.keys() - planned)
    # A node that is alone in a retest still has links to others.
    if stage.scope is Scope.CLUSTER and (evidence.retest or not stage.needless):
        return excused
    units = (*stage.refused, *(unit for group in stage.groups for unit in group.units))
    involved = {unit.node for unit in units} | {node_of(note.subject) for note in stage.left_out}
    for name, node in evidence.nodes.items():
        devices = node.inventory.devices if node.inventory else ()
        if name not in involved and devices and not any(device.problem for device in devices):
            excused.add(name)
    return excused
