"""Made-up ranks of a data-parallel job, whose true budget is known."""

import numpy as np

from seatrial_analysis.profile.steps import Operator
from seatrial_analysis.profile.trace import Call, RankTrace, Spans


def spans(pairs):
    start_s, end_s = np.array(sorted(pairs), np.float64).reshape(-1, 2).T
    return Spans(start_s, end_s)


def job(
    compute_s,
    *,
    data_s=0.0,
    idle_s=0.0,
    transfer_s=0.1,
    batches=None,
    names=None,
    first_step=0,
    steps=8,
    traced=None,
    shapes=True,
    size_bytes=1000,
):
    """A step loads, idles, computes and all-reduces. Times are by rank, or by step and rank."""
    ranks = np.shape(compute_s)[-1]
    compute_s, data_s, idle_s = (
        np.broadcast_to(each, (steps, ranks)) for each in (compute_s, data_s, idle_s)
    )
    ends_s = np.cumsum((compute_s + data_s + idle_s).max(axis=1) + transfer_s)
    starts_s = np.append(0, ends_s[:-1])
    traces = []
    for rank in range(ranks):
        kept = np.array((traced or {}).get(rank, range(steps)))
        clock_s = 1000 * rank + 100 * first_step
        began, ended = starts_s[kept] + clock_s, ends_s[kept] + clock_s
        loaded = began + data_s[kept, rank]
        launched = loaded + idle_s[kept, rank]
        computed = launched + compute_s[kept, rank]
        batch = batches[rank] if batches else 8
        operator = Operator(
            names[rank] if names else "aten::mm",
            f"[{batch}, 64]" if shapes else "",
            "bf16",
            len(kept),
            float(compute_s[kept, rank].sum()),
            1e9 * batch * len(kept) if shapes else None,
        )
        traces.append(
            RankTrace(
                source=f"rank{rank}-{first_step}.json",
                rank=rank,
                world_size=ranks,
                backend="nccl",
                on_gpu=True,
                steps=Spans(began, ended),
                step_numbers=(kept + first_step).tolist(),
                compute=Spans(launched, computed),
                collectives=Spans(computed, ended),
                call_of=np.zeros(len(kept), np.int32),
                calls=[Call("all-reduce", size_bytes, "0", ranks, tuple(range(ranks)))],
                host_copies=spans([]),
                data_waits=Spans(began, loaded),
                checkpoints=spans([]),
                operators=[operator],
            )
        )
    return traces
