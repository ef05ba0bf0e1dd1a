"""Replays jobs on a pool of GPUs: first come, first served, with EASY backfill."""

import math
from bisect import insort
from collections.abc import Sequence

# Waiting jobs behind the first that backfill looks at. Slurm has such a limit too; it keeps a replay linear.
BACKFILL_DEPTH = 100


def replay(
    arrivals_s: Sequence[float],
    durations_s: Sequence[float],
    sizes: Sequence[int],
    capacity: int,
    depth: int = BACKFILL_DEPTH,
) -> list[float]:
    """When each job starts. Arrivals ascend, durations are positive, and no size is over the capacity.

    The first waiting job is promised the earliest moment at which it fits. Another passes it only by ending
    before then, or by taking what will be spare then. Durations are exact, so a promise never moves.
    """
    total = len(sizes)
    starts_s = [0.0] * total
    running: list[tuple[float, int]] = []  # minus the end, so that the next to end is last; and the size
    waiting: list[int] = []  # those that were looked at; the rest of the queue begins at `unseen`
    hopeful: list[int] = []  # those that could pass the first, if GPUs came free
    unseen, free, spare = 0, capacity, 0
    now_s = promised_s = -math.inf

    while unseen < total or waiting:
        if unseen < total and len(waiting) <= depth and (not running or arrivals_s[unseen] < -running[-1][0]):
            now_s = arrivals_s[unseen]
        else:
            now_s = -running[-1][0]
            while running and -running[-1][0] <= now_s:
                free += running.pop()[1]
            if waiting and now_s >= promised_s:
                while waiting and sizes[job := waiting[0]] <= free:
                    del waiting[0]
                    starts_s[job] = now_s
                    free -= sizes[job]
                    insort(running, (-(now_s + durations_s[job]), sizes[job]))
                hopeful = waiting[1:]
                if waiting:
                    promised_s, spare = _promise(running, free, sizes[waiting[0]])
            if hopeful and free:
                candidates, hopeful = hopeful, []
                for job in candidates:
                    size = sizes[job]
                    if size > free:
                        hopeful.append(job)
                    elif (end_s := now_s + durations_s[job]) <= promised_s or size <= spare:
                        waiting.remove(job)
                        starts_s[job] = now_s
                        free -= size
                        spare -= size if end_s > promised_s else 0
                        insort(running, (-end_s, size))

        while unseen < total and arrivals_s[unseen] <= now_s and len(waiting) <= depth:
            size, end_s = sizes[unseen], now_s + durations_s[unseen]
            may_pass = not waiting or end_s <= promised_s or size <= spare
            if may_pass and size <= free:
                starts_s[unseen] = now_s
                free -= size
                spare -= size if end_s > promised_s else 0
                insort(running, (-end_s, size))
            else:
                if not waiting:
                    promised_s, spare = _promise(running, free, size)
                elif may_pass:
                    hopeful.append(unseen)
                waiting.append(unseen)
            unseen += 1
    return starts_s


def _promise(running: list[tuple[float, int]], free: int, size: int) -> tuple[float, int]:
    """When `size` first fits, and what is spare then."""
    last = math.inf
    for minus_end_s, freed in reversed(running):
        if free >= size and minus_end_s != last:
            break
        free += freed
        last = minus_end_s
    return -last, free - size
