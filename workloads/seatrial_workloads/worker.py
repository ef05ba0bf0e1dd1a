"""The child process that runs one workload on one device. `protocol` says how to talk to it."""

import os
import queue
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.outcomes import Ending, Scope
from seatrial_workloads.failures import SetupError, classify
from seatrial_workloads.isolation import isolate
from seatrial_workloads.nccl_log import NcclLog
from seatrial_workloads.network import address_of, check_interface
from seatrial_workloads.protocol import (
    MANY_NODES,
    Event,
    Failed,
    Finished,
    Go,
    Imported,
    Loaded,
    Meet,
    Pulse,
    Release,
    Spec,
    decode,
    encode,
)
from seatrial_workloads.stopwatch import Stopwatch

if TYPE_CHECKING:
    from seatrial_workloads.backends import Cpu, Cuda
    from seatrial_workloads.storage.workload import StorageWorkload

_PULSE_SECONDS = 1.0


class AgentLink:
    """Standard input and output. The process ends when the agent releases it or goes away."""

    def __init__(self) -> None:
        self.steps_per_iteration: int | None = None
        self.meetings: queue.SimpleQueue[Meet] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._events = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # libraries print, also from C
        sys.stdout = sys.stderr  # line-buffered, so nothing is lost at exit

    def send(self, event: Event) -> None:
        try:
            with self._lock:
                self._events.write(encode(event))
                self._events.flush()
                if isinstance(event, Failed):
                    _exit(1)
        except OSError:
            _exit(1)

    def read_spec(self) -> Spec:
        line = sys.stdin.buffer.readline()
        if not line:
            _exit(0)
        spec = decode(line)
        if not isinstance(spec, Spec):
            raise SetupError(f"the first message must be a Spec, not {spec}")
        return spec

    def listen(self) -> None:
        try:
            for line in sys.stdin.buffer:
                match decode(line):
                    case Go(steps_per_iteration=int(steps)) if steps >= 1:
                        self.steps_per_iteration = steps
                    case Meet(host=str(host), port=int(port)) if host and 0 < port < 2**16:
                        self.meetings.put(Meet(host, port))
                    case Release():
                        break
                    case other:
                        raise ValueError(f"unexpected message: {other}")
        except ValueError as error:
            self.send(Failed(Ending.SETUP, str(error)))
        finally:
            _exit(0)


class Worker:
    def __init__(self, link: AgentLink) -> None:
        self._link = link
        self._backend: Cpu | Cuda | None = None  # set once the device is in use
        self._nccl_log: NcclLog | None = None

    def run(self) -> None:
        try:
            spec = self._link.read_spec()
            isolate(spec)  # before any thread starts, because threads inherit the pinning
            threading.Thread(target=self._link.listen, daemon=True).start()
            self._work(spec)
        except Exception as error:
            if self._nccl_log:
                self._nccl_log.read()
            traceback.print_exc()
            touched = self._backend is not None
            self._link.send(classify(error, device_touched=touched, held_by_another=self._held))

    def _held(self) -> bool:
        return self._backend is not None and self._backend.held_by_another()

    def _pulse(self, stopwatch: Stopwatch) -> NoReturn:
        while True:
            self._link.send(Pulse(stopwatch.position(), stopwatch.computing))
            if self._nccl_log:
                self._nccl_log.read()
            time.sleep(_PULSE_SECONDS)

    def _work(self, spec: Spec) -> NoReturn:
        from seatrial_workloads.catalogue import STORAGE, WORKLOADS
        from seatrial_workloads.measuring import MeasuringLoop

        if spec.workload not in WORKLOADS:
            raise SetupError(f"no workload {spec.workload!r}; this node has {', '.join(WORKLOADS)}")
        workload = WORKLOADS[spec.workload]
        settings = workload.check(spec.settings)
        if spec.workload in STORAGE:
            self._load_storage(STORAGE[spec.workload], settings, spec)
        many_nodes = spec.rendezvous == MANY_NODES
        together = workload.scope is not Scope.DEVICE and (spec.world_size > 1 or many_nodes)
        if check_interface(spec.interface) and many_nodes:
            address_of(spec.interface)  # so that a missing one is told before the slow imports
        if together and spec.device_kind == DeviceKind.GPU:
            self._nccl_log = NcclLog(os.environ)

        import torch

        from seatrial_workloads.backends import backend_of
        from seatrial_workloads.team import Alone, Team

        libraries = ("torch", *workload.libraries(settings))
        for library in libraries:
            import_module(library)
        stopwatch = Stopwatch(keeps_position=together)
        if together:
            if many_nodes:
                self._link.send(Imported())
            threading.Thread(target=self._pulse, args=(stopwatch,), daemon=True).start()
        # Joined before `Loaded`: waiting for a peer that is still importing is no hang.
        team = (
            Team(spec, stopwatch, self._link.send, self._link.meetings.get) if together else Alone(stopwatch)
        )
        self._link.send(Loaded())

        backend = self._backend = backend_of(spec)
        backend.open()
        stopwatch.clock = backend
        stopwatch.pass_point()
        placement = team.placement(backend.device, backend.collectives)
        torch.manual_seed(placement.rank)  # peers get the same data, and the ranks of a job their own
        job = workload.build(settings, placement)

        loop = MeasuringLoop(job, backend, self._link, team.least, stopwatch)
        warmup = loop.warm_up(settings["warmup_seconds"])
        steps = loop.hold_until_go()
        loop.measure(settings["iterations"], steps, workload.work_per_step(settings, placement.world_size))
        loop.drain()
        job.survey(loop)
        if workload.scope is not Scope.DEVICE:
            team.least(0)  # no rank may be released while another still needs it

        details = _versions(libraries) | backend.details() | job.details()
        if backend.heats_up:
            details["warmup"] = "settled" if warmup.settled else "unsettled"
        if placement.group is not None:
            details["collectives"] = backend.collectives
        if self._nccl_log and (network := self._nccl_log.read()):
            details["nccl_network"] = network
        figures = {"warmup_seconds": warmup.seconds, "peak_memory_bytes": float(backend.peak_memory_bytes())}
        self._link.send(Finished(details, figures | loop.figures() | job.figures()))
        # The listener ends the process.
        while workload.scope is Scope.DEVICE:
            loop.hold()
        while True:
            signal.pause()

    def _load_storage(self, workload: "StorageWorkload", settings: dict[str, Any], spec: Spec) -> NoReturn:
        from seatrial_workloads.storage.opening import open_store, store_libraries
        from seatrial_workloads.storage.problems import escaped_from
        from seatrial_workloads.storage.session import Session

        for library in (*workload.libraries(settings), *store_libraries(spec)):
            import_module(library)
        self._link.send(Loaded())  # from here on, a silence is the target's

        session, store = Session(self._link), open_store(spec)
        store.watch_writes(session.alive)
        if workload.uses_devices(settings):
            from seatrial_workloads.backends import backend_of

            self._backend = backend_of(spec)
        try:
            workload.drive(settings, spec, store, session)
        except OSError as error:
            if explained := escaped_from(spec.storage_place, error):
                raise explained from error
            raise


def _versions(libraries: tuple[str, ...]) -> dict[str, str]:
    packages = (library.partition(".")[0] for library in libraries)
    return {package: str(sys.modules[package].__version__) for package in packages}


def _exit(status: int) -> NoReturn:
    """Skips all clean-up: a broken device or a lost peer can make it hang."""
    os._exit(status)


def main() -> None:
    # Ctrl-C is for the agent, which then closes our input. Dying of it would look like a crash.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Worker(AgentLink()).run()


if __name__ == "__main__":
    main()
