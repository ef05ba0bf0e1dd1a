"""Draws up a retest from a stored run: its plan, its nodes, and the findings that it has to settle."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import NodeRecord, Retest
from seatrial_analysis.findings import FLEET, STORAGE, SWITCH, Finding, Kind, Note, State, node_of
from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import Judgement, StageState, TaskState
from seatrial_analysis.retests.choice import (
    LEAST_NODES,
    CardMoves,
    beside_switch,
    choose_peers,
    members_of,
    stage_for,
)
from seatrial_analysis.retests.coverage import measured_by_stage, outstanding
from seatrial_analysis.retests.follow_ups import open_findings
from seatrial_analysis.standing import Standing, brought_along, condemned_cards
from seatrial_analysis.verdict import judge_run
from seatrial_collector.evidence.run import gather
from seatrial_collector.plans import Plan, StagePlan
from seatrial_collector.progress import summarize
from seatrial_collector.state import Run, Stage
from seatrial_collector.store.reader import Reader
from seatrial_collector.waves.retests import is_whole
from seatrial_collector.wording import brief
from seatrial_workloads import catalogue
from seatrial_workloads.catalogue import LINKS, SCALING, WORKLOADS

_MAX_PLAN_NAME = 100


@dataclass(frozen=True, slots=True)
class FleetNow:
    records: Mapping[str, NodeRecord]  # of every known node; one that is offline has no inventory
    ailing: Collection[str] = ()  # with a finding of the health checks


@dataclass(frozen=True, slots=True)
class RetestDraft:
    plan: Plan
    plan_text: str
    nodes: list[str]
    cluster: str | None
    retest: Retest
    notes: tuple[Note, ...]


def draft_retest(reader: Reader, number: int, only: Sequence[str], fleet: FleetNow) -> RetestDraft:
    """`only` narrows it to those nodes. What that leaves out stays in `Retest`, as owed."""
    return _Drafter(reader, number, fleet).draft(set(only))


class _Drafter:
    def __init__(self, reader: Reader, number: int, fleet: FleetNow) -> None:
        self._reader, self._fleet = reader, fleet
        self._chain = _chain(reader, number)
        self._first, (self._last, judgement) = self._chain[0][0], self._chain[-1]
        lone = len(self._first.node_names) == 1
        self._workloads = {
            stage.name: stage.workload
            for stage in self._first.plan.stages
            if not (lone and stage.workload == LINKS.name)
        } or {stage.name: stage.workload for stage in self._first.plan.stages}
        self._then: dict[str, NodeRecord] = {}
        for run, _ in self._chain:
            self._then |= {n: each for n, each in run.nodes.items() if each.inventory or n not in self._then}
        self._then |= {name: NodeRecord(name) for name in self._first.node_names if name not in self._then}
        # As each is now, or else as it was last seen.
        self._records = self._then | {n: each for n, each in fleet.records.items() if each.inventory}
        self._moves = CardMoves(self._then, fleet.records)
        self._findings = [self._moves.noted(each) for each in self._by_stage(open_findings(judgement))]
        self._needs = self._needs_by_stage(judgement)

    def draft(self, only: set[str]) -> RetestDraft:
        needy = {node for nodes in self._needs.values() for node in nodes}
        if not needy:
            raise InputError(f"run {self._last.id} has nothing to retest: nothing failed or went untested")
        chosen = self._narrowed(needy, only) if only else needy
        if not any(map(self._is_online, chosen)):
            hint = ": keep `seatrial simulate` up, with no --plan" if self._last.simulated else ""
            raise InputError(f"none of the nodes to retest is online ({brief(chosen)}){hint}")
        candidates = self._candidates(needy)
        by_stage, nodes, notes = {}, set(chosen), []
        for stage in filter(self._needs.__getitem__, self._workloads):
            suspects = self._needs[stage] & chosen
            peers = self._peers(stage, suspects, candidates) if suspects else set()
            by_stage[stage] = sorted(self._needs[stage] | peers)
            nodes |= peers
            if suspects:
                beside = f", beside {fold(peers)}" if peers else ""
                notes.append(Note(fold(suspects), f"to take {stage}{beside}", stage))
        if left := needy - nodes:
            notes.append(Note(fold(left), "left out by --nodes, so the verdict cannot be a pass"))
        retest = Retest(self._last.id, tuple(self._findings), by_stage)
        first = self._first
        stages = [
            self._stage_plan(stage, retest, nodes)
            for stage in first.plan.stages
            if self._needs[stage.name] & chosen
        ]
        name = f"{first.plan.name[:_MAX_PLAN_NAME]} (retest of {self._last.id})"
        plan = first.plan.model_copy(update={"name": name, "stages": stages, "rule": self._last.plan.rule})
        return RetestDraft(plan, first.plan_text, sorted(nodes), first.cluster, retest, tuple(notes))

    def _by_stage(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        """A stop is followed up in each stage that it cut short."""
        for finding in findings:
            if (finding.subject, finding.kind, finding.stage) != (FLEET, Kind.STOPPED, None):
                yield finding
                continue
            stages = summarize(self._last).stages
            halted = {task.stage for task in self._last.tasks if task.state is TaskState.STOPPED}
            for index, stage in enumerate(stages):
                if stage.name in self._workloads and (
                    index in halted or stage.state is not StageState.COMPLETED
                ):
                    reason = f"run {self._last.id} was stopped before it finished {stage.name}"
                    yield replace(finding, stage=stage.name, reason=reason)

    def _needs_by_stage(self, judgement: Judgement) -> dict[str, set[str]]:
        last = self._last
        evidence = gather(self._reader, last, last.plan.rule, in_progress=False)
        if not last.nodes:  # it was stopped while it waited
            evidence = replace(evidence, nodes={name: NodeRecord(name) for name in last.node_names})
        needs = outstanding(evidence, measured_by_stage(evidence, judgement))
        for unreached in (each for each in last.plan.stages[len(last.stages) :] if each.nodes):
            needs[unreached.name] = set(_stage_nodes(last, unreached.name))
        # One finding may stand for the same trouble in several stages.
        for result in judgement.stages:
            units = (unit for group in result.groups for unit in group.units)
            needs[result.name] |= {node_of(unit.subject) for unit in units if unit.state is State.WARNING}
        throughout = self._moves.changed_nodes()
        for finding in self._findings:
            stage = stage_for(finding, self._workloads)
            if finding.subject.startswith(SWITCH):
                needs[stage] |= members_of(finding.subject.removeprefix(SWITCH), self._of_the_run())
            elif finding.subject.startswith(STORAGE):  # it shows only under the same load
                needs[stage] |= set(_stage_nodes(self._first, stage))
            elif finding.subject != FLEET:
                needs[stage] |= {node_of(finding.subject), self._moves.place_of(finding)}
            elif finding.stage is None:  # declared, and passed over by every stage
                throughout |= self._never_tasked()
            elif self._takes_all(finding) or not needs[stage]:
                needs[stage] |= set(_stage_nodes(self._origin(finding), stage))
        return defaultdict(set, {stage: needs[stage] | throughout for stage in self._workloads})

    def _takes_all(self, finding: Finding) -> bool:
        """Of one on the fleet. After a stop, nodes that were tested by themselves need not be again."""
        workload = WORKLOADS[self._workloads[stage_for(finding, self._workloads)]]
        return finding.kind is not Kind.STOPPED or workload.scope is Scope.CLUSTER

    def _of_the_run(self) -> dict[str, NodeRecord]:
        return {name: self._records[name] for name in self._then}

    def _never_tasked(self) -> set[str]:
        tasked = {each.node for run, _ in self._chain for task in run.tasks for each in task.assignments}
        return {name for name, record in self._then.items() if record.declared_by} - tasked

    def _origin(self, finding: Finding) -> Run:
        """The first run with this finding on the fleet: its nodes and counts are the ones to repeat."""
        for run, judgement in self._chain:
            for each in judgement.findings:
                like = (each.subject, each.kind) == (FLEET, finding.kind) and each.stage in (
                    finding.stage,
                    None,
                )
                if like and any(stage.name == finding.stage for stage in run.plan.stages):
                    return run
        return self._first

    def _narrowed(self, needy: set[str], only: set[str]) -> set[str]:
        if strangers := only - needy - self._then.keys():
            raise InputError(f"{brief(strangers)} was not in run {self._first.id}")
        if not (chosen := only & needy):
            raise InputError(
                f"run {self._last.id} has nothing to retest on {brief(only)}, only on {brief(needy)}"
            )
        for finding in self._findings:
            if finding.subject.startswith(SWITCH):
                # An uplink shows only under all its nodes' traffic.
                members = members_of(finding.subject.removeprefix(SWITCH), self._of_the_run())
                chosen |= members if members & only else set()
            elif node_of(finding.subject) in only:
                donor = self._moves.donor_of(finding) or finding.subject
                chosen |= {self._moves.place_of(finding), node_of(donor)} & needy
        return chosen

    def _is_online(self, name: str) -> bool:
        return name in self._fleet.records and self._fleet.records[name].inventory is not None

    def _candidates(self, needy: set[str]) -> list[str]:
        """Nodes that nothing is known against. Those that have tests to make up come last."""
        standings: dict[str, Standing] = defaultdict(Standing)
        for name, result in self._reader.recent_node_results():
            standings[name].add(result)
        doubtful = {*self._fleet.ailing, *self._moves.changed_nodes()}
        for finding in self._findings:
            doubtful |= {node_of(finding.subject), self._moves.place_of(finding)}
            if finding.subject.startswith(SWITCH):
                doubtful |= members_of(finding.subject.removeprefix(SWITCH), self._records)
        good, condemned = [], condemned_cards(standings.values())
        for name in sorted(self._then.keys() - doubtful, key=lambda name: (name in needy, name)):
            inventory = self._records[name].inventory if self._is_online(name) else None
            devices, before = inventory.devices if inventory else (), self._then[name].inventory
            whole = len(devices) >= len(before.devices if before else ()) and not any(
                d.problem for d in devices
            )
            known = [*standings[name].open_findings(devices), *brought_along(name, devices, condemned, ())]
            accused = any(each.state is not State.UNTESTED for each in known)
            if devices and whole and not accused:
                good.append(name)
        return good

    def _peers(self, stage: str, suspects: set[str], candidates: Sequence[str]) -> set[str]:
        candidates = sorted(
            (each for each in candidates if each not in suspects), key=self._needs[stage].__contains__
        )
        peers, alone = set(), set(suspects)
        for finding in self._findings:
            if finding.stage == stage and finding.subject == FLEET and suspects == self._needs[stage]:
                # More nodes would mean other counts, or a larger sample than the plan asked for.
                if self._workloads[stage] == SCALING.name or (
                    finding.kind is Kind.STOPPED and len(suspects) >= LEAST_NODES
                ):
                    return set()
            elif finding.stage == stage and finding.subject.startswith(STORAGE):
                return set()
            elif finding.stage == stage and finding.subject.startswith(SWITCH):
                switch = finding.subject.removeprefix(SWITCH)
                if members_of(switch, self._records) & suspects:
                    peers |= beside_switch(switch, self._records, candidates)
                    alone -= members_of(switch, self._records) if peers else set()
        least = max(LEAST_NODES, self._least_nodes_for_models(stage))
        return peers | set(choose_peers(alone, candidates, self._records, least))

    def _least_nodes_for_models(self, name: str) -> int:
        """A large model fits only so many devices. Each suspect might yet drop out."""
        index = [each.name for each in self._first.plan.stages].index(name)
        stage = self._first.stages[index] if index < len(self._first.stages) else Stage()
        if self._workloads[name] != SCALING.name or not (stage.pool and stage.groups):
            return 0
        smallest = {g.model: g.gpus for g in sorted(stage.groups, key=lambda each: -each.gpus) if not g.probe}
        return math.ceil(max(smallest.values()) / stage.pool.per_node) + len(self._needs[name])

    def _stage_plan(self, stage: StagePlan, retest: Retest, nodes: set[str]) -> StagePlan:
        """The retest names its nodes, so a stage no longer counts them."""
        changes: dict[str, object] = {"nodes": None}
        if stage.workload == SCALING.name and is_whole(retest, stage.name, nodes):
            of_fleet = [each for each in self._findings if (each.subject, each.stage) == (FLEET, stage.name)]
            origin = min(map(self._origin, of_fleet), key=lambda run: run.id)
            stage = next(each for each in origin.plan.stages if each.name == stage.name)
        elif stage.workload == SCALING.name:
            # `fit_model_stage` has the last word. One count has no efficiency.
            inventories = [
                self._records[n].inventory for n in retest.nodes_by_stage[stage.name] if n in nodes
            ]
            devices = sum(len(each.devices) for each in inventories if each)
            changes |= {"gpus": [max(1, devices)], "minimum_efficiency": None}
        elif stage.workload in catalogue.STORAGE and not nodes.issuperset(
            set(retest.nodes_by_stage[stage.name]) | set(_stage_nodes(self._first, stage.name))
        ):
            changes |= {"minimum": None, "needed_gpus": None, "gpus": None}  # those are for all its nodes
        return stage.model_copy(update=changes)


def _chain(reader: Reader, number: int) -> list[tuple[Run, Judgement]]:
    """From the first run, through each retest, to this one."""
    chain: list[tuple[Run, Judgement]] = []
    while True:
        try:
            run = reader.run(number)
        except InputError:
            if not chain:
                raise
            raise InputError(
                f"run {chain[-1][0].id} follows up run {number}, which was deleted: run the plan again"
            ) from None
        judgement = reader.judgement(number) or judge_run(
            gather(reader, run, run.plan.rule, in_progress=False)
        )
        chain.insert(0, (run, judgement))
        if run.retest is None:
            return chain
        number = run.retest.run


def _stage_nodes(run: Run, name: str) -> list[str]:
    """Those that the stage was for, or would have been."""
    index = [stage.name for stage in run.plan.stages].index(name)
    wanted = set(run.retest.nodes_by_stage[name] if run.retest else run.node_names)
    nodes = [node for node in run.node_names if node in wanted]
    if index < len(run.stages):
        passed_over = set(run.stages[index].unselected_nodes)
        return [node for node in nodes if node not in passed_over]
    present_first = sorted(nodes, key=lambda node: not (node in run.nodes and run.nodes[node].inventory))
    return present_first[: run.plan.stages[index].nodes]
