"""One rank's PyTorch profiler trace, as `export_chrome_trace` writes it."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.timeline.rhythm import find_interludes, in_interludes
from seatrial_analysis.profile.trace import RankTrace
from seatrial_formats.readers.kineto import activity
from seatrial_formats.readers.kineto.collectives import collectives
from seatrial_formats.readers.kineto.events import MAX_SIGNATURES, Events, Role
from seatrial_formats.readers.kineto.header import Device, Header, read_header
from seatrial_formats.readers.kineto.operators import device_operators, host_operators
from seatrial_formats.readers.kineto.stream import FOREIGN, TraceStream
from seatrial_formats.readers.kineto.tables import Mask, Tables, arrange
from seatrial_formats.readers.text import STDIN, decoded_chunks, display_name

MAX_TRACE_BYTES = 8 * 10**9  # unpacked

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
_TRACE_SIGN = re.compile(r'"traceEvents"\s*:|"ph"\s*:\s*"[A-Za-z]"')
_HEAD_CHARACTERS = 1 << 20


def is_profiler_trace(path: str) -> bool:
    """Whether it starts as one does, and not as a table. Standard input is not used up.

    Reading it tells the rest, and gives the reason where it cannot be read.
    """
    if path == STDIN or not Path(path).is_file():
        return False
    with suppress(InputError):
        return bool(_JSON_START.match(next(decoded_chunks(path, MAX_TRACE_BYTES), "")))
    return False


def holds_trace_events(path: str) -> bool:
    """Tells a trace from other files, such as settings and results in JSON, by its start."""
    head = ""
    with suppress(InputError):
        for chunk in decoded_chunks(path, MAX_TRACE_BYTES):
            head += chunk
            if len(head) >= _HEAD_CHARACTERS or _TRACE_SIGN.search(head):
                break
    return bool(_JSON_START.match(head) and _TRACE_SIGN.search(head))


def read_profiler_trace(path: str) -> RankTrace:
    name, events = display_name(path), Events()
    with suppress(OSError):  # reading says why
        if path != STDIN and Path(path).stat().st_size > MAX_TRACE_BYTES:
            raise InputError(
                f"{name}: larger than the limit of {MAX_TRACE_BYTES:,} bytes; profile fewer steps"
            )
    stream = TraceStream(decoded_chunks(path, MAX_TRACE_BYTES), name)
    for batch in stream.batches():
        events.add(batch)
    header = read_header(stream.header, name)
    if not events.threads and not events.devices:
        raise InputError(f"{name}: {FOREIGN}, or an empty one (it has no operators, kernels or steps)")
    return _rank_trace(name, events, arrange(events), header)


def _rank_trace(name: str, events: Events, tables: Tables, header: Header) -> RankTrace:
    host, work = tables.host, tables.work
    on_gpu = bool(work.are(Role.KERNEL, Role.NCCL).any())
    training = activity.on_training_thread(events, host)
    if on_gpu:
        computing = work.are(Role.KERNEL, Role.MEMORY_WORK)
        compute = activity.spans(work.start[computing], work.end[computing])
    else:
        working = training | activity.on_autograd_thread(events, host)
        compute = activity.host_compute(host, working)
    steps, step_numbers = activity.steps(events, tables)
    collective_spans, call_of, calls = collectives(events, tables, header)
    copying = work.are(Role.TO_DEVICE, Role.TO_HOST)
    device = _device(header, tables) if on_gpu else Device()
    recorded, backend = header.recorded, _backend(tables, header)
    trace = RankTrace(
        source=name,
        rank=header.rank,
        world_size=header.world_size,
        backend=backend,
        on_gpu=on_gpu,
        steps=steps,
        step_numbers=step_numbers,
        compute=compute,
        collectives=collective_spans,
        call_of=call_of,
        calls=calls,
        host_copies=activity.spans(work.start[copying], work.end[copying]),
        data_waits=activity.merged(host, training & host.are(Role.DATA)),
        checkpoints=activity.merged(host, training & host.are(Role.CHECKPOINT)),
        updates=activity.updates(events, host),
        device_model=device.name or header.device_model,
        host=header.host,
        # A CPU's [memory] events count only what was allocated while profiling, which is no peak.
        peak_memory_bytes=(recorded.peak_memory_bytes if recorded else None)
        or events.peak_bytes.get(tables.device),
        memory_capacity_bytes=device.total_global_mem
        or (recorded.memory_capacity_bytes if recorded else None),
        recorded=recorded,
        loads_in_step=any("#_SingleProcessDataLoaderIter" in each.name for each in events.signatures),
        described_groups={
            str(each.pg_desc): each.pg_size for each in header.groups if each.pg_desc and each.pg_size
        },
        remarks=_remarks(events, tables, backend, on_gpu),
    )
    trace = replace(trace, interludes=find_interludes(trace))
    if not on_gpu:
        working &= ~in_interludes(trace, host.start / 1e9)
        return replace(trace, operators=host_operators(events, tables, working))
    counted = ~in_interludes(trace, work.start / 1e9)
    return replace(
        trace,
        operators=device_operators(events, tables, counted),
        to_device_bytes=_copied_bytes(tables, work.are(Role.TO_DEVICE) & counted),
        to_host_bytes=_copied_bytes(tables, work.are(Role.TO_HOST) & counted),
    )


def _device(header: Header, tables: Tables) -> Device:
    return next((each for each in header.devices.values() if each.id == tables.device), Device())


def _backend(tables: Tables, header: Header) -> str:
    if tables.work.are(Role.NCCL).any():
        return "nccl"
    if tables.host.are(Role.GLOO).any():
        return "gloo"
    return header.backend if header.backend in ("nccl", "gloo") else ""


def _copied_bytes(tables: Tables, chosen: Mask) -> int | None:
    sizes = tables.copied_bytes[chosen]
    return None if (sizes < 0).any() else sum(sizes.tolist())


def _remarks(events: Events, tables: Tables, backend: str, on_gpu: bool) -> list[str]:
    remarks = []
    if not on_gpu and (backend == "nccl" or tables.host.are(Role.LAUNCH).any()):
        remarks.append(
            "The job uses GPUs, but the trace has no kernels, so its compute is only the host's. "
            "Profile with ProfilerActivity.CUDA."
        )
    if len(events.devices) > 1:
        remarks.append(
            f"The process uses {len(events.devices)} GPUs. Only the busiest, {tables.device}, counts."
        )
    if tables.mistimed:
        remarks.append(f"Events with impossible times are left out: {tables.mistimed:,}.")
    if events.overflowed:
        remarks.append(f"Past {MAX_SIGNATURES:,} distinct shapes, further ones have no FLOPs or bytes.")
    return remarks
