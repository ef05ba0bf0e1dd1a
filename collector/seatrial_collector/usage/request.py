"""Checks a request for usage, and makes the reading that answers it."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_collector.fleet import Fleet
from seatrial_collector.store.opening import connect_reader
from seatrial_collector.usage.of_span import Span, span_usage
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import control_pb2 as control
from seatrial_proto.v1 import types_pb2 as types


def is_of_run(request: control.UsageRequest) -> bool:
    of_span = request.nodes or any(request.HasField(name) for name in ("cluster", "since_at", "until_at"))
    if request.HasField("run") and of_span:
        raise InputError("usage is of a run, or of nodes over a span of time, but not of both")
    if request.HasField("stage") and not request.HasField("run"):
        raise InputError("a stage needs its run")
    return request.HasField("run")


def span_reading(request: control.UsageRequest, fleet: Fleet, store: Path) -> Callable[[], types.Usage]:
    """What it returns may run in any thread."""
    now_at, interval_s = time.time(), fleet.telemetry_interval_s
    if not all(0 <= at < 1e11 for at in (request.since_at, request.until_at)):
        raise InputError("the ends of a span are Unix seconds, from 1970 on")
    since_at = request.since_at if request.HasField("since_at") else None
    until_at = min(request.until_at, now_at) if request.HasField("until_at") else now_at
    if since_at is not None and since_at >= until_at:
        cause = "begins in the future" if since_at >= now_at else "does not begin before it ends"
        raise InputError(f"the span is empty: it {cause}")
    if not (fleet.nodes or request.nodes or request.HasField("cluster")):
        raise InputError("no telemetry is stored, since no node has joined: start `seatrial agent` on each")
    names = fleet.select(
        request.nodes, request.cluster if request.HasField("cluster") else None, online_only=False
    )

    def read() -> types.Usage:
        with closing(connect_reader(store)) as connection:
            connection.execute("BEGIN")
            usage = span_usage(connection, Span(names, since_at, until_at, now_at), interval_s)
        return to_message(usage, types.Usage)

    return read
