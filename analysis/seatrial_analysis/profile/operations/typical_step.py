"""A job's typical step from a table of operations, by replaying it with one cost after another taken away."""

from collections.abc import Iterator

import numpy as np

from seatrial_analysis.findings import FLEET, Note
from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.operations.causes import MIN_TOLD, cost, evened, find_causes
from seatrial_analysis.profile.operations.graph import DeadlockError, Graph, job_graph, lone_graph
from seatrial_analysis.profile.operations.layout import Layout, lay_out
from seatrial_analysis.profile.operations.peers import Peers, find_peers, usual_transfers
from seatrial_analysis.profile.operations.table import (
    Operations,
    Seconds,
    Work,
    labels,
    largest,
    smallest,
)
from seatrial_analysis.profile.operations.tallies import collectives_of, rank_steps
from seatrial_analysis.profile.scatter import noise_of
from seatrial_analysis.profile.steps import Budget, JobSteps
from seatrial_analysis.wording import count

_MAX_OVERSHOOT = 0.05  # a replay leaves out gaps, so it can be longer than the step only by a wrong order
_MAX_UNMATCHED = 0.1  # of the sends, receives and collectives
_UNEXPLAINED = 0.1  # of the step


def steps_from_operations(operations: Operations) -> JobSteps:
    layout = lay_out(operations)
    peers = find_peers(layout)
    each_step_s = _step_times(layout, peers)
    step_s = float(each_step_s.mean())
    graph, obstacle = _graph(layout, peers, step_s)
    if obstacle and layout.point_to_point.any():
        # Sends that do not wait look like ones that do, while their receivers are always nearly ready.
        buffered = find_peers(layout, buffered=True)
        if not (second := _graph(layout, buffered, step_s))[1]:
            peers, (graph, obstacle) = buffered, second
    compute_s = np.where(layout.computes, layout.own_s, 0)
    working_s, real_s = compute_s + peers.transfer_s, _real_durations(layout, peers)
    replayed_s = graph.replay(real_s)
    steady_s = compute_s + usual_transfers(layout, peers)
    budget = _budget(layout, graph, working_s, steady_s, step_s, is_simple=bool(obstacle))
    causes = find_causes(layout, graph, steady_s, step_s)

    remarks = list(layout.remarks)
    if obstacle:
        remarks.append(f"the steps cannot be replayed, since {obstacle}; the figures are a simpler estimate")
    elif replayed_s < (1 - _UNEXPLAINED) * step_s:
        remarks.append(
            f"{cost(step_s - replayed_s, step_s)} lies between the table's operations; "
            "a profiler trace shows whether that is data loading or the host"
        )
    if peers.unmatched.any() and not obstacle:
        remarks.append(f"{count(int(peers.unmatched.sum()), 'operation')} had no other side in the table")
    paused_s = replayed_s - graph.replay(np.where(layout.work == Work.PAUSE, 0, real_s))
    if paused_s >= MIN_TOLD * step_s:
        remarks.append(
            f"garbage-collection pauses cost {cost(paused_s, step_s)}, and no rank is blamed for them; "
            "collect on all ranks in the same step"
        )
    world_size = _world_size(layout)
    return JobSteps(
        source=operations.source,
        world_size=world_size,
        on_gpu=True,
        steps=layout.steps,
        step_s=step_s,
        step_noise=noise_of(each_step_s, step_s),
        budget=budget,
        ranks=list(rank_steps(operations, layout, peers)),
        collectives=list(collectives_of(layout, peers, graph, working_s)),
        slowdown=step_s / (step_s - budget.imbalance_s) if layout.ranks > 1 else None,
        imbalance=causes.sentence,
        findings=causes.findings,
        notes=[*causes.notes, *(Note(FLEET, remark) for remark in remarks)],
        assumptions=list(_assumptions(layout, world_size, None if obstacle else replayed_s, step_s)),
        sees_waits=layout.ranks > 1 and layout.has_roles,
        sees_data=False,
        pipeline_stages=layout.stages,
    )


