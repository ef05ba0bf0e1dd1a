"""Real workers from the fork server, since importing their libraries takes seconds."""

import os
import sys
from subprocess import PIPE

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.direct import WorkerProcess
from tests.fork_server import ForkedPopen, fork_server

CORES = sorted(os.sched_getaffinity(0))
DEVICES = [Device(f"cpu{i}", DeviceKind.CPU, "test", cores=(CORES[-(i % 2)],)) for i in range(4)]
BRIEF = {"iterations": 3, "iteration_seconds": 0.05, "warmup_seconds": 0.1}


class ForkedWorker(WorkerProcess):
    """`env` adds to the environment, and `prelude` is code that runs before the worker's."""

    torch = True

    def __init__(self, spec, deadline_s=120, env=None, prelude=""):
        self._prelude = prelude
        super().__init__(spec, deadline_s, os.environ | (env or {}))

    def start(self, log, env):
        code = f"{self._prelude}\nimport seatrial_workloads.worker\nseatrial_workloads.worker.main()"
        server = fork_server(torch=self.torch)
        return ForkedPopen(
            [sys.executable, "-c", code], server=server, stdin=PIPE, stdout=PIPE, stderr=log, env=env
        )
