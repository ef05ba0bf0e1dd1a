"""Real workers, forked from one process that has imported the libraries. Importing takes seconds."""

import multiprocessing
import os
import sys
from multiprocessing.connection import Connection

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.direct import WorkerProcess
from seatrial_workloads.models import MODELS

CORES = sorted(os.sched_getaffinity(0))
DEVICES = [Device(f"cpu{i}", DeviceKind.CPU, "test", cores=(CORES[-(i % 2)],)) for i in range(4)]
BRIEF = {"iterations": 3, "iteration_seconds": 0.05, "warmup_seconds": 0.1}

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "torch._dynamo",
        "seatrial_workloads.training",
        "seatrial_workloads.catalogue",
        *(library for model in MODELS.values() for library in model.small.libraries),
    ]
)


def _work(streams, env, prelude):
    import torch

    from seatrial_workloads import worker

    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
    sys.stdin = open(0)  # noqa: SIM115
    os.environ.update(env or {})
    torch.set_num_threads(1)
    exec(prelude, {})
    worker.main()


class _Process:
    """The part of Popen that WorkerProcess needs."""

    def __init__(self, log, env, prelude):
        (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
        streams = [Connection(fd) for fd in (their_input, their_output, os.dup(log.fileno()))]
        self._child = _CONTEXT.Process(target=_work, args=(streams, env, prelude))
        self._child.start()
        for stream in streams:
            stream.close()
        self.stdin, self.stdout = os.fdopen(our_input, "wb"), os.fdopen(our_output, "rb")
        self.pid, self.kill = self._child.pid, self._child.kill

    def wait(self, timeout_s):
        self._child.join(timeout_s)
        return self._child.exitcode


class ForkedWorker(WorkerProcess):
    """`env` adds to the environment, and `prelude` is code that runs before the worker's."""

    def __init__(self, spec, deadline_s=120, env=None, prelude=""):
        self._prelude = prelude
        super().__init__(spec, deadline_s, env)

    def start(self, log, env):
        return _Process(log, env, self._prelude)
