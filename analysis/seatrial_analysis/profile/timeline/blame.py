"""Why ranks wait for each other. Only a rank that is slower at the same work is a straggler."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.scatter import ENOUGH_STEPS, faster_group
from seatrial_analysis.profile.timeline.cover import Seconds
from seatrial_analysis.profile.timeline.pace import Scatter
from seatrial_analysis.profile.timeline.work import Work, has_same_task, is_near
from seatrial_analysis.wording import count

_SLOWER_GPU, _SLOWER_HOST = 1.1, 1.25  # a host's cores are shared, and so noisier
_SLOWER_IN_FEW_STEPS = 1.5
_FEW_PEERS = 3
_MOST = 0.75
_MATTERS = 0.03  # of the step
_WORTH_A_NOTE = 0.05
_ALL_ARE_PEERS = 16  # among so many, a rank no longer moves the median
_SPARED = 0.05  # of the steps, in which a rank that shares cores need not be slower
_PIN = "pin each rank and its loaders to cores of their own, and record again"
_LATE_FOR = {
    "data_s": "is late for data: it waits for its loader",
    "checkpoint_s": "writes checkpoints",
    "host_copy_s": "copies between host and device",
    "host_idle_s": "is held up on its host, in Python, launching or an unmarked loader,",
}


@dataclass(frozen=True, slots=True)
class Rank:
    rank: int
    role: str
    work: Work
    own: dict[str, Seconds]  # by step, as in `Spent`. The ranks that are compared have the same steps
    source: str
    host: str | None

    @property
    def comparable_s(self) -> Seconds:
        """Its compute by step, less the mean share of it whose amount of work is unknown."""
        compute_s = self.own["compute_s"]
        return compute_s * max(0.0, 1 - self.work.unsized_s / max(float(compute_s.mean()), 1e-9))


def sharing_cores(ranks: Sequence[Rank], on_gpu: bool) -> set[int]:
    """CPU ranks with another on their host. Those that name no host may be on one."""
    on_host = Counter(rank.host for rank in ranks)
    return {rank.rank for rank in ranks if not on_gpu and on_host[rank.host] > 1}


def blame(ranks: Sequence[Rank], step_s: float, *, on_gpu: bool, remarks: Remarks) -> str:
    """Adds findings and notes, and returns the largest cause in a sentence."""
    causes: list[tuple[float, str]] = []
    parts = ("compute_s", "waiting_s", *_LATE_FOR)
    means_s = {part: np.array([rank.own[part].mean() for rank in ranks]) for part in parts}
    roles: dict[str, list[Rank]] = {}
    for rank in ranks:
        roles.setdefault(rank.role, []).append(rank)
    sharing = sharing_cores(ranks, on_gpu)
    found = [
        finding
        for alike in roles.values()
        if len(alike) > 1
        for finding in _stragglers(alike, len(ranks), step_s, on_gpu, sharing)
    ]
    remarks.findings += found
    accused = {finding.subject for finding in found}
    if found:
        excess_s, subject, reason = max(
            ((f.measured or 0) - (f.expected or 0), f.subject, f.reason) for f in found
        )
        who = f"Rank {subject[4:]} is a straggler: it"
        if len(found) > 1:
            hosts = {rank.host for rank in ranks if f"rank{rank.rank}" in accused}
            where = f", all on {host}" if len(hosts) == 1 and (host := hosts.pop()) else ""
            who = f"{len(found):,} ranks are stragglers{where}: rank {subject[4:]}"
        causes.append((excess_s, f"{who} {reason}."))
    # The others are measured against a rank that waits as long as most do, or longer.
    usual = int(np.argsort(means_s["waiting_s"], kind="stable")[len(ranks) // 2])
    for index, rank in enumerate(ranks):
        more_s = {part: float(means_s[part][index] - means_s[part][usual]) for part in parts}
        part = max(("compute_s", *_LATE_FOR), key=more_s.__getitem__)
        if f"rank{rank.rank}" in accused or min(more_s[part], -more_s["waiting_s"]) < _WORTH_A_NOTE * step_s:
            continue
        longer = f"for {seconds_text(more_s[part])} a step longer than rank {ranks[usual].rank}"
        if part == "compute_s":
            text = f"computes {longer}, {_why_longer(rank, ranks[usual], rank.rank in sharing)}"
        else:
            text = f"{_LATE_FOR[part]} {longer}, and others wait for it"
        remarks.notes.append(Note(f"rank{rank.rank}", text))
        causes.append((more_s[part], f"Rank {rank.rank} {text}."))
    if causes:
        return max(causes)[1]
    if means_s["waiting_s"].mean() < _WORTH_A_NOTE * step_s:
        return "The traced ranks are evenly loaded."
    return "Ranks wait for each other, but none of those traced is steadily the last."


def _why_longer(rank: Rank, usual: Rank, shares_cores: bool) -> str:
    ours, theirs = rank.work, usual.work
    if rank.role == usual.role:
        if ours.unsized_s - theirs.unsized_s > (rank.comparable_s - usual.comparable_s).mean():
            return (
                "mostly in attention, whose lengths are not recorded: uneven batches, as of packed sequences"
            )
        if shares_cores:
            return f"at the same work, which the scheduler can cause among CPU ranks on one host: {_PIN}"
        return "at the same work, but not clearly enough to call it a straggler: trace more steps"
    if ours.device_model != theirs.device_model:
        return f"on another model of device: {ours.device_model} against {theirs.device_model}"
    amount = ""
    if ours.flops and theirs.flops and not is_near(ours.flops, theirs.flops):
        amount = f"{ours.flops / theirs.flops:.2f} times the FLOPs"
        if ours.flops < theirs.flops:
            return f"though it has {amount}; their work differs, so they cannot be compared"
        slower = rank.own["compute_s"].mean() / max(usual.own["compute_s"].mean(), 1e-9)
        if slower > _SLOWER_IN_FEW_STEPS * ours.flops / theirs.flops:
            amount += f" (but {slower:.2f} times the time: trace it at equal work to rule out its device)"
    elif ours.samples and theirs.samples and ours.samples > theirs.samples:
        amount = f"{ours.samples / theirs.samples:.2f} times the samples"
    if ours.sends and theirs.sends:
        return f"with {amount or 'other work'}: an unbalanced pipeline stage"
    if not has_same_task(ours, theirs):
        return "in another role, with other operators or collectives: the work is unevenly split"
    if amount:
        return f"with {amount}: uneven batches"
    return "with other shapes or counts of operators: the work is uneven, so their speeds cannot be compared"


def _stragglers(
    alike: Sequence[Rank], judged: int, step_s: float, on_gpu: bool, sharing: set[int]
) -> list[Finding]:
    compute_s = np.array([rank.comparable_s for rank in alike])
    waiting_s = np.array([rank.own["waiting_s"].mean() for rank in alike])
    faster = faster_group(np.median(compute_s, axis=1))
    standard = np.arange(len(alike)) if faster is None else faster
    medians_s, scatter = np.median(compute_s[standard], axis=0), Scatter(compute_s, judged)
    findings = []
    for index, rank in enumerate(alike):
        peers = standard[standard != index]
        ours_s = compute_s[index]
        peers_s = np.median(compute_s[peers], axis=0) if len(standard) < _ALL_ARE_PEERS else medians_s
        measured_s, expected_s = float(ours_s.mean()), float(peers_s.mean())
        held_up_s = float(np.median(waiting_s[peers]) - waiting_s[index])
        if min(held_up_s, measured_s - expected_s) < _MATTERS * step_s or not (peers_s > 0).all():
            continue
        ratios = ours_s / peers_s
        limit = _SLOWER_GPU if on_gpu else _SLOWER_HOST
        if not _is_steadily_slower(ratios, limit, rank.work.shaped):
            continue
        if rank.rank in sharing and not _is_beyond_scheduling(ours_s, peers_s):
            continue
        # So few ranks hardly show their scatter, which leaves it to the size of the excess.
        is_glaring = ratios.min() >= limit and np.median(ratios) >= _SLOWER_IN_FEW_STEPS
        if not ((is_glaring and len(peers) <= _FEW_PEERS) or scatter.is_beyond_chance(index, peers)):
            continue
        same = "the same operators, shapes and collectives"
        if not rank.work.shaped:
            same = (
                "the same operators and collectives; no shapes were recorded, so equal batches are assumed: "
                "trace with record_shapes=True to check that"
            )
        apart = ", without attention, whose lengths are not recorded" if rank.work.unsized_s else ""
        evidence = (
            f"it computes for {seconds_text(measured_s)} a step, "
            f"and they for {seconds_text(expected_s)}{apart}",
            f"they wait in collectives for {seconds_text(held_up_s)} a step longer than it does",
            f"they run {same}",
            f"from {rank.source}" + (f", recorded on {rank.host}" if rank.host else ""),
        )
        reason = (
            f"takes {measured_s / expected_s:.2f} times as long as {count(len(peers), 'peer')} over "
            f"{'the same' if rank.work.shaped else 'what is assumed to be the same'} work, "
            f"and is slower in {(ratios > limit**0.5).sum()} of {count(len(ratios), 'step')}"
        )
        if rank.rank in sharing:
            reason += f"; CPU ranks on one host compete for cores, so this is contention or hardware: {_PIN}"
        findings.append(
            Finding(
                f"rank{rank.rank}",
                State.WARNING,
                Kind.STRAGGLER,
                reason,
                Action.RETEST,
                measured=measured_s,
                expected=expected_s,
                unit="s",
                evidence=evidence,
            )
        )
    return findings


def _is_steadily_slower(ratios: Seconds, limit: float, shaped: bool) -> bool:
    if len(ratios) < ENOUGH_STEPS:
        return bool(ratios.min() >= _SLOWER_IN_FEW_STEPS) and (shaped or len(ratios) > 1)
    return bool(np.median(ratios) >= limit and (ratios > limit**0.5).mean() >= _MOST)


def _is_beyond_scheduling(ours_s: Seconds, peers_s: Seconds) -> bool:
    """The scheduler favours a rank for a while. One that is truly slow has no good step."""
    ratios = ours_s / peers_s
    least = min(np.quantile(each, _SPARED, method="lower") for each in (ratios, ours_s / np.median(peers_s)))
    return bool(least >= _SLOWER_HOST and np.median(ratios) >= _SLOWER_IN_FEW_STEPS)
