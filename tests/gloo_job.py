"""Real two-rank DDP jobs on gloo, traced by torch.profiler. As a script, it is one rank."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

MACHINES = ("a", "b")


@dataclass(frozen=True)
class Job:
    name: str
    width: int = 256  # of four square layers
    batches: tuple[int, int] = (8, 8)
    loading_s: tuple[float, float] = (0, 0)  # for each batch
    link_mbit_s: int | None = None
    running_share: float = 1  # of the time, for which rank 1 is not stopped
    steps: int = 4


def run_jobs(jobs, folder, network):
    """Each job's traces go to a folder of its name. Returns each one's step times, by rank 0's clock."""
    with ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "store"
        ranks = []
        for rank, machine in enumerate(MACHINES):
            interface = ("hub", "eth0")[rank] if network.real else "lo"
            ranks.append(
                subprocess.Popen(
                    [*network.prefix(machine), sys.executable, __file__, str(rank), meeting, folder],
                    env=os.environ | {"GLOO_SOCKET_IFNAME": interface, "OMP_NUM_THREADS": "1"},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            stack.enter_context(ranks[-1])
            stack.callback(ranks[-1].kill)
        return {job.name: _run(job, ranks, network) for job in jobs}


def _run(job, ranks, network):
    if network.real:
        network.limit(MACHINES[1], job.link_mbit_s or 100_000)
    for rank in ranks:
        print(json.dumps(asdict(job)), file=rank.stdin, flush=True)
    assert all(rank.stdout.readline() for rank in ranks), "a rank ended early"
    with closing(_Throttle(ranks[1], job.running_share)):
        answers = [rank.stdout.readline() for rank in ranks]
    assert all(answers) and all(rank.stdout.readline() for rank in ranks), "a rank ended early"
    return json.loads(answers[0])


class _Throttle:
    """Stops and continues a process, as a throttled device would: its work is the same, and takes longer."""

    def __init__(self, process, running_share):
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._pulse, args=(process, running_share))
        self._thread.start()

    def _pulse(self, process, running_share):
        while running_share < 1 and not self._done.wait(0.002):
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.002 * (1 / running_share - 1))
            process.send_signal(signal.SIGCONT)

    def close(self):
        self._done.set()
        self._thread.join()


def _train(job, rank, folder):
    import torch

    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            batch = torch.randn(job.batches[rank], job.width)
            while True:
                time.sleep(job.loading_s[rank])
                yield batch

    layers = torch.nn.Sequential(*(torch.nn.Linear(job.width, job.width) for _ in range(4)))
    bucket_mb = job.width**2 * 4 / 2**20  # a layer each, so that several are in flight
    model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=bucket_mb)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batches = iter(torch.utils.data.DataLoader(Batches(), batch_size=None))

    def step():
        began = time.perf_counter()
        model(next(batches)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - began

    step()  # DDP rebuilds its buckets in the next
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=job.steps, repeat=1)
    with torch.profiler.profile(schedule=schedule, record_shapes=True) as profiler:
        step()
        print("warm", flush=True)
        steps_s = []
        for _ in range(job.steps):
            profiler.step()
            steps_s.append(step())
        print(json.dumps(steps_s), flush=True)
    (folder / job.name).mkdir(parents=True, exist_ok=True)
    profiler.export_chrome_trace(str(folder / job.name / f"rank{rank}.json"))
    print("saved", flush=True)


if __name__ == "__main__":
    import torch.distributed

    own_rank = int(sys.argv[1])
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=own_rank, world_size=2)
    for line in sys.stdin:
        _train(Job(**json.loads(line)), own_rank, Path(sys.argv[3]))
