"""Training loops, each in a process of its own. They are forked from one, so that torch loads once."""

import gc
import json
import os
import resource
import signal
import sys
import threading
import warnings
from pathlib import Path

import torch
import torch._inductor.config  # the profiler would load it in each
import torch.distributed as dist
from torch.profiler import profile, schedule

from seatrial_recorder import Recorder

SAMPLE_BYTES = 1 << 20
recorder = None


def loop(steps):
    for _ in range(steps):
        torch.ones(8) + 1
        recorder.step()


def in_thread(work):
    (thread := threading.Thread(target=work)).start()
    thread.join()


def own_profile(steps):
    """The job's own profiler must get all of its events."""
    with profile() as own:
        torch.ones(8) * 2
        loop(steps)
        torch.ones(8) * 2
    check_profile(own, 2)


def check_profile(own, products):
    own.export_chrome_trace("own.json")
    events = json.loads(Path("own.json").read_text())["traceEvents"]
    assert sum(event["name"] == "aten::mul" for event in events) == products


def scheduled_profiler_warming_up():
    with profile(schedule=schedule(wait=1, warmup=3, active=2, repeat=1)) as own:
        for _ in range(10):
            torch.ones(8) * 2
            loop(1)
            own.step()
    check_profile(own, 2)


def full_folder():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    loop(10)


def forked():
    """In the warm-up, twice in the window, and after it."""
    for own_steps, childs_steps in ((3, 0), (2, 0), (0, 5), (5, 0)):
        loop(own_steps)
        if not (child := os.fork()):
            signal.alarm(60)
            loop(childs_steps)
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def dropped():
    global recorder
    loop(5)
    recorder = None
    assert not torch.autograd._profiler_enabled()


MISHAPS = {
    "ends before the window": lambda: loop(2),
    "ends in the warm-up": lambda: loop(3),
    "ends in the window": lambda: loop(5),
    "ends in the window of a thread": lambda: in_thread(lambda: loop(5)),
    "is dropped in the window": dropped,
    "profiler all along": lambda: own_profile(10),
    "profiler warming up": scheduled_profiler_warming_up,
    "profiler from the warm-up on": lambda: (loop(3), own_profile(7)),
    "profiler within a step": lambda: (loop(5), own_profile(0), loop(5)),
    "profiler from the window on": lambda: (loop(5), own_profile(5)),
    "profiler of a thread in the warm-up": lambda: (loop(3), in_thread(lambda: own_profile(0)), loop(5)),
    "profiler of a thread": lambda: (loop(5), in_thread(lambda: own_profile(0)), loop(5)),
    "call from a thread": lambda: (loop(5), in_thread(recorder.step), loop(5), own_profile(0)),
    "full folder": full_folder,
    "fork": forked,
}


class Samples(torch.utils.data.Dataset):
    """As bytes, which come through a pipe."""

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        return Path("../sample").read_bytes()


def rank_of_two(rank):
    dist.init_process_group("gloo", f"file://{Path('../meeting').resolve()}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    own = Recorder("../traces", start=5, steps=20, samples_per_step=2)
    for step, _ in zip(range(30), torch.utils.data.DataLoader(Samples(), 2, num_workers=1), strict=False):
        model(torch.ones(2, 64)).sum().backward()
        if step in (7, 27):
            with own.checkpoint("model.pt"):
                torch.save(model.state_dict(), "model.pt")
        own.step()
    dist.destroy_process_group()


def start(name, work):
    """The child leaves as any program does, since that is where a forgotten profiler crashes it."""
    if child := os.fork():
        return child
    global recorder
    Path(name).mkdir()
    os.chdir(name)
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    signal.alarm(120)
    recorder = Recorder("traces", start=4, steps=3)
    work()
    sys.exit()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    gc.freeze()  # a child then exits in no time
    Path("sample").write_bytes(bytes(SAMPLE_BYTES))
    children = {f"rank{rank}": start(f"rank{rank}", lambda rank=rank: rank_of_two(rank)) for rank in range(2)}
    warnings.simplefilter("error")
    children |= {name: start(name, work) for name, work in MISHAPS.items()}
    print(
        json.dumps({name: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for name, pid in children.items()})
    )
