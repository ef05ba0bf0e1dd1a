"""The gRPC service behind a dashboard. Each method is named after its route."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.health.causes import notes_of
from seatrial_analysis.health.records import LogEvent
from seatrial_analysis.live import NodeDetail, NodeResult, Template
from seatrial_analysis.results import RunState
from seatrial_analysis.telemetry import Frame
from seatrial_collector.board import Board
from seatrial_collector.evidence.run import gather
from seatrial_collector.fleet import Fleet
from seatrial_collector.health.ledger import Ledger
from seatrial_collector.plans import parse_plan, template_names, template_text
from seatrial_collector.runs import Runs
from seatrial_collector.series import series_of
from seatrial_collector.store.reader import reading
from seatrial_proto.convert import from_message, to_message
from seatrial_proto.v1 import control_pb2 as control
from seatrial_proto.v1 import types_pb2 as types

HISTORY_S = 300
_MAX_SCANNED_FRAMES = 250_000
_SHOWN_LOG_EVENTS = 50


class WatchService:
    def __init__(
        self, store: Path, fleet: Fleet, runs: Runs, ledger: Ledger, reading_turn: asyncio.Lock
    ) -> None:
        self._store, self._fleet, self._runs, self._reading = store, fleet, runs, reading_turn
        self._board = Board(store, fleet, runs, ledger)

    def watch_fleet(self, _: control.Empty) -> AsyncGenerator[types.FleetUpdate, None]:
        return self._board.watch()

    async def get_node(self, request: control.GetNodeRequest) -> types.NodeDetail:
        fleet, name = self._fleet, request.node
        holders = [
            run.id for run in self._runs.live() if run.state is not RunState.QUEUED and name in run.nodes
        ]
        in_runs = {name: holders[0]} if holders else {}
        status = next(iter(fleet.statuses(in_runs, only=name)), None)
        if status is None:
            raise InputError(f"unknown node {name[:128]!r}")
        processes, notes = {}, []
        if status.online and (connection := fleet.connections.get(name)):
            # The answer is in time for the next call.
            connection.wants_processes, processes = True, connection.processes
            connection.wake.set()
            notes = notes_of(name, connection.health.notes if connection.health else ())
        frames = min(_MAX_SCANNED_FRAMES, int(HISTORY_S * len(fleet.nodes) / fleet.telemetry_interval_s))
        results, history, logged = await asyncio.to_thread(
            self._read_node, name, frames if request.history else 0
        )
        now_s = status.frame.monotonic_s if status.frame else history[-1].monotonic_s if history else 0
        recent = tuple(frame for frame in history if 0 <= now_s - frame.monotonic_s <= HISTORY_S)
        events = tuple(fleet.events.get(name, ()))
        detail = NodeDetail(status, events, processes, results, recent, tuple(notes), tuple(logged))
        return to_message(detail, types.NodeDetail)

    async def get_series(self, request: control.GetSeriesRequest) -> types.Series:
        number, inventories = self._runs.find(request.run), self._fleet.inventories()

        def read() -> types.Series:
            with reading(self._store) as reader:
                run = reader.run(number, inventories)
                evidence = gather(reader, run, run.plan.rule, in_progress=not run.state.ended)
            return to_message(series_of(evidence, request.stage, request.subject), types.Series)

        async with self._reading:
            return await asyncio.to_thread(read)

    async def list_templates(self, _: control.Empty) -> control.TemplateList:
        texts = {name: template_text(name) for name in template_names()}
        templates = [Template(name, parse_plan(text, name).description, text) for name, text in texts.items()]
        return control.TemplateList(templates=[to_message(each, types.Template) for each in templates])

    def _read_node(
        self, name: str, among_frames: int
    ) -> tuple[tuple[NodeResult, ...], list[Frame], list[LogEvent]]:
        with reading(self._store) as reader:
            results = tuple(result for _, result in reader.recent_node_results(name))
            blobs = reader.recent_frames(name, among_frames) if among_frames else []
            logged = reader.health.log_events(name, _SHOWN_LOG_EVENTS)
        frames = (from_message(types.Frame.FromString(blob), Frame) for blob in blobs)
        return results, sorted(frames, key=lambda frame: frame.monotonic_s), logged
