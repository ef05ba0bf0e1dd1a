"""The fleet as watchers see it. It is worked out once for all of them, and only while there are any."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from pathlib import Path

from seatrial_analysis.delivery import about, judge_delivery
from seatrial_analysis.failures import MEANINGS
from seatrial_analysis.findings import FLEET, SWITCH, Finding, Kind, State, is_of_many, node_of, worst_first
from seatrial_analysis.health.causes import key_of
from seatrial_analysis.inventory import Device
from seatrial_analysis.live import UNKNOWN_READING, Health
from seatrial_analysis.models.culprits import find_culprits
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending, Scope
from seatrial_analysis.results import RunState, RunSummary, TaskState
from seatrial_analysis.standing import Standing, brought_along, condemned_cards, health_of
from seatrial_collector.fleet import Fleet
from seatrial_collector.health.ledger import Ledger
from seatrial_collector.runs import Runs
from seatrial_collector.state import Run, Task
from seatrial_collector.store.reader import reading
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import types_pb2 as types
from seatrial_workloads.catalogue import LINKS, STORAGE, WORKLOADS

MAX_FINDINGS = 20_000
_LEAST_INTERVAL_S = 0.5
_INTERVAL_S_PER_NODE = 0.0007
_NODES_PER_TURN = 128
_HEALTH_CODES = {health: code for code, health in enumerate(Health)}


class Board:
    def __init__(self, store: Path, fleet: Fleet, runs: Runs, ledger: Ledger) -> None:
        self._store, self._fleet, self._runs, self._ledger = store, fleet, runs, ledger
        self._refreshing = asyncio.Lock()
        self._refreshed_s = 0.0
        self._standings: dict[str, Standing] = {}
        self._results_revision = -1
        self._basis: object = None
        self._healths: dict[str, bytes] = {}
        # Each is replaced whole when it changes, so a watcher compares by identity.
        self._views: dict[str, types.NodeView] = {}
        self._findings = types.FleetUpdate(findings_changed=True)

    async def watch(self) -> AsyncGenerator[types.FleetUpdate, None]:
        """A slow watcher waits alone, and is then sent the difference: nothing queues up for it."""
        views: dict[str, types.NodeView] = {}
        runs: dict[int, RunSummary] = {}
        findings = None
        while True:
            interval_s = max(_LEAST_INTERVAL_S, _INTERVAL_S_PER_NODE * len(self._fleet.nodes))
            async with self._refreshing:
                if time.monotonic() - self._refreshed_s >= interval_s:
                    await self._refresh()
                    self._refreshed_s = time.monotonic()
            summaries = {n: self._runs.summary(n) for n in (*self._runs.ended, *self._runs.open)}
            update = types.FleetUpdate(
                nodes=[view for name, view in self._views.items() if views.get(name) is not view],
                removed_nodes=views.keys() - self._views.keys(),
                runs=[
                    to_message(each, types.RunSummary) for n, each in summaries.items() if runs.get(n) != each
                ],
                removed_runs=runs.keys() - summaries.keys(),
            )
            if findings is not self._findings:
                update.MergeFrom(self._findings)
            views, runs, findings = self._views, summaries, self._findings
            yield update
            await asyncio.sleep(interval_s)

    async def _refresh(self) -> None:
        fleet, runs = self._fleet, self._runs
        if (revision := runs.results_revision) != self._results_revision:
            # A simulation that is over says nothing of the fleet, and clears nothing.
            pretending = any(node.inventory.simulated for node in fleet.nodes.values())
            past = {number for number, run in runs.ended.items() if run.simulated and not pretending}
            self._standings = await asyncio.to_thread(self._read_standings, past)
            self._results_revision = revision
        running = [run for run in runs.live() if run.state is not RunState.QUEUED]
        failures = [finding for run in running for finding in _failures_so_far(run)]
        names = sorted(
            {*fleet.nodes, *(host for each in fleet.clusters.declared.values() for host in each.hosts)}
        )
        online = {name for name in names if fleet.is_online(name)}
        watched = {name for name in online if fleet.is_watched(name)}
        revisions = (revision, fleet.revision, self._ledger.revision)
        basis = (revisions, names, online, watched, failures, [run.id for run in running])
        if basis != self._basis:
            testing = {name for run in running for name in run.node_names}
            await self._judge(names, online, watched, failures, testing)
            self._basis = basis  # only now: the watcher that does this work may leave in the middle
        views = {}
        for number, name in enumerate(names, 1):
            view = self._view(name, name in online)
            views[name] = old if (old := self._views.get(name)) == view else view
            if number % _NODES_PER_TURN == 0:
                await asyncio.sleep(0)  # let the streams flow
        self._views = views

    def _read_standings(self, ignored_runs: set[int]) -> dict[str, Standing]:
        standings: dict[str, Standing] = defaultdict(Standing)
        measured: dict[str | None, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        last_named: dict[str, int] = {}
        with reading(self._store) as reader:
            for name, result in reader.recent_node_results():
                if result.run not in ignored_runs:
                    standings[name].add(result)
                    last_named[name] = result.run
                    for each in result.results:
                        if each.subject == name and each.value is not None:
                            measured[each.stage][result.run].add(name)
        # A switch has no result of its own to clear it.
        for name in (name for name in standings if name.startswith(SWITCH)):
            below = self._fleet.clusters.topologies.hosts_below(name.removeprefix(SWITCH))
            standings[name].findings[name] = [
                each
                for each in standings[name].findings.get(name, ())
                if not _crossed_since(last_named[name], measured[each.stage], below)
            ]
        # What an earlier run left untested as a whole says nothing of today.
        standings[FLEET].findings[FLEET] = [
            each
            for each in standings[FLEET].findings.get(FLEET, ())
            if each.state is not State.UNTESTED or each in standings[FLEET].latest
        ]
        return dict(standings)

    async def _judge(
        self,
        names: Sequence[str],
        online: set[str],
        watched: set[str],
        failures: list[Finding],
        testing: set[str],
    ) -> None:
        fleet, nothing = self._fleet, Standing()
        delivery = await asyncio.to_thread(judge_delivery, list(fleet.snapshot(names, None).values()))
        by_node: dict[str, list[Finding]] = defaultdict(list)
        alerts, maintenance = self._ledger.open_alerts(), list(self._ledger.maintenance.values())
        for alert in alerts:
            by_node[alert.node].append(alert.finding)
        alerted = {
            each
            for alert in alerts
            for each in (key_of(alert.finding), (alert.finding.subject, alert.finding.kind))
        }
        for finding in (*delivery.findings, *failures):
            node = node_of(finding.subject)
            in_production = finding.kind is Kind.UNSUPPORTED and node in watched and node not in testing
            if not (in_production or alerted & {key_of(finding), (finding.subject, finding.kind)}):
                by_node[node].append(finding)
        healths, condemned = {}, condemned_cards(self._standings.values())
        for number, name in enumerate(names, 1):
            standing, devices, own = self._standings.get(name, nothing), self._devices(name), by_node[name]
            fresh = {(finding.subject, finding.kind) for finding in own}
            past = standing.open_findings(devices)
            past += brought_along(name, devices, condemned, past)
            own += [each for each in past if (each.subject, each.kind) not in fresh]
            status = {"online": name in online, "testing": name in testing}
            # A check of the host that cannot be made says nothing against its cards.
            own = [each for each in own if each.kind is not Kind.UNCHECKED or each.uuid]
            well = name in watched and name not in testing
            of_devices = [
                health_of(name, d, own, **status, passed=well or standing.has_passed(name, d))
                for d in devices
            ]
            # A port, or a card that is gone, has no tile, and must not leave its node looking well.
            subjects = {name, *(f"{name}/{device.label}" for device in devices)}
            if gone := [Health(each.state.value) for each in own if each.subject not in subjects]:
                of_devices = [min(each, *gone, key=_HEALTH_CODES.__getitem__) for each in of_devices]
            healths[name] = bytes(
                map(
                    _HEALTH_CODES.__getitem__,
                    of_devices or [health_of(name, None, own, **status, passed=False)],
                )
            )
            if number % _NODES_PER_TURN == 0:
                await asyncio.sleep(0)
        found = [finding for name in names for finding in by_node[name]]
        found += by_node[FLEET]
        for name, standing in self._standings.items():
            if is_of_many(name):
                found += standing.open_findings(())
        findings = await asyncio.to_thread(
            lambda: types.FleetUpdate(
                findings_changed=True,
                findings=[to_message(each, types.Finding) for each in worst_first(found)[:MAX_FINDINGS]],
                alerts=[to_message(each, types.Alert) for each in alerts[:MAX_FINDINGS]],
                maintenance=[to_message(each, types.Maintenance) for each in maintenance],
            )
        )
        self._healths, self._findings = healths, self._findings if findings == self._findings else findings

    def _devices(self, name: str) -> Sequence[Device]:
        node = self._fleet.nodes.get(name)
        return node.inventory.devices if node else ()

    def _view(self, name: str, online: bool) -> types.NodeView:
        node, connection = self._fleet.nodes.get(name), self._fleet.connections.get(name)
        devices, healths = self._devices(name), bytearray(self._healths[name])
        if len(healths) != max(1, len(devices)):  # its inventory has just changed
            healths = bytearray([_HEALTH_CODES[Health.UNTESTED]] * max(1, len(devices)))
        frame = types.Frame.FromString(connection.frame if online and connection else b"")
        samples = {sample.uuid: sample for sample in frame.devices}
        utilization, temperature, power = (bytearray([UNKNOWN_READING] * len(healths)) for _ in range(3))
        for index, device in enumerate(devices):
            if (sample := samples.get(device.uuid)) is None:
                continue
            if sample.HasField("utilization_percent"):
                utilization[index] = _as_byte(sample.utilization_percent)
            if sample.HasField("temperature_c"):
                temperature[index] = _as_byte(sample.temperature_c)
            if device.power_limit_w and sample.HasField("power_w"):
                power[index] = _as_byte(100 * sample.power_w / device.power_limit_w)
        return types.NodeView(
            name=name,
            labels=[device.label for device in devices],
            healths=bytes(healths),
            utilization_percent=bytes(utilization),
            temperature_c=bytes(temperature),
            power_percent=bytes(power),
            simulated=bool(node and node.inventory.simulated),
        )


def _crossed_since(run: int, nodes_by_run: Mapping[int, set[str]], below: set[str]) -> bool:
    """Whether a later run measured nodes on both sides of a switch. Any will do for one that is gone."""
    return any(
        later > run and (not below or (nodes & below and nodes - below))
        for later, nodes in nodes_by_run.items()
    )


def _as_byte(value: float) -> int:
    return round(value) if 0 <= value < UNKNOWN_READING - 1 else UNKNOWN_READING


def _failures_so_far(run: Run) -> Iterator[Finding]:
    """A stage is judged when it ends, and a crash should not wait for that."""
    if not run.tasks:
        return
    stage, wave = run.tasks[-1].stage, run.tasks[-1].wave
    for task in reversed(run.tasks):
        if (task.stage, task.wave) != (stage, wave):
            return
        name, evidence = run.plan.stages[stage].name, (f"see task {task.number} of run {run.id}",)
        for subject, device, ending, message in _broken(run, task):
            kind, action = MEANINGS[ending]
            yield about(
                Finding(subject, State.FAULTY, kind, message, action, name, evidence=evidence), device
            )


def _broken(run: Run, task: Task) -> Iterator[tuple[str, Device | None, Ending, str]]:
    workload = WORKLOADS[run.plan.stages[task.stage].workload]
    if workload is LINKS or workload.name in STORAGE:
        return  # only a later round tells the bad end of a pair from its partner, or a client from its target
    if workload.scope is Scope.DEVICE:
        for each in task.assignments:
            for worker in each.workers if each.outcomes else ():
                if (outcome := each.outcomes.get(worker.rank)) and outcome.ending in HARDWARE_ENDINGS:
                    device = run.device(each.node, worker.device_uuid)
                    yield f"{each.node}/{device.label}", device, outcome.ending, outcome.message
    elif task.state is TaskState.FAILED and task.assignments:
        # Ranks that work together also fail together.
        blame = find_culprits(run.ranks(task))
        for node in blame.nodes if task.group is None else task.culprits:
            if blame.ending in HARDWARE_ENDINGS:
                yield (
                    node,
                    blame.ranks[0].device if len(blame.ranks) == 1 else None,
                    blame.ending,
                    blame.message,
                )
