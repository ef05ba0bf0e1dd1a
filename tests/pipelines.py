"""A pretend training job, run operation by operation, as a table of operations. Causes can be put into it."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from seatrial_analysis.profile.operations.table import Operations

FORWARD_S, BACKWARD_S, OPTIMIZER_S = 0.1, 0.2, 0.02
COLUMNS = ("rank", "step", "optype", "start_ts", "duration", "stage", "dp_rank", "mc")


@dataclass(frozen=True)
class Job:
    stages: int = 4
    replicas: int = 2
    micro_batches: int = 8
    steps: int = 8
    chunks: int = 1  # more are run one after another, with buffered sends; one is run as 1F1B
    seed: int = 0
    noise: float = 0.01
    message_s: float = 0.001
    reduce_s: float = 0.05
    slow_ranks: dict[int, float] = field(default_factory=dict)
    long_stages: dict[int, float] = field(default_factory=dict)
    long_replicas: dict[int, float] = field(default_factory=dict)
    batch_spread: float = 0.0  # of a micro-batch's length, which all its stages share
    wandering: float = 1.0  # slows another rank in each step
    pause_s: float = 0.0  # of rank 0, in each step

    def rows(self) -> list[dict]:
        random = np.random.default_rng(self.seed)
        return [row for step in range(self.steps) for row in self._run(step, random)]

    def table(self) -> Operations:
        return table_of(self.rows())

    def _run(self, step, random):
        lengths = np.exp(random.normal(0, self.batch_spread, (self.replicas, self.micro_batches)))
        ranks = range(self.stages * self.replicas)
        programs = {rank: deque(self._program(rank, step, lengths, random)) for rank in ranks}
        now, arrived, rows = dict.fromkeys(ranks, 0.0), defaultdict(dict), []
        while any(programs.values()):
            before = len(rows), sum(map(len, arrived.values()))
            for rank, program in programs.items():
                while program and (end := self._end(rank, program[0], now[rank], arrived)) is not None:
                    stage, replica = divmod(rank, self.replicas)
                    for name, _, _, _, chunk in program.popleft():
                        values = rank, step, name, now[rank], end - now[rank], stage, replica, chunk
                        rows.append(dict(zip(COLUMNS, values, strict=True)))
                    now[rank] = end
            assert before != (len(rows), sum(map(len, arrived.values()))), "deadlock"
        return rows

    def _end(self, rank, batch, now, arrived):
        ends = []
        for name, seconds, key, size, _ in batch:
            if key is None:
                ends.append(now + seconds)
            elif self.chunks > 1 and "send" in name:
                arrived[key][rank] = now + seconds
                ends.append(now + seconds)
            else:
                arrived[key][rank] = now
                ends.append(max(arrived[key].values()) + seconds if len(arrived[key]) == size else None)
        return None if None in ends else max(ends)

    def _program(self, rank, step, lengths, random):
        stage, replica = divmod(rank, self.replicas)
        pace = self.slow_ranks.get(rank, 1) * self.long_stages.get(stage, 1)
        pace *= self.long_replicas.get(replica, 1)
        pace *= self.wandering if rank == step % (self.stages * self.replicas) else 1

        def compute(way, number, chunk=0):
            seconds = (FORWARD_S if way == "forward" else BACKWARD_S) / self.chunks
            seconds *= pace * lengths[replica, number] * np.exp(random.normal(0, self.noise))
            return [(f"{way}-compute", seconds, None, 1, chunk)]

        def message(way, side, number, chunk=0):
            depth = chunk * self.stages + stage
            link = depth if (way == "forward") == (side == "send") else depth - 1
            exists = 0 <= link < self.stages * self.chunks - 1 and number < self.micro_batches
            return [(f"{way}-{side}", self.message_s, (way, replica, link, number), 2, -1)] * exists

        def whole(way, number, chunk=0):
            return [
                message(way, "recv", number, chunk),
                compute(way, number, chunk),
                message(way, "send", number, chunk),
            ]

        batches, numbers = [], range(self.micro_batches)
        if self.chunks > 1:
            for way, order in (("forward", 1), ("backward", -1)):
                for chunk in range(self.chunks)[::order]:
                    batches += [batch for number in numbers for batch in whole(way, number, chunk)]
        else:
            warm = min(self.stages - 1 - stage, self.micro_batches)
            batches += [batch for number in numbers[:warm] for batch in whole("forward", number)]
            batches.append(message("forward", "recv", warm))
            for number in numbers[warm:]:
                batches += [
                    compute("forward", number),
                    message("forward", "send", number) + message("backward", "recv", number - warm),
                    compute("backward", number - warm),
                    message("backward", "send", number - warm) + message("forward", "recv", number + 1),
                ]
            for number in numbers[self.micro_batches - warm :]:
                batches += whole("backward", number)
        batches.append([("gc", self.pause_s if rank == 0 else 0.0, None, 1, -1)])
        batches.append([("grads-reduce-scatter", self.reduce_s, stage, self.replicas, -1)])
        batches.append([("optimizer", OPTIMIZER_S, None, 1, -1)])
        return filter(None, batches)


def table_of(rows: list[dict], without: tuple[str, ...] = ()) -> Operations:
    types = sorted({row["optype"] for row in rows})

    def column(name):
        return np.array([-1 if name in without else row.get(name, -1) for row in rows])

    type_of = np.array([types.index(row["optype"]) for row in rows])
    return Operations("job.csv", types, type_of, *(column(name) for name in COLUMNS if name != "optype"))
