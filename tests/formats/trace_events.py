"""Events as the PyTorch profiler writes them. Times are microseconds."""


def host(name, ts, dur, *, cat="cpu_op", tid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid, "ts": ts, "dur": dur, "args": args}


def mark(name, ts, dur, **more):
    return host(name, ts, dur, cat="user_annotation", **more)


def on_device(name, ts, dur, *, cat="kernel", device=0, **args):
    return host(name, ts, dur, cat=cat, tid=7, device=device, stream=7, **args) | {"pid": device}


def launched(name, launch_ts, ts, dur, correlation, *, tid=1, **more):
    return [
        host("cudaLaunchKernel", launch_ts, 1, cat="cuda_runtime", tid=tid, correlation=correlation),
        on_device(name, ts, dur, correlation=correlation, **more),
    ]


def shaped(*shapes, element="float"):
    return {"Input Dims": list(shapes), "Input type": [element] * len(shapes)}


def nccl_arguments(name, given, taken=None, *, dtype="Float", size=2, ranks="[0, 1]", group="0"):
    return {
        "Collective name": name,
        "In msg nelems": given,
        "Out msg nelems": given if taken is None else taken,
        "dtype": dtype,
        "Group size": size,
        "Process Group Name": group,
        "Process Group Ranks": ranks,
    }
