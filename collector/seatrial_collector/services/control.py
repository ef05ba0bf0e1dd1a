"""The gRPC service that clients call. Each method is named after its route."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import Message

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import check_name
from seatrial_analysis.results import Cluster, Judgement, RunDetail, RunState, RunSummary, RunUpdate
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run
from seatrial_collector.drafts import Draft, Drafts
from seatrial_collector.evidence.parts import parts_of
from seatrial_collector.evidence.run import gather
from seatrial_collector.fleet import Fleet
from seatrial_collector.plans import MAX_PLAN_BYTES, Plan, parse_plan, parse_rule
from seatrial_collector.progress import task_statuses
from seatrial_collector.reach import check_reach
from seatrial_collector.retests import FleetNow, RetestDraft, draft_retest
from seatrial_collector.run_records import record_of
from seatrial_collector.runs import Runs
from seatrial_collector.security.keyring import Keyring
from seatrial_collector.state import Run
from seatrial_collector.store.reader import Reader, reading
from seatrial_collector.store.writer import Writer
from seatrial_collector.task_control import TaskControl
from seatrial_collector.usage.of_run import run_usage
from seatrial_collector.usage.request import is_of_run, span_reading
from seatrial_proto.convert import from_message, to_message
from seatrial_proto.v1 import control_pb2 as control
from seatrial_proto.v1 import types_pb2 as types
from seatrial_workloads.network import check_interface

_WATCH_INTERVAL_S = 0.25
_NODES_PER_TURN = 64
M = TypeVar("M", bound=Message)
RunReading = Callable[[Reader, Run, RunSummary, Judgement], object]


class ControlService:
    def __init__(
        self,
        store: Path,
        writer: Writer,
        keyring: Keyring,
        fleet: Fleet,
        runs: Runs,
        drafts: Drafts,
        tasks: TaskControl,
        info: control.Info,
        stop: Callable[[], None],
    ) -> None:
        self._store, self._writer, self._fleet, self._runs = store, writer, fleet, runs
        self._drafts = drafts
        self._tasks, self._keyring, self._info, self._stop = tasks, keyring, info, stop
        # Judging takes a stage's worth of memory, so callers take turns.
        self.reading_turn = asyncio.Lock()
        self._reaching = asyncio.Lock()

    async def get_info(self, _: control.Empty) -> control.Info:
        info = control.Info(store_error=self._writer.error)
        info.MergeFrom(self._info)
        return info

    async def list_nodes(self, _: control.Empty) -> control.NodeList:
        running = [run for run in self._runs.live() if run.state is not RunState.QUEUED]
        statuses = self._fleet.statuses({name: run.id for run in running for name in run.node_names})
        reply = control.NodeList()
        for number, status in enumerate(statuses, 1):
            reply.nodes.append(to_message(status, types.NodeStatus))
            if number % _NODES_PER_TURN == 0:
                await asyncio.sleep(0)  # let the streams flow
        return reply

    async def forget_nodes(self, request: control.NodeNames) -> control.Empty:
        self._writer.require_writable()
        self._fleet.forget(request.names)
        self._keyring.forget_nodes(request.names)
        self._runs.results_changed()
        return await self._saved()

    async def list_clusters(self, _: control.Empty) -> control.ClusterList:
        clusters = self._fleet.clusters.with_members().values()
        return control.ClusterList(clusters=[to_message(cluster, types.Cluster) for cluster in clusters])

    async def put_cluster(self, request: types.Cluster) -> control.Empty:
        self._writer.require_writable()
        self._fleet.clusters.put(from_message(request, Cluster))
        return await self._saved()

    async def delete_cluster(self, request: control.ClusterName) -> control.Empty:
        self._writer.require_writable()
        self._fleet.clusters.delete(request.name)
        return await self._saved()

    async def preview_run(self, request: control.StartRunRequest) -> types.RunPreview:
        return to_message(self._draft_run(request).preview(), types.RunPreview)

    async def start_run(self, request: control.StartRunRequest) -> types.RunSummary:
        self._writer.require_writable()
        return await self._settled(self._runs.submit(self._draft_run(request)))

    async def preview_retest(self, request: control.RetestRequest) -> types.RunPreview:
        return to_message((await self._draft_retest(request)).preview(), types.RunPreview)

    async def start_retest(self, request: control.RetestRequest) -> types.RunSummary:
        self._writer.require_writable()
        return await self._settled(self._runs.submit(await self._draft_retest(request)))

    async def list_runs(self, _: control.Empty) -> control.RunList:
        numbers = sorted({*self._runs.open, *self._runs.ended})
        return control.RunList(runs=[to_message(self._runs.summary(n), types.RunSummary) for n in numbers])

    async def get_run(self, request: control.GetRunRequest) -> types.RunDetail:
        number, rule = self._runs.find(request.run), _rule_of(request)
        async with self.reading_turn:
            return await self._read(self._runs.summary(number), rule, _detail_of, types.RunDetail)

    async def get_run_record(self, request: control.GetRunRequest) -> types.RunRecord:
        return await self._read_ended(request, record_of, types.RunRecord)

    async def get_parts(self, request: control.GetRunRequest) -> types.PartList:
        return await self._read_ended(request, parts_of, types.PartList)

    async def get_usage(self, request: control.UsageRequest) -> types.Usage:
        if is_of_run(request):
            stage = request.stage if request.HasField("stage") else None
            interval_s = self._fleet.telemetry_interval_s
            return await self._read_ended(
                control.GetRunRequest(run=request.run),
                lambda reader, run, _, judgement: run_usage(reader, run, judgement, stage, interval_s),
                types.Usage,
            )
        read = span_reading(request, self._fleet, self._store)
        async with self.reading_turn:
            await self._writer.settle()
            return await asyncio.to_thread(read)

    async def watch_run(self, request: control.RunName) -> AsyncGenerator[types.RunUpdate, None]:
        number = self._runs.find(request.run)
        events = self._runs.activity[number].events if number in self._runs.open else []
        told, last = 0, None
        while True:
            summary, news = self._runs.summary(number), tuple(events[told:])
            told += len(news)
            if news or summary != last:
                yield to_message(RunUpdate(summary, news), types.RunUpdate)
            if summary.state.ended:
                return
            last = summary
            await asyncio.sleep(_WATCH_INTERVAL_S)

    async def stop_run(self, request: control.RunName) -> types.RunSummary:
        number = self._runs.find(request.run)
        self._runs.stop(number)
        return await self._settled(number)

    async def delete_run(self, request: control.RunName) -> types.RunSummary:
        self._writer.require_writable()
        summary = self._runs.delete(self._runs.find(request.run))
        await self._saved()
        return to_message(summary, types.RunSummary)

    async def stop_task(self, request: control.TaskName) -> control.Empty:
        self._writer.require_writable()
        self._tasks.stop(self._runs.find(request.run), request.task)
        return await self._saved()

    async def delete_task(self, request: control.TaskName) -> control.Empty:
        self._writer.require_writable()
        async with self.reading_turn:
            await self._tasks.delete(self._runs.find(request.run), request.task)
            return await self._saved()

    async def check_reach(self, request: control.ReachRequest) -> control.ReachReport:
        async with self._reaching:
            return await check_reach(self._fleet, request.nodes, check_interface(request.interface))

    async def retire(self, _: control.Empty) -> control.Empty:
        if not self._info.automatic:
            raise InputError("this collector was started by an operator, and is not stopped by a call")
        if busy := self._runs.live():
            raise InputError(f"this machine's automatic collector is busy with run {busy[0].id}")
        self._stop()
        return control.Empty()

    def _ended(self, name: str) -> RunSummary:
        summary = self._runs.summary(self._runs.find(name))
        if not summary.state.ended:
            raise InputError(
                f"run {summary.id} has not ended: wait with `seatrial show {summary.id} --wait`, or stop it"
            )
        return summary

    async def _read_ended(self, request: control.GetRunRequest, read: RunReading, reply: type[M]) -> M:
        summary, rule = self._ended(request.run), _rule_of(request)
        async with self.reading_turn:
            return await self._read(summary, rule, read, reply)

    async def _read(self, summary: RunSummary, rule: Rule | None, read: RunReading, reply: type[M]) -> M:
        inventories = self._fleet.inventories()

        def in_thread() -> M:
            with reading(self._store) as reader:
                run = reader.run(summary.id, inventories)
                return to_message(read(reader, run, summary, _judgement(reader, run, rule)), reply)

        await self._writer.settle()
        return await asyncio.to_thread(in_thread)

    def _draft_run(self, request: control.StartRunRequest) -> Draft:
        cluster = request.cluster if request.HasField("cluster") else None
        return self._drafts.of_plan(_plan_of(request), request.plan_text, request.nodes, cluster)

    async def _draft_retest(self, request: control.RetestRequest) -> Draft:
        number = self._ended(request.run).id
        rule = _rule_of(request)

        def in_thread(fleet: FleetNow) -> RetestDraft:
            with reading(self._store) as reader:
                return draft_retest(reader, number, [check_name(name) for name in request.nodes], fleet)

        async with self.reading_turn:
            draft = await asyncio.to_thread(in_thread, self._runs.fleet_now())
        return self._drafts.of_retest(replace(draft, plan=_under(rule, draft.plan)))

    async def _settled(self, number: int) -> types.RunSummary:
        await self._writer.settle()
        return to_message(self._runs.summary(number), types.RunSummary)

    async def _saved(self) -> control.Empty:
        await self._writer.saved()
        return control.Empty()


def _detail_of(_: Reader, run: Run, summary: RunSummary, judgement: Judgement) -> RunDetail:
    return RunDetail(summary, judgement, run.plan_text, task_statuses(run))


def _judgement(reader: Reader, run: Run, rule: Rule | None) -> Judgement:
    stored = reader.judgement(run.id) if rule is None else None
    return stored or judge_run(gather(reader, run, rule or run.plan.rule, in_progress=not run.state.ended))


def _rule_of(request: control.GetRunRequest | control.StartRunRequest | control.RetestRequest) -> Rule | None:
    return parse_rule(request.rule) if request.HasField("rule") else None


def _under(rule: Rule | None, plan: Plan) -> Plan:
    return plan.model_copy(update={"rule": rule}) if rule else plan


def _plan_of(request: control.StartRunRequest) -> Plan:
    def read_file(name: str) -> str:
        if name not in request.files or len(request.files[name]) > MAX_PLAN_BYTES:
            raise InputError(
                f"{name[:200]!r} did not come with the plan, or is over {MAX_PLAN_BYTES >> 10} KiB"
            )
        return request.files[name]

    plan = parse_plan(request.plan_text, request.plan_name or "custom", read_file)
    return _under(_rule_of(request), plan)
