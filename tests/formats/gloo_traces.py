"""One of two gloo ranks, which profiles the same job in several ways: RANK FOLDER."""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.profiler import profile, schedule
from torch.utils.data import DataLoader


def train(model, profiler, workers):
    with profiler:
        for batch in DataLoader(torch.ones(20, 16), batch_size=4, num_workers=workers):
            model(batch).sum().backward()
            profiler.step()
    return profiler


def main(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meet", timedelta(minutes=2), world_size=2, rank=rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 8))
    for _ in range(2):  # DDP settles its buckets
        model(torch.ones(4, 16)).sum().backward()
    train(model, profile(), workers=0).export_chrome_trace(f"{folder}/bare-{rank}.json")
    full = profile(
        record_shapes=True,
        with_stack=True,
        profile_memory=True,
        schedule=schedule(wait=0, warmup=1, active=3, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(f"{folder}/full-{rank}.json.gz"),
    )
    train(model, full, workers=1)
    with profile(record_shapes=True) as kinds:
        values = torch.ones(8)
        dist.broadcast(values, 0)
        dist.all_gather([values.clone(), values.clone()], values)
        dist.all_to_all_single(values.clone(), values)
        (dist.recv if rank else dist.send)(values, 1 - rank)
        dist.barrier()
    kinds.export_chrome_trace(f"{folder}/kinds-{rank}.json")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
