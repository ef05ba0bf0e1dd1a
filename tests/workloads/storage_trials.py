"""Real storage workers, with a test in the agent's place."""

from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.protocol import Finished, Go, Spec, Warm
from tests.workloads.examples import CPU
from tests.workloads.forked import ForkedWorker


class StorageWorker(ForkedWorker):
    """Its `prelude` can stand in for a faulty target."""

    torch = False

    def __init__(self, workload, location, parameters, prelude="", environment=None):
        settings = WORKLOADS[workload].resolve(parameters | {"location": str(location)}, [CPU])
        place = {"storage_place": f"{location}/trial", "storage_root": str(location)}
        spec = Spec(workload, settings, CPU.kind, CPU.uuid, [], **place)
        super().__init__(spec, env=environment, prelude=prelude)

    def finish(self):
        self.until(Warm)
        self.send(Go(1))
        return self.until(Finished)
