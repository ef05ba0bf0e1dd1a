"""The smallest plan, and the fewest nodes, that show a finding again."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import SWITCH, Finding, Kind, node_of
from seatrial_analysis.results import GroupResult, Judgement
from seatrial_analysis.retests.choice import beside_switch, choose_peers, members_of, stage_for
from seatrial_collector.plans import parse_plan
from seatrial_collector.state import PeerGroup, Run, Task
from seatrial_workloads.catalogue import LINKS, SCALING, STORAGE, WORKLOADS

# A node shows these by itself. The rest take a vote, a majority's count, or others to compare with.
_NEEDING_PEERS = (Kind.CORRUPT, Kind.LINK, Kind.MISSING, Kind.PCIE, Kind.DECAY)
_OF_ALL_CLIENTS = ("minimum", "gpus", "needed_gpus")
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


class Reproducer:
    def __init__(self, run: Run, judgement: Judgement) -> None:
        self._run = run
        self._workloads = {stage.name: stage.workload for stage in run.plan.stages}
        doubtful = {node_of(each.subject) for each in judgement.findings}
        for each in (each.subject for each in judgement.findings if each.subject.startswith(SWITCH)):
            doubtful |= members_of(each.removeprefix(SWITCH), run.nodes)
        self._good = [name for name in run.nodes if name not in doubtful and run.sound_devices(name)]
        self._results = {
            (stage.name, unit.subject): group
            for stage in judgement.stages
            for group in stage.groups
            for unit in group.units
        }
        self._straggled = {
            point.straggler: point.task
            for stage in judgement.stages
            for model in stage.models
            for point in model.points
        }
        self._tasks: dict[tuple[int, str], list[Task]] = {}
        for task in run.tasks:
            for assignment in task.assignments:
                self._tasks.setdefault((task.stage, assignment.node), []).append(task)

    def stage_of(self, finding: Finding) -> int:
        return list(self._workloads).index(stage_for(finding, self._workloads))

    def nodes_of(self, finding: Finding) -> list[str]:
        if finding.subject.startswith(SWITCH):
            return sorted(members_of(finding.subject.removeprefix(SWITCH), self._run.nodes))
        return [node_of(finding.subject)]

    def tasks_of(self, finding: Finding) -> list[Task]:
        """Those of its stage that its nodes took part in, the most telling first."""
        stage, nodes = self.stage_of(finding), self.nodes_of(finding)
        tasks = {task.number: task for node in nodes for task in self._tasks.get((stage, node), ())}
        straggled = self._straggled.get(finding.subject)

        def rank(task: Task) -> tuple[bool, ...]:
            crosses = task.level > 0 and finding.subject.startswith(SWITCH)
            return not crosses, nodes[0] not in task.culprits, task.number != straggled, not task.aborted

        return sorted(tasks.values(), key=rank)

    def plan_and_nodes(self, finding: Finding) -> tuple[str, list[str]]:
        run, index, nodes = self._run, self.stage_of(finding), self.nodes_of(finding)
        plan, tasks = run.plan.stages[index], self.tasks_of(finding)
        stage = plan.model_dump(exclude={"nodes", "ramp_seconds", "pairs"}, exclude_defaults=True)
        group = self._group(finding, tasks[0]) if tasks else None
        if plan.workload in STORAGE:  # a trial's settings are no parameters, and the limits are for all nodes
            stage = {key: value for key, value in stage.items() if key not in _OF_ALL_CLIENTS}
            return self._text(stage), list(dict.fromkeys(nodes + choose_peers(nodes, self._good, run.nodes)))
        if group:
            stage["parameters"] = _resolved(plan.workload, group.settings) or plan.parameters
        if plan.workload == SCALING.name:
            stage.pop("minimum_efficiency", None)
            if group:
                stage = {key: value for key, value in stage.items() if key != "models"} | {
                    "gpus": [group.gpus]
                }
                return self._text(stage), [each.node for each in tasks[0].assignments]
            return self._text(stage), list(run.nodes)
        result = self._results.get((plan.name, finding.subject)) or self._results.get((plan.name, nodes[0]))
        if minimum := _minimum(result):
            stage["minimum"] = minimum
        slow = finding.kind in (Kind.SLOW, Kind.BELOW_FLOOR)
        under_it = slow and minimum and finding.measured and finding.measured < minimum
        if finding.subject.startswith(SWITCH):
            nodes += sorted(beside_switch(finding.subject.removeprefix(SWITCH), run.nodes, self._good))
        elif plan.workload == LINKS.name or finding.kind in _NEEDING_PEERS or (slow and not under_it):
            nodes += choose_peers(nodes, self._good, run.nodes)
            # With no good node to be had, any partner is better than none.
            nodes = list(run.nodes)[:3] + nodes if len(nodes) == 1 else nodes
        return self._text(stage), list(dict.fromkeys(nodes))

    def _group(self, finding: Finding, task: Task) -> PeerGroup:
        workers = [worker for each in task.assignments for worker in each.workers]
        own = next((worker for worker in workers if worker.device_uuid == finding.uuid), workers[0])
        return self._run.stages[task.stage].groups[own.group]

    def _text(self, stage: dict[str, Any]) -> str:
        plan = self._run.plan
        head = {"name": f"reproduce-run-{self._run.id}", "rule": str(plan.rule)}
        lines = [*_pairs(head)]
        if network := plan.network.model_dump(exclude_defaults=True):
            lines += ["", "[network]", *_pairs(network)]
        if stage["workload"] in STORAGE:
            targets = {name: each.model_dump(exclude_defaults=True) for name, each in plan.targets.items()}
            lines += ["", "[targets]", *_pairs(targets)]
        parameters = stage.pop("parameters", {})
        lines += ["", "[[stages]]", *_pairs(stage), "", "[stages.parameters]", *_pairs(parameters)]
        text = "\n".join(lines) + "\n"
        parse_plan(text, "reproduce")  # no vendor gets a plan that Seatrial would refuse
        return text


def _resolved(workload: str, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """Its settings as parameters, so that another machine or release makes no other choice."""
    kind = WORKLOADS[workload]
    given = {name: value for name, value in settings.items() if name in kind.parameters.model_fields}
    # Some follow from others, and may not be given beside them.
    for left_out in ((), *((name,) for name in given)):
        with suppress(InputError):
            kind.check(chosen := {name: value for name, value in given.items() if name not in left_out})
            return chosen
    return None


def _minimum(result: GroupResult | None) -> float | None:
    """The lower end of what its peers showed to be normal."""
    least = max(result.low or 0, result.floor or 0) if result else 0
    return float(f"{least:.5g}") or None


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if value is not None:
            yield f"{key if _BARE_KEY.fullmatch(key) else _toml(key)} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pairs(value)) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    # JSON spells strings, numbers and truth as TOML does.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
