"""Real storage workers, with a test in the agent's place."""

import os
import subprocess
import sys

from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import WorkerProcess
from seatrial_workloads.protocol import Finished, Go, Spec, Warm
from tests.workloads.examples import CPU


class StorageWorker(WorkerProcess):
    """`prelude` is code that runs before the worker's, to stand in for a faulty target."""

    def __init__(self, workload, location, parameters, prelude="", environment=None):
        self._prelude = prelude
        settings = WORKLOADS[workload].resolve(parameters | {"location": str(location)}, [CPU])
        place = {"storage_place": f"{location}/trial", "storage_root": str(location)}
        spec = Spec(workload, settings, CPU.kind, CPU.uuid, [], **place)
        super().__init__(spec, env=os.environ | (environment or {}))

    def start(self, log, env):
        code = f"{self._prelude}\nfrom seatrial_workloads.worker import main\nmain()"
        pipe = subprocess.PIPE
        return subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe, stderr=log, env=env)

    def finish(self):
        self.until(Warm)
        self.send(Go(1))
        return self.until(Finished)
