"""Drives real workers with no agent, for benchmarks and tests."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Self, TypeVar, cast

from seatrial_analysis.inventory import Device
from seatrial_analysis.outcomes import Ending
from seatrial_workloads.protocol import (
    MANY_NODES,
    Command,
    Failed,
    Finished,
    Go,
    Hosting,
    Iteration,
    Meet,
    Spec,
    Warm,
    decode,
    encode,
)
from seatrial_workloads.workload import Settings

Awaited = TypeVar("Awaited")


class WorkerFailed(Exception):
    def __init__(self, failed: Failed) -> None:
        super().__init__(f"{failed.ending}: {failed.message}")
        self.failed = failed


class WorkerProcess:
    """Killed when its deadline passes, or its `with` block ends."""

    def __init__(self, spec: Spec, deadline_s: float = 120, env: Mapping[str, str] | None = None) -> None:
        self.events: list[object] = []
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self.process = self.start(self._log, env)
        self.input = cast(IO[bytes], self.process.stdin)
        self._output = cast(IO[bytes], self.process.stdout)
        self._deadline = threading.Timer(deadline_s, self.process.kill)
        self._deadline.start()
        self.send(spec)

    def start(self, log: IO[bytes], env: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "seatrial_workloads.worker"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline.cancel()
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # stuck in the driver: abandon it
            self.process.wait(10)
        for file in (self.input, self._output, self._log):
            with suppress(BrokenPipeError):
                file.close()

    def send(self, command: Command) -> None:
        with suppress(BrokenPipeError):  # `until` will say why
            self.input.write(encode(command))
            self.input.flush()

    def until(self, kind: type[Awaited]) -> Awaited:
        """The next event of that kind. Raises WorkerFailed if the worker ends first."""
        for line in self._output:
            event = decode(line)
            self.events.append(event)
            if isinstance(event, kind):
                return event
            if isinstance(event, Failed):
                raise WorkerFailed(event)
        ending = Ending.HUNG if self._deadline.finished.is_set() else Ending.CRASHED
        raise WorkerFailed(Failed(ending, f"no {kind.__name__} came; its log ends {self.log()[-300:]!r}"))

    def iterations(self) -> list[Iteration]:
        return [event for event in self.events if isinstance(event, Iteration)]

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")


def job_specs(workload: str, settings: Settings, devices: Sequence[Device], folder: Path) -> list[Spec]:
    """One a device, as the ranks of a job on one node."""
    ranks, rendezvous = len(devices), (folder / "rendezvous").as_uri()
    specs = [
        Spec(workload, dict(settings), d.kind, d.uuid, list(d.cores), rank, ranks, rank, ranks, rendezvous)
        for rank, d in enumerate(devices)
    ]
    return [replace(spec, local_uuids=[device.uuid for device in devices]) for spec in specs]


def run_job(
    workload: str,
    settings: Settings,
    devices: Sequence[Device],
    deadline_s: float = 120,
    *,
    over_tcp: bool = False,
    start: Callable[[Spec, float], WorkerProcess] = WorkerProcess,
) -> list[tuple[list[Iteration], Finished]]:
    """Each device's results. Raises WorkerFailed.

    `over_tcp`, the ranks meet as those of many nodes do, but on the loopback interface.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        specs = job_specs(workload, settings, devices, folder)
        if over_tcp:
            specs = [replace(spec, rendezvous=MANY_NODES, interface="lo") for spec in specs]
        workers = [stack.enter_context(start(spec, deadline_s)) for spec in specs]
        if over_tcp:
            hosting = workers[0].until(Hosting)
            for worker in workers:
                worker.send(Meet(hosting.address, hosting.port))
        step_seconds = max(worker.until(Warm).step_seconds for worker in workers)
        for worker in workers:
            worker.send(Go(max(1, round(settings["iteration_seconds"] / step_seconds))))
        endings = [worker.until(Finished) for worker in workers]
        return [(worker.iterations(), ending) for worker, ending in zip(workers, endings, strict=True)]
