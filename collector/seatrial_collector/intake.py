"""Checks what agents send, and applies each report exactly once."""

import ipaddress
import math
import time
from collections.abc import Callable

from google.protobuf.message import Message

from seatrial_analysis.errors import InputError
from seatrial_analysis.health.clocks import MAX_SKEW_S
from seatrial_analysis.health.records import MAX_REMARKS, LogEvent, NodeHealth
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.outcomes import Ending, Outcome
from seatrial_collector.connection import Connection
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.fleet import Fleet
from seatrial_collector.health.monitor import Monitor
from seatrial_collector.runs import Runs
from seatrial_collector.state import Assignment, Run, Task
from seatrial_collector.store.journal import Journal
from seatrial_proto.convert import from_message
from seatrial_proto.iterations import RECORD_BYTES
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import Address, AgentMessage, Report

MAX_FRAME_BYTES = 128 << 10
MAX_INVENTORY_BYTES = 256 << 10
MAX_OUTCOME_BYTES = 128 << 10
MAX_HEALTH_BYTES = 4 << 20
_MAX_LOG_EVENT_BYTES = 4 << 10
_MAX_TRAFFIC_COUNTERS = 1024
# Beyond any clock that is merely wrong.
_MAX_CLOCK_S = 1e12
_MAX_NUMBER = 2**63 - 1
# An agent has at most 64 reports unacknowledged. Well before that, it is told without waiting.
_ACKNOWLEDGE_EVERY = 16
_MAX_UNCOMMITTED = 256
_QUIET_ENDINGS = {Ending.FINISHED, Ending.STOPPED, Ending.PEER_FAILED}


class Cursor:
    """How far one spool has been read."""

    __slots__ = ("applied", "committed", "uncommitted", "untold")

    def __init__(self, sequence: int = 0) -> None:
        self.applied = self.committed = sequence
        self.uncommitted = 0
        self.untold = 0  # reports committed since the agent last heard


