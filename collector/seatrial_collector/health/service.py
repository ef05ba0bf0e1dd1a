"""The gRPC service for the health checks' findings. Each method is named after its route."""

import asyncio
import json
import time
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET
from seatrial_analysis.health.records import Alert, Maintenance
from seatrial_analysis.hostlists import check_name
from seatrial_collector.fleet import Fleet
from seatrial_collector.health.ledger import Ledger
from seatrial_collector.services.calls import CALLER
from seatrial_collector.store.reader import reading
from seatrial_collector.store.writer import Writer
from seatrial_collector.wording import brief
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import control_pb2 as control
from seatrial_proto.v1 import types_pb2 as types

DEFAULT_LIMIT, MAX_LIMIT = 1000, 100_000
MAX_REMARK_CHARS = 500
_YEAR_S = 366 * 86_400


class HealthService:
    def __init__(self, store: Path, writer: Writer, fleet: Fleet, ledger: Ledger) -> None:
        self._store, self._writer, self._fleet, self._ledger = store, writer, fleet, ledger

    async def list_alerts(self, query: control.AlertQuery) -> types.AlertList:
        limit, nodes, card = query.limit or DEFAULT_LIMIT, set(query.nodes), query.card.strip()
        if limit > MAX_LIMIT:
            raise InputError(f"at most {MAX_LIMIT:,} findings are listed at once")
        if query.history:
            await self._writer.settle()
            alerts = await asyncio.to_thread(self._read, sorted(nodes), card, limit + 1)
        else:
            self._require_known(nodes - {FLEET})
            alerts = [
                each
                for each in self._ledger.open_alerts()
                if (not nodes or each.node in nodes)
                and (not card or card in (each.finding.serial, each.finding.uuid))
            ]
        if card and not alerts and not self._is_known(card):
            raise InputError(f"no card has the serial number or UUID {card[:128]!r}")
        maintenance = [
            each for name, each in sorted(self._ledger.maintenance.items()) if not nodes or name in nodes
        ]
        return types.AlertList(
            alerts=await asyncio.to_thread(
                lambda: [to_message(each, types.Alert) for each in alerts[:limit]]
            ),
            more=len(alerts) > limit,
            maintenance=[to_message(each, types.Maintenance) for each in maintenance],
            watched_nodes=sum(map(self._fleet.is_watched, nodes or self._fleet.nodes)),
            known_nodes=len(nodes - {FLEET} if nodes else self._fleet.nodes),
        )

    async def acknowledge(self, request: control.AcknowledgeRequest) -> control.Empty:
        self._writer.require_writable()
        comment = _remark(request.comment, "a comment")
        self._ledger.acknowledge(request.alerts, CALLER.get().name, comment, undo=request.undo)
        await self._writer.saved()
        return control.Empty()

    async def set_maintenance(self, request: control.MaintenanceRequest) -> control.Empty:
        self._writer.require_writable()
        nodes, now_at = set(request.nodes), time.time()
        self._require_known(nodes)
        reason = _remark(request.reason, "a reason")
        if request.HasField("seconds") and not 0 < request.seconds <= _YEAR_S:
            raise InputError("maintenance with an end lasts for more than no time, and at most a year")
        if request.end and nodes and not nodes & self._ledger.maintenance.keys():
            raise InputError(f"{brief(nodes)} is not in maintenance")
        until = now_at + request.seconds if request.seconds else None
        for node in nodes:
            period = Maintenance(node, now_at, until, CALLER.get().name, reason)
            self._ledger.set_maintenance(node, None if request.end else period)
        await self._writer.saved()
        return control.Empty()

    def _is_known(self, card: str) -> bool:
        nodes = self._fleet.nodes.values()
        return any(
            card in (d.serial, d.uuid) for n in nodes for d in (*n.inventory.devices, *n.former_devices)
        )

    def _require_known(self, nodes: set[str]) -> None:
        if unknown := [check_name(name) for name in nodes if name not in self._fleet.nodes]:
            raise InputError(f"unknown node {brief(unknown)}: `seatrial nodes` lists the known ones")

    def _read(self, nodes: list[str], card: str, limit: int) -> list[Alert]:
        with reading(self._store) as reader:
            return reader.health.alerts(json.dumps(nodes) if nodes else None, card or None, limit)


def _remark(text: str, what: str) -> str:
    if len(text) > MAX_REMARK_CHARS:
        raise InputError(f"{what} has at most {MAX_REMARK_CHARS} characters")
    return text.strip()