def _step_times(layout: Layout, peers: Peers) -> Seconds:
    spans_s = largest(layout.lane, layout.end_s) - smallest(layout.lane, layout.start_s)
    longest_s, whole_s = largest(layout.step, spans_s[layout.lane]), largest(layout.step, layout.end_s)
    # Ranks that never overlap in time are on different clocks.
    return whole_s if peers.in_order and whole_s.sum() <= 2 * longest_s.sum() else longest_s


def _real_durations(layout: Layout, peers: Peers) -> Seconds:
    return np.where(layout.communicates | peers.in_background, peers.transfer_s, layout.own_s)


def _graph(layout: Layout, peers: Peers, step_s: float) -> tuple[Graph, str]:
    """The job's graph; or else that of each rank by itself, and why."""
    if not layout.has_roles:
        obstacle = "the ranks' stages are not given"
    elif peers.unmatched.sum() > _MAX_UNMATCHED * layout.communicates.sum():
        obstacle = f"{count(int(peers.unmatched.sum()), 'operation')} have no other side in the table"
    elif not peers.in_order:
        obstacle = "operations end before their peers start (do the ranks' clocks agree?)"
    else:
        try:
            graph = job_graph(layout, peers)
        except DeadlockError:
            obstacle = "their order would deadlock"
        else:
            if (overshoot := graph.replay(_real_durations(layout, peers)) / step_s - 1) <= _MAX_OVERSHOOT:
                return graph, ""
            obstacle = f"their order would take {overshoot:.0%} longer than they did"
    return lone_graph(layout, peers), obstacle


def _budget(
    layout: Layout, graph: Graph, working_s: Seconds, steady_s: Seconds, step_s: float, *, is_simple: bool
) -> Budget:
    even_s = evened(layout, steady_s, np.zeros_like(layout.stage))
    working, steady, even = (graph.replay(durations_s) for durations_s in (working_s, steady_s, even_s))
    bare = graph.replay(even_s * layout.computes)
    lanes = int(layout.lane[-1]) + 1
    compute_s = min(step_s, float(layout.own_s[layout.computes].sum()) / lanes)
    imbalance_s, transfer_s, bubble_s = steady - even, working - steady + even - bare, bare - compute_s
    if is_simple:
        # Filling and draining takes one micro-batch's passes for each further stage.
        passes = layout.work == Work.PASS
        per_lane = np.bincount(labels(layout.lane[passes], layout.type_of[passes])).mean()
        bubble_s = (layout.stages - 1) * float(layout.own_s[passes].sum() / lanes / per_lane)
    elif layout.stages == 1:
        bubble_s = 0.0
    parts_s = np.maximum([transfer_s, imbalance_s, bubble_s], 0)
    if parts_s.sum() > step_s - compute_s:
        parts_s *= (step_s - compute_s) / parts_s.sum()
    transfer_s, imbalance_s, bubble_s = parts_s.tolist()
    rest_s = max(0.0, step_s - compute_s - float(parts_s.sum()))
    return Budget(compute_s, transfer_s, imbalance_s, bubble_s, 0.0, 0.0, 0.0, rest_s)


def _world_size(layout: Layout) -> int:
    """Ranks 0, 4, 8... stand for groups of four."""
    numbers = layout.rank_numbers
    strides = np.unique(np.diff(numbers))
    return int(numbers[-1] + (strides[0] if len(strides) == 1 and numbers[0] == 0 else 1))


def _assumptions(layout: Layout, world_size: int, replayed_s: float | None, step_s: float) -> Iterator[str]:
    if replayed_s is None:
        yield "A simpler estimate: the step waits for the busiest rank, and the bubble is that of 1F1B."
    else:
        yield (
            f"A replay with the real durations and no gaps takes {seconds_text(replayed_s)}, "
            f"{replayed_s / step_s:.1%} of the real step. The parts are what it saves without each."
        )
    yield "A transfer lasts from the last peer's start to its end. The ranks are taken to be GPUs."
    yield "A step lasts from its first operation to its last. Waits for data inside it count as the host's."
    if world_size > layout.ranks:
        yield f"The table has {count(layout.ranks, 'rank')}, whose numbers suggest a job of {world_size:,}."
