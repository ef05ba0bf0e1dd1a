"""Tells each agent the work that should be running, once the store holds it."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from seatrial_analysis.results import RunState
from seatrial_collector.fleet import Fleet
from seatrial_collector.state import Assignment, Run, Task
from seatrial_collector.store.writer import Writer
from seatrial_proto.v1 import agent_pb2

Placed = tuple[Run, Task, Assignment]


@dataclass(slots=True)
class _Trial:
    """Of storage. A node that dropped its load, or removed its data, would change what the others measure."""

    nodes: list[str] = field(default_factory=list)
    awaited: list[Assignment] = field(default_factory=list)


class Dispatch:
    def __init__(self, fleet: Fleet, writer: Writer) -> None:
        self.placed: dict[str, dict[int, Placed]] = defaultdict(dict)  # by node and assignment id
        self._fleet, self._writer = fleet, writer
        self._stale: set[str] = set()
        self._trials: dict[int, _Trial] = defaultdict(_Trial)  # by run, until all have their outcomes
        writer.snapshots.append(self._snapshot)

    def add(self, run: Run, task: Task) -> None:
        for assignment in task.assignments:
            self.placed[assignment.node][assignment.id] = (run, task, assignment)
            if run.stages[task.stage].clients and not assignment.ended:
                self._trials[run.id].nodes.append(assignment.node)
                self._trials[run.id].awaited.append(assignment)
        self.refresh(task)

    def release_if_measured(self, run_id: int) -> None:
        if trial := self._trials.get(run_id):
            while trial.awaited and len(trial.awaited[-1].outcomes) == len(trial.awaited[-1].workers):
                trial.awaited.pop()
            if not trial.awaited:
                for node in self._trials.pop(run_id).nodes:
                    self.refresh_node(node)

    def remove(self, run: Run) -> None:
        for task in run.tasks:
            for assignment in task.assignments:
                self.placed[assignment.node].pop(assignment.id, None)

    def refresh(self, task: Task) -> None:
        for assignment in task.assignments:
            self.refresh_node(assignment.node)

    def refresh_node(self, name: str) -> None:
        self._stale.add(name)
        self._writer.hurry()

    def withdraw(self, task: Task) -> None:
        """At once, without waiting for the store: the load must be droppable on a full disk."""
        for assignment in task.assignments:
            connection = self._fleet.connections.get(assignment.node)
            if connection and connection.work:
                others = [each for each in connection.work.assignments if each.id != assignment.id]
                connection.send_work(agent_pb2.Work(assignments=others))
        self.refresh(task)

    def _snapshot(self) -> Callable[[], None]:
        for run_id in list(self._trials):  # the last node may have been given up
            self.release_if_measured(run_id)
        connections = [each for name in self._stale if (each := self._fleet.connections.get(name))]
        self._stale.clear()
        works = [(connection, self._work(connection.node.name)) for connection in connections]

        def send() -> None:
            for connection, work in works:
                connection.send_work(work)

        return send

    def _work(self, node: str) -> agent_pb2.Work:
        return agent_pb2.Work(
            assignments=[
                _message(run, task, assignment, hold=run.id in self._trials)
                for run, task, assignment in self.placed[node].values()
                if run.state is RunState.RUNNING and not assignment.ended
            ]
        )


def _message(run: Run, task: Task, assignment: Assignment, *, hold: bool) -> agent_pb2.Assignment:
    plan, groups = run.plan.stages[task.stage], run.stages[task.stage].groups
    settings = {group: json.dumps(groups[group].settings) for group in {w.group for w in assignment.workers}}
    return agent_pb2.Assignment(
        id=assignment.id,
        session=assignment.session,
        workload=plan.workload,
        start_delay_s=assignment.start_delay_s,
        hang_timeout_s=plan.hang_timeout_seconds,
        go=task.go,
        stop=task.stopped_by_operator,
        abort=task.aborted,
        hold=hold,
        world_size=run.devices_in(task) if len(task.assignments) > 1 else 0,
        meeting=agent_pb2.Address(host=task.meeting[0], port=task.meeting[1]) if task.meeting else None,
        interface=run.plan.network.interface,
        environment=run.plan.network.environment,
        workers=[
            agent_pb2.Worker(
                rank=worker.rank,
                device_uuid=worker.device_uuid,
                settings_json=settings[worker.group],
                steps_per_iteration=task.steps_per_iteration or groups[worker.group].steps_per_iteration,
            )
            for worker in assignment.workers
        ],
    )
