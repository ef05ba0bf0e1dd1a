"""How a job's ranks share one copy of its model. Only the number of copies changes with scale."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.questions import Questions
from seatrial_analysis.profile.steps import (
    ALL_REDUCE,
    BARRIER,
    REDUCE_SCATTER,
    SEND_RECV,
    Collectives,
    JobSteps,
)
from seatrial_analysis.profile.trace import RankTrace
from seatrial_analysis.wording import count

STATE_LAYOUT = (
    "The job sends between ranks, and its trace does not show its pipeline's depth, so nothing is projected: "
    "give --pipeline-parallel (1 for none) and --tensor-parallel."
)
# As torch's DeviceMesh and Megatron describe their groups.
_PIPELINE = re.compile(r"mesh_pp|pipeline_model_parallel_group", re.IGNORECASE)
_TENSOR = re.compile(r"mesh_tp|tensor_model_parallel_group", re.IGNORECASE)
_CONTEXT = re.compile(r"mesh_cp|context_parallel_group", re.IGNORECASE)
_BULK_BYTES = 1 << 16  # smaller messages are losses and norms
_LEAST_CALLS = 8
_NEARLY_ALL = 0.8
_UNDER_FORWARD_SHARE = 0.2  # of compute; a forward pass is a quarter or more, and reduces no gradients


@dataclass(frozen=True, slots=True)
class Parallelism:
    world: int
    tensor: int
    stages: int
    stage_stride: int  # from a rank to its peer in the next stage
    known: bool  # else the job sends, but to stages that could not be counted
    stated: bool

    @property
    def model_gpus(self) -> int:
        """That work on the same samples."""
        return self.tensor * self.stages

    @property
    def sentence(self) -> str:
        copies = max(self.world // self.model_gpus, 1)
        return (
            f"The job's {count(self.world, 'rank')} {'is' if self.world == 1 else 'are'} taken as {copies:,} "
            f"data-parallel x {self.tensor:,} tensor-parallel x {count(self.stages, 'pipeline stage')}"
            + ("." if self.stated else ": if that is wrong, give --tensor-parallel and --pipeline-parallel.")
        )


def parallelism_of(steps: JobSteps, asked: Questions) -> Parallelism:
    """What the user states comes first."""
    world = max(steps.world_size, 1)
    tensor = asked.tensor_parallel or steps.tensor_parallel
    stages = asked.pipeline_parallel or max(steps.pipeline_stages, 1)
    if (asked.tensor_parallel or asked.pipeline_parallel) and world % (tensor * stages):
        raise InputError(
            f"{tensor:,} tensor-parallel x {count(stages, 'pipeline stage')} does not divide the job's "
            f"{count(world, 'rank')}: give both --tensor-parallel and --pipeline-parallel as the job ran"
        )
    sends = _sends(steps.collectives)
    strides = (_stride(each) for each in sends if each.group_size == stages)
    return Parallelism(
        world,
        tensor,
        stages,
        stage_stride=next(filter(None, strides), max(world // stages, 1)),
        known=not sends or stages > 1 or steps.layout_described or asked.pipeline_parallel is not None,
        stated=bool(asked.tensor_parallel and asked.pipeline_parallel),
    )


def traced_degrees(
    trace: RankTrace, steps_held: float, collectives: Sequence[Collectives], world: int
) -> tuple[int, int, bool]:
    """The tensor degree and the stages, 1 where there is no sign of them, and whether the job named them."""
    tensor, context, stages = (
        _described(trace.described_groups, it) for it in (_TENSOR, _CONTEXT, _PIPELINE)
    )
    described = stages is not None
    # Sends within a context group pass keys and values around, and are no pipeline's.
    others = [each for each in collectives if each.kind != SEND_RECV or each.group_size != (context or 0)]
    described |= context is not None and not _sends(others)
    stages = stages or _stages(others, world)
    tensor = (tensor or _tensor_degree(trace, steps_held, collectives)) * (context or 1)
    if world % stages:
        return 1, 1, False
    return 1 if world % (tensor * stages) else tensor, stages, described


def _described(groups: Mapping[str, int], name: re.Pattern[str]) -> int | None:
    return next((size for description, size in groups.items() if name.fullmatch(description)), None)


def _sends(collectives: Sequence[Collectives]) -> list[Collectives]:
    return [each for each in collectives if each.kind == SEND_RECV and _is_bulk(each)]


def _is_bulk(each: Collectives) -> bool:
    """Any send may be a small model's activations."""
    if each.kind == BARRIER or each.group_size == 1:
        return False
    return each.kind == SEND_RECV or each.size_bytes is None or each.size_bytes >= _BULK_BYTES


def _stride(each: Collectives) -> int | None:
    ranks = sorted(set(each.groups[0])) if each.groups else []
    return ranks[1] - ranks[0] if len(ranks) > 1 else None


def _stages(collectives: Sequence[Collectives], world: int) -> int:
    if not (sends := _sends(collectives)):
        return 1
    bulk = [each for each in collectives if each.kind != SEND_RECV and _is_bulk(each)]
    reducing = [each for each in bulk if each.kind in (ALL_REDUCE, REDUCE_SCATTER)]
    if any(each.group_size == world for each in reducing):
        return 1  # all ranks hold the same layers
    own = {(each.group_size, _stride(each)) for each in sends if each.group_size and each.group_size < world}
    if len(own) > 1:
        return 1
    if own:
        return own.pop()[0]
    # The sends name no group of their own, so a stage is the ranks that the other collectives join.
    if not all(_stride(each) for each in bulk):
        return 1
    stage_gpus = 1
    for stride, size in sorted((_stride(each) or 1, len(each.groups[0])) for each in bulk):
        if stride <= stage_gpus:
            stage_gpus = max(stage_gpus, stride * size)
    joined = all((_stride(each) or 1) < stage_gpus or each.group_size == 2 for each in bulk)  # or tied ends
    return world // stage_gpus if joined and world % stage_gpus == 0 else 1


def _tensor_degree(trace: RankTrace, steps_held: float, collectives: Sequence[Collectives]) -> int:
    """Neighbours that stop for many equal all-reduces, through the forward pass too, reduce activations."""
    computed_s = np.append(0, np.cumsum(trace.compute.end_s - trace.compute.start_s))
    for each in collectives:
        if (
            each.kind != ALL_REDUCE
            or (each.size_bytes or 0) < _BULK_BYTES
            or each.calls < _LEAST_CALLS
            or each.exposed_s < _NEARLY_ALL * each.transfer_s
            or _stride(each) != 1
        ):
            continue
        like = (each.kind, each.size_bytes, each.group_size)
        codes = [
            i for i, call in enumerate(trace.calls) if (call.kind, call.size_bytes, call.group_size) == like
        ]
        start_s = trace.collectives.start_s[np.isin(trace.call_of, codes)]
        if len(start_s) < _LEAST_CALLS:
            continue
        before_s = computed_s[np.searchsorted(trace.compute.start_s, start_s)]
        between_s = np.diff(before_s, append=computed_s[-1] + before_s[0])
        longest_s = _UNDER_FORWARD_SHARE * computed_s[-1] / (steps_held or math.inf)
        if (between_s > 0).mean() >= _NEARLY_ALL and between_s.max() < longest_s:
            return len(each.groups[0])
    return 1
