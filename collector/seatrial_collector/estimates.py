"""How long a run will take: from its plan, and from how long the like took on this cluster before."""

import hashlib
import heapq
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from seatrial_analysis.findings import FLEET, Note, Verdict
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.results import Judgement, PlannedTasks, TaskState
from seatrial_analysis.wording import count
from seatrial_collector.packing import Want, pack
from seatrial_collector.state import PeerGroup, Run, Stage, Task
from seatrial_collector.store.journal import Journal
from seatrial_collector.waves.links import planned_rounds
from seatrial_collector.waves.models import further_jobs
from seatrial_collector.waves.stages import first_tasks
from seatrial_collector.waves.storage import likely_first_trial
from seatrial_workloads.catalogue import LINKS, STORAGE

# Imports, building the job and joining it, until this cluster has shown better.
_START_S = {DeviceKind.CPU: 8.0, DeviceKind.GPU: 25.0}
_NEWEST_WEIGHT = 0.7
_MAX_REMEMBERED = 10_000
_BETWEEN_STAGES_S = 0.3
# Past this share of its iterations, a task's own pace says more than the past does.
_TELLING_SHARE = 0.2
_NO_FINDINGS = Judgement(Verdict.PASS, "", "")


class Durations:
    """A moving average of each kind of task's length."""

    def __init__(self, journal: Journal, seconds: dict[str, float]) -> None:
        self._journal, self._seconds = journal, seconds
        self._paces: dict[int, float] = {}  # by simulated run: the share of real time that its work takes

    def pace(self, run: Run) -> float:
        return self._paces.get(run.id, 1.0)

    def forget_pace(self, run: Run) -> None:
        self._paces.pop(run.id, None)

    def learn(self, run: Run, tasks: Sequence[Task]) -> None:
        """From tasks of one wave that succeeded. The slowest of a kind is what a stage waits for."""
        lengths_s = {
            task: task.ended_at - task.started_at - _ramp_s(run, task)
            for task in tasks
            if task.state is TaskState.SUCCEEDED and task.started_at and task.ended_at
        }
        if run.simulated:  # its clock runs at any speed, which holds for this run alone
            if lengths_s:
                self._paces[run.id] = max(each / _guess_s(run, task) for task, each in lengths_s.items())
            return
        longest: dict[str, float] = defaultdict(float)
        for task, took_s in lengths_s.items():
            exact, similar = _keys(run, task)
            longest[exact] = max(longest[exact], took_s)
            longest[similar] = max(longest[similar], took_s - _planned_s(run, task))
        for key, seconds in longest.items():
            if key in self._seconds or len(self._seconds) < _MAX_REMEMBERED:
                self._seconds[key] = _NEWEST_WEIGHT * seconds + (1 - _NEWEST_WEIGHT) * self._seconds.get(
                    key, seconds
                )
                self._journal.save_duration(key, self._seconds[key])

    def of(self, run: Run, task: Task) -> tuple[float, bool]:
        """Also says whether it was learned."""
        if run.simulated:
            return self.pace(run) * _guess_s(run, task), False
        (exact, similar), known = _keys(run, task), self._seconds
        like_s = _planned_s(run, task) + known[similar] if similar in known else _guess_s(run, task)
        seconds = known.get(exact, like_s)
        return max(seconds, 0.1) + _ramp_s(run, task), similar in known