class Intake:
    def __init__(
        self,
        journal: Journal,
        fleet: Fleet,
        dispatch: Dispatch,
        runs: Runs,
        monitor: Monitor,
        sequences: dict[tuple[str, str], int],
    ) -> None:
        self._journal, self._fleet, self._dispatch, self._runs = journal, fleet, dispatch, runs
        self._monitor = monitor
        self._cursors = {key: Cursor(sequence) for key, sequence in sequences.items()}
        self._moved: dict[Cursor, Connection] = {}
        journal.writer.snapshots.append(self._snapshot)

    def cursor(self, connection: Connection) -> Cursor:
        return self._cursors.setdefault((connection.node.name, connection.spool), Cursor())

    def receive(self, connection: Connection, cursor: Cursor, message: AgentMessage) -> None:
        """Raises InputError for nonsense, before any of the report that holds it is applied."""
        node = connection.node
        node.last_seen_at = time.time()
        if 0 < message.sent_at < _MAX_CLOCK_S:
            connection.clock_offsets_s.append(offset_s := message.sent_at - node.last_seen_at)
            if abs(offset_s) > MAX_SKEW_S:
                self._fleet.odd_clock_heard = True
        for report in message.reports:
            if report.sequence > cursor.applied:
                if cursor.uncommitted >= _MAX_UNCOMMITTED:
                    raise InputError(f"over {_MAX_UNCOMMITTED} reports were sent without an acknowledgement")
                self._apply(connection, report)
                cursor.applied = report.sequence
                cursor.uncommitted += 1
                self._moved[cursor] = connection
                if cursor.uncommitted == _ACKNOWLEDGE_EVERY:
                    self._journal.writer.hurry()
        if message.HasField("frame"):
            _keep_frame(connection, message.frame)
            if self._journal.writer.error:
                node.dropped_frames += 1
            else:
                self._journal.routine_frames.add(
                    node.name, node.last_seen_at, connection.frame, lambda: _full_frame(connection)
                )
        if message.dropped_frames:
            node.dropped_frames = min(node.dropped_frames + message.dropped_frames, _MAX_NUMBER // 2)
        if connection.answers and (answer := connection.answers.get(message.reach.id)) and not answer.done():
            _read_address(message.reach.address)
            answer.set_result(message.reach)
        if message.HasField("inventory"):
            self._fleet.update_inventory(node, read_inventory(message.inventory))
            self._fleet.note_event(node.name, "its inventory changed")
        if message.HasField("health"):
            self._monitor.take_health(connection, _read_health(message.health))
        if message.HasField("processes"):
            _check_size(message.processes, MAX_FRAME_BYTES, "a list of processes")
            connection.processes = dict(message.processes.by_uuid)

    def _apply(self, connection: Connection, report: Report) -> None:
        iterations = report.iterations
        if len(iterations) % RECORD_BYTES or max(report.sequence, report.assignment) > _MAX_NUMBER:
            raise InputError(f"report {report.sequence} is malformed")
        if not report.assignment:
            self._apply_health(connection, report)
            return
        frame = _keep_frame(connection, report.frame) if report.HasField("frame") else b""
        # Looked up under the sender's own name, so that no node can report for another.
        placed = self._dispatch.placed[connection.node.name].get(report.assignment)
        if placed is None:
            self._journal.add_late_evidence(connection.node.name, report.assignment, iterations, frame)
            return
        run, task, assignment = placed
        received = assignment.iterations + len(iterations) // RECORD_BYTES
        if iterations and received > run.planned_iterations(task, assignment):
            raise InputError(f"report {report.sequence} has more iterations than were assigned")
        if 0 < report.began_at < _MAX_CLOCK_S and assignment.began_at is None:
            assignment.began_at = _by_our_clock(report.began_at, connection)
            self._journal.save_task(run, task)
        if report.outcomes or report.ended or report.HasField("warm") or report.HasField("ready"):
            self._apply_news(run, task, assignment, report)
        assignment.iterations = received
        self._journal.add_evidence(run.id, task.stage, assignment.id, iterations, frame)

    def _apply_health(self, connection: Connection, report: Report) -> None:
        for event in report.log_events:
            _check_size(event, _MAX_LOG_EVENT_BYTES, "an event of the kernel log")
        if not all(
            each.ending in tuple(Ending) and 0 <= each.value < math.inf for each in report.idle_results
        ):
            raise InputError(f"report {report.sequence} has a malformed idle check")
        if report.log_events:
            events = [from_message(each, LogEvent) for each in report.log_events]
            self._monitor.take_log_events(connection.node, events)
        for result in report.idle_results:
            self._monitor.take_idle_result(connection.node, result, Ending(result.ending))

    def _apply_news(self, run: Run, task: Task, assignment: Assignment, report: Report) -> None:
        uuids = {worker.rank: worker.device_uuid for worker in assignment.workers}
        outcomes = [_read_outcome(outcome) for outcome in report.outcomes]
        step_seconds = dict(report.warm.step_seconds_by_rank)
        if not {*step_seconds, *(outcome.rank for outcome in outcomes)} <= uuids.keys():
            raise InputError(f"report {report.sequence} names a rank that is not in its assignment")
        if not all(0 < seconds < math.inf for seconds in step_seconds.values()):
            raise InputError(f"report {report.sequence} has a step time that is not a positive number")
        if assignment.ended:
            # It was given up as offline. What really happened still counts, while its stage lasts.
            current = task.stage == len(run.stages) - 1
            outcomes = [
                o for o in outcomes if current and assignment.outcomes[o.rank].ending is Ending.OFFLINE
            ]
            if not outcomes:
                return
        if report.HasField("ready") and assignment.ready is None:
            assignment.ready = _read_address(report.ready)
        if report.HasField("warm") and assignment.step_seconds is None:
            assignment.step_seconds = step_seconds
        failures: dict[str, list[str]] = {}
        for outcome in outcomes:
            assignment.outcomes[outcome.rank] = outcome
            if outcome.ending not in _QUIET_ENDINGS and len(task.assignments) == 1:
                failures.setdefault(outcome.message, []).append(uuids[outcome.rank])
        for message, failed in failures.items():
            whole_node = len(failed) == len(uuids)
            for subject in (
                [assignment.node] if whole_node else [run.subject(assignment.node, u) for u in failed]
            ):
                self._runs.note_event(run, f"{subject}: {message[:300]}", subject)
        if report.ended:
            assignment.end(Ending.INTERRUPTED, "the agent ended it without a result")
        self._runs.task_changed(run, task)
        self._dispatch.release_if_measured(run.id)

    def _snapshot(self) -> Callable[[], None]:
        moved = [(cursor, each, cursor.applied, cursor.uncommitted) for cursor, each in self._moved.items()]
        self._moved.clear()
        for _, connection, sequence, _ in moved:
            self._journal.save_sequence(connection.node.name, connection.spool, sequence)

        def acknowledge() -> None:
            for cursor, connection, sequence, reports in moved:
                cursor.committed = sequence
                cursor.uncommitted -= reports
                cursor.untold += reports
                # Otherwise the acknowledgement rides on the next renewal: a message costs more than a row.
                if cursor.untold >= _ACKNOWLEDGE_EVERY:
                    self._fleet.connections.get(connection.node.name, connection).wake.set()

        return acknowledge


def _by_our_clock(node_time: float, connection: Connection) -> float:
    """The quickest of its recent messages tells the offset, so that a report's own delay does not count."""
    received_at = connection.node.last_seen_at
    offsets_s = connection.clock_offsets_s
    return min(node_time - max(offsets_s), received_at) if offsets_s else received_at


def read_inventory(message: types_pb2.Inventory) -> Inventory:
    _check_size(message, MAX_INVENTORY_BYTES, "an inventory")
    try:
        return from_message(message, Inventory)
    except ValueError as error:
        raise InputError(f"the inventory is malformed: {str(error)[:200]}") from None


def _read_address(message: Address) -> tuple[str, int]:
    """Other nodes will connect to it, so it is never a name to look up."""
    try:
        host = str(ipaddress.ip_address(message.host)) if message.host else ""
    except ValueError:
        raise InputError("a rendezvous address is no IP address") from None
    if message.port > 65_535 or len(host) > 64:
        raise InputError("a rendezvous address is malformed")
    return host, message.port


def _read_outcome(message: types_pb2.Outcome) -> Outcome:
    _check_size(message, MAX_OUTCOME_BYTES, "an outcome, with its log,")
    if not all(map(math.isfinite, message.figures.values())):
        raise InputError("an outcome has a figure that is not a number")
    _check_conditions(message.conditions)
    try:
        return from_message(message, Outcome)
    except ValueError as error:
        raise InputError(f"an outcome is malformed: {str(error)[:200]}") from None


def _check_conditions(seen: types_pb2.Conditions) -> None:
    faults = seen.thermal_samples, seen.power_brake_samples, seen.slowdown_samples
    if max(*faults, seen.power_cap_samples, seen.set_clock_samples) > seen.samples:
        raise InputError("an outcome counts more throttled samples than samples")
    temperatures = seen.max_temperature_c, seen.mean_temperature_c
    rates = seen.mean_power_w, seen.mean_sm_clock_mhz, seen.mean_memory_clock_mhz
    if not all(map(math.isfinite, temperatures)) or not all(0 <= rate < math.inf for rate in rates):
        raise InputError("an outcome has an impossible temperature, power or clock")


def _read_health(message: types_pb2.NodeHealth) -> NodeHealth:
    _check_size(message, MAX_HEALTH_BYTES, "a node's health")
    if max(len(message.findings), len(message.notes), len(message.ports)) > MAX_REMARKS:
        raise InputError(f"a node has at most {MAX_REMARKS} findings, notes and ports each")
    try:
        return from_message(message, NodeHealth)
    except ValueError as error:
        raise InputError(f"a node's health is malformed: {str(error)[:200]}") from None


def _full_frame(connection: Connection) -> bytes:
    if not connection.traffic:
        return connection.frame
    frame = types_pb2.Frame.FromString(connection.frame)
    frame.ClearField("traffic")
    frame.traffic.extend(connection.traffic.values())
    return frame.SerializeToString()


def _keep_frame(connection: Connection, frame: types_pb2.Frame) -> bytes:
    data = frame.SerializeToString()
    if len(data) > MAX_FRAME_BYTES:
        raise InputError(f"a frame has at most {MAX_FRAME_BYTES >> 10} KiB")
    connection.frame = data
    if frame.traffic:
        if len(connection.traffic) > _MAX_TRAFFIC_COUNTERS:  # mounts come and go
            connection.traffic.clear()
        for each in frame.traffic:
            # A copy, since a part of a message keeps the whole of it alive.
            connection.traffic[each.name] = types_pb2.Traffic.FromString(each.SerializeToString())
    return data


def _check_size(message: Message, limit_bytes: int, what: str) -> None:
    if message.ByteSize() > limit_bytes:
        raise InputError(f"{what} has at most {limit_bytes >> 10} KiB")
