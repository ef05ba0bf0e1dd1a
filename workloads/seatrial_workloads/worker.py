"""The child process that runs one workload on one device. `protocol` says how to talk to it."""

import os
import signal
import sys
import threading
import traceback
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.outcomes import Ending, Scope
from seatrial_workloads.failures import SetupError, classify
from seatrial_workloads.protocol import Event, Failed, Finished, Go, Loaded, Release, Spec, decode, encode

if TYPE_CHECKING:
    from seatrial_workloads.backends import Cpu, Cuda


class AgentLink:
    """Standard input and output. The process ends when the agent releases it or goes away."""

    def __init__(self) -> None:
        self.steps_per_iteration: int | None = None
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
        self._backend: Cpu | Cuda | None = None  # set just before the device is first touched

    def run(self) -> None:
        try:
            spec = self._link.read_spec()
            isolate(spec)  # before any thread starts, because threads inherit the pinning
            threading.Thread(target=self._link.listen, daemon=True).start()
            self._work(spec)
        except Exception as error:
            traceback.print_exc()
            self._link.send(
                classify(error, device_touched=self._backend is not None, held_by_another=self._held)
            )

    def _held(self) -> bool:
        return self._backend is not None and self._backend.held_by_another()

    def _work(self, spec: Spec) -> NoReturn:
        from seatrial_workloads.catalogue import WORKLOADS
        from seatrial_workloads.measuring import MeasuringLoop

        if spec.workload not in WORKLOADS:
            raise SetupError(f"no workload {spec.workload!r}; this node has {', '.join(WORKLOADS)}")
        workload = WORKLOADS[spec.workload]
        settings = workload.check(spec.settings)

        import torch

        from seatrial_workloads.backends import Cpu, Cuda
        from seatrial_workloads.team import Alone, Team

        libraries = ("torch", *workload.libraries(settings))
        for library in libraries:
            import_module(library)
        # Joined before `Loaded`: waiting for a peer that is still importing is no hang.
        team = Team(spec) if workload.scope is not Scope.DEVICE and spec.world_size > 1 else Alone()
        self._link.send(Loaded())

        backend = self._backend = Cuda(spec.device_uuid) if spec.device_kind == DeviceKind.GPU else Cpu()
        backend.open()
        placement = team.placement(backend.device, backend.collectives)
        torch.manual_seed(placement.rank)  # peers get the same data, and the ranks of a job their own
        job = workload.build(settings, placement)

        loop = MeasuringLoop(job, backend, self._link, team.least)
        warmup = loop.warm_up(settings["warmup_seconds"])
        steps = loop.hold_until_go()
        loop.measure(settings["iterations"], steps, workload.work_per_step(settings, placement.world_size))
        if workload.scope is not Scope.DEVICE:
            loop.drain()
            team.least(0)  # no rank may be released while another still needs it

        details = _versions(libraries) | backend.details()
        if backend.heats_up:
            details["warmup"] = "settled" if warmup.settled else "unsettled"
        if placement.group is not None:
            details["collectives"] = backend.collectives
        figures = {"warmup_seconds": warmup.seconds, "peak_memory_bytes": float(backend.peak_memory_bytes())}
        self._link.send(Finished(details, figures | job.figures()))
        # The listener ends the process.
        while workload.scope is Scope.DEVICE:
            loop.hold()
        while True:
            signal.pause()


def isolate(spec: Spec) -> None:
    """Confine this process to its device. Must precede the import of torch."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    if DeviceKind(spec.device_kind) is DeviceKind.GPU:
        os.environ["CUDA_VISIBLE_DEVICES"] = spec.device_uuid
        threads = 1  # the host only launches kernels, and its cores are shared by all the cards
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            os.sched_setaffinity(0, spec.cores)
        except OSError as error:
            raise SetupError(f"cannot run on cores {spec.cores}: {error.strerror}") from error
        threads = len(spec.cores)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(threads)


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