class Forecast:
    """Plays the stages that have not begun, on a copy of the run, as if nothing more will be found."""

    def __init__(self, run: Run, durations: Durations, judgement: Judgement | None = None) -> None:
        self.tasks: list[PlannedTasks] = []
        self.notes = list(_absences(run))
        if run.simulated:
            self.notes.append(Note(FLEET, "these times are real hardware's: simulated nodes may work faster"))
        self.learned = False
        self.seconds = 0.0
        copy = replace(run, stages=list(run.stages), tasks=[])
        if run.stages and run.stages[-1].clients and not run.stages[-1].trials:
            copy.stages.pop()  # it waits for the judge to name its first trial
        while len(copy.stages) < len(copy.plan.stages):
            copy.stages.append(Stage())
            begin = likely_first_trial if copy.stage_plan.workload in STORAGE else first_tasks
            tasks = self._playable(copy, begin(copy, judgement or _NO_FINDINGS))
            self.notes += _notes(copy)
            self._describe(copy, tasks, durations)
            self.seconds += remaining_s(copy, tasks, durations, 0.0) + _BETWEEN_STAGES_S * bool(tasks)

    def _playable(self, run: Run, tasks: list[Task]) -> list[Task]:
        if (pool := run.stages[-1].pool) is None:
            return tasks
        fitting = [task for task in tasks if task.node_count <= len(pool.nodes)]
        if unfit := [task for task in tasks if task.node_count > len(pool.nodes)]:
            counts = ", ".join(map(str, sorted({_group(run, task).gpus for task in unfit})))
            text = f"{counts} devices do not fit without {fold(pool.lost)}: the most that do will run"
            self.notes.append(Note(FLEET, text, run.stage_plan.name))
            for task in unfit:
                task.state = TaskState.FAILED
            fitting += further_jobs(run, _NO_FINDINGS, lambda _: True)
        return fitting

    def _describe(self, run: Run, tasks: Sequence[Task], durations: Durations) -> None:
        stage = run.stages[-1]
        if tasks and (clients := stage.clients):
            self.learned |= durations.of(run, tasks[0])[1]
            title = STORAGE[run.stage_plan.workload].title(clients.settings)
            title += f", in {count(1 + len(clients.later_s), 'trial')} on up to all nodes"
            seconds, nodes = remaining_s(run, tasks, durations, 0.0), len(clients.ranks_by_node)
            devices = max(len(run.sound_devices(node)) for node in clients.ranks_by_node)
            self.tasks.append(PlannedTasks(run.stage_plan.name, title, nodes, 1, devices, seconds))
            return
        alike: dict[tuple[int, int], list[Task]] = defaultdict(list)
        for task in tasks:
            alike[run.group_index(task), run.devices_in(task)].append(task)
        for (_, devices), same in sorted(alike.items()):
            seconds, learned = durations.of(run, same[0])
            self.learned |= learned
            title, nodes = run.title_of(same[0]), same[0].node_count
            self.tasks.append(PlannedTasks(run.stage_plan.name, title, len(same), nodes, devices, seconds))


def remaining_s(
    run: Run, tasks: Sequence[Task], durations: Durations, now: float, offline: Collection[str] = ()
) -> float:
    """Until these tasks, which are the open ones of the run's current stage, have ended."""
    pace = durations.pace(run)
    if run.stages[-1].pool is None:
        expected = {run.group_index(task): task for task in tasks}
        seconds = {group: durations.of(run, task)[0] for group, task in expected.items()}
        left_s = max((_left_s(run, task, seconds[run.group_index(task)], now) for task in tasks), default=0.0)
        if tasks and (clients := run.stages[-1].clients):
            start_s = max(0.0, seconds[run.group_index(tasks[0])] - pace * _planned_s(run, tasks[0]))
            return left_s + sum(start_s + pace * each for each in clients.later_s)
        rounds = planned_rounds(run) - run.stages[-1].wave if run.stage_plan.workload == LINKS.name else 0
        return left_s + max(0, rounds) * max(seconds.values(), default=0.0)
    left = {task.number: _left_s(run, task, durations.of(run, task)[0], now) for task in tasks}
    nodes = [node for node in run.usable_nodes() if node not in offline]
    waves = sorted({task.wave for task in tasks})
    return sum(_play(run, [task for task in tasks if task.wave == wave], left, nodes) for wave in waves)


def _play(run: Run, tasks: Sequence[Task], left_s: Mapping[int, float], nodes: Sequence[str]) -> float:
    pool = run.stages[-1].pool
    assert pool
    # One that has lost its nodes gives way to the largest that fits.
    wants = {
        task.number: Want(min(task.node_count, len(nodes)), [a.node for a in task.assignments], task.pinned)
        for task in tasks
        if nodes or task.assignments
    }
    ends = sorted((left_s[number], number) for number, want in wants.items() if want.held)
    clock_s = 0.0
    while True:
        numbers = list(wants)
        one_at_a_time = run.stage_plan.one_at_a_time
        for index, held in list(
            pack(list(wants.values()), nodes, set(pool.slow), one_at_a_time=one_at_a_time)
        ):
            wants[numbers[index]] = Want(len(held), held)
            heapq.heappush(ends, (clock_s + left_s[numbers[index]], numbers[index]))
        if not ends:
            return clock_s
        clock_s, number = heapq.heappop(ends)
        del wants[number]


def _left_s(run: Run, task: Task, expected_s: float, now: float) -> float:
    if task.started_at is None:
        return expected_s
    first = task.assignments[0]
    share = first.iterations / run.planned_iterations(task, first)
    if task.go_at and run.stages[task.stage].clients:  # it goes by the clock, and a sweep has no iterations
        return max(0.0, min(expected_s, _planned_s(run, task)) - (now - task.go_at))
    if task.go_at and share > _TELLING_SHARE:
        return max(0.0, now - task.go_at) * (1 - share) / share
    settings = _group(run, task).settings
    measuring_s = min(expected_s, settings["iterations"] * settings["iteration_seconds"])
    return float(max(expected_s - max(0.0, now - task.started_at), measuring_s * (1 - share)))


def _absences(run: Run) -> Iterator[Note]:
    if absent := [name for name, record in run.nodes.items() if record.inventory is None]:
        outcome = "nothing can be tested" if len(absent) == len(run.nodes) else "they would be untested"
        which = f"{len(absent):,} of {count(len(run.nodes), 'node')}"
        yield Note(FLEET, f"offline or never registered: {fold(absent)} ({which}), so {outcome}")


def _notes(run: Run) -> Iterator[Note]:
    stage, name = run.stages[-1], run.stage_plan.name
    if stage.needless:
        yield Note(FLEET, f"{name} does not apply: {stage.needless}", name)
    for refusal in stage.refusals:
        yield Note(FLEET, f"{refusal.title} cannot run: {refusal.reason}", name)
    nodes: dict[str, list[str]] = defaultdict(list)
    for omission in stage.omissions:
        if omission.unsupported:
            nodes[omission.reason].append(omission.node)
    yield from (Note(fold(each), f"cannot run {name}: {reason}", name) for reason, each in nodes.items())


def _group(run: Run, task: Task) -> PeerGroup:
    return run.stages[task.stage].groups[run.group_index(task)]


def _planned_s(run: Run, task: Task) -> float:
    settings = _group(run, task).settings
    if workload := STORAGE.get(run.plan.stages[task.stage].workload):
        return workload.planned_seconds(settings)
    return float(settings["warmup_seconds"] + settings["iterations"] * settings["iteration_seconds"])


def _guess_s(run: Run, task: Task) -> float:
    return _planned_s(run, task) + _START_S[_group(run, task).device_kind]


def _ramp_s(run: Run, task: Task) -> float:
    """Every node waits for the last to take up its load. Simulated time is no time."""
    return 0.0 if task.group is not None or run.simulated else run.stages[task.stage].ramp_s


def _keys(run: Run, task: Task) -> tuple[str, str]:
    """For this very task's length, and for the time that its like takes beyond what is planned."""
    group = _group(run, task)
    similar = [run.cluster, run.simulated, group.hardware, run.plan.stages[task.stage].workload, group.title]
    keys = ([*similar, group.settings, group.gpus], similar)
    exact, like = (hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32] for key in keys)
    return exact, like
