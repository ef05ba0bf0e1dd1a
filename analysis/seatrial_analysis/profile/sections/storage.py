"""What a job reads, how long it waits for that, and what its checkpoints cost."""

from seatrial_analysis.profile.amounts import amount, seconds_text
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import of_run, run_storage, traced, usages
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.loading import fetched_share
from seatrial_analysis.profile.report import RUN, SHARE, TRACE, Basis, Column, Section
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.unknowns import mean, ratio, share


def storage_section(inputs: Inputs) -> Section:
    draft = Draft("storage", "Storage")
    if steps := traced(inputs):
        _stalls(draft, steps)
        _reads(draft, steps)
        _checkpoints(draft, steps)
    else:
        draft.to_collect.append(f"For your job's data stalls, reads and checkpoints, {RECORD}.")
    _run(draft, inputs)
    for source, usage in usages(inputs):
        read_b_s, written_b_s = usage.storage_read_b_s, usage.storage_written_b_s
        draft.measured(f"{source}_read_b_s", f"Read by all nodes ({source})", read_b_s, "B/s", source)
        draft.measured(
            f"{source}_written_b_s", f"Written by all nodes ({source})", written_b_s, "B/s", source
        )
        if read_b_s is not None:
            draft.summary.append(f"In {usage.source}, the nodes read {amount(read_b_s, 'B/s')} on average.")
    return draft.section()


def _stalls(draft: Draft, steps: JobSteps) -> None:
    if not steps.sees_data:
        draft.to_collect.append("For data stalls, profile the host's activity in a loop over a DataLoader.")
        return
    stalled = share(steps.budget.data_s, steps.step_s)
    draft.measured("data_stall_s", "Waiting for data in a step", steps.budget.data_s, "s", TRACE)
    draft.measured("data_stall_share", "Waiting for data", stalled, SHARE, TRACE)
    busy = share(mean(each.loader_busy_share for each in steps.recorded), 1.0)
    draft.measured("loader_busy_share", "Time in which loader processes compute", busy, SHARE, TRACE)
    draft.summary.append(f"The job waits for data for {stalled:.1%} of a step.")


def _reads(draft: Draft, steps: JobSteps) -> None:
    rank_b_s = mean(ratio(each.requested_bytes, each.seconds) for each in steps.recorded)
    if rank_b_s is None:
        draft.to_collect.append("For the ingest rate and the cache's share of it, use seatrial_recorder.")
        return
    counted = "Read calls of the process and its loaders count; mapped files do not."
    draft.measured("rank_ingest_b_s", "Read by the mean rank", rank_b_s, "B/s", TRACE, counted)
    _whole_job(draft, steps, "ingest_b_s", "Read by the job", rank_b_s, "B/s", counted)
    missed = fetched_share(steps)
    sentence = f"A rank reads {amount(rank_b_s, 'B/s')}"
    if missed is not None:
        why = "By the kernel's count. Some network and FUSE file systems count nothing, and look cached."
        draft.measured("cache_hit_share", "Served by the page cache", 1 - missed, SHARE, TRACE, why)
        sentence += f", {1 - missed:.0%} of it from the page cache"
    draft.summary.append(sentence + ".")


def _whole_job(
    draft: Draft, steps: JobSteps, key: str, label: str, of_rank: float, unit: str, why: str
) -> None:
    if len(steps.recorded) >= steps.world_size:
        draft.measured(key, label, of_rank * steps.world_size, unit, TRACE, why)
    else:
        alike = "Ranks that were not recorded are like those that were."
        draft.modelled(key, label, of_rank * steps.world_size, unit, TRACE, why, alike)


def _checkpoints(draft: Draft, steps: JobSteps) -> None:
    seconds = max((each.checkpoint_s for each in steps.recorded if each.checkpoint_s), default=None)
    if seconds is None:
        if steps.budget.checkpoint_s > 0:
            draft.measured(
                "checkpoint_step_s",
                "Checkpointing in the mean traced step",
                steps.budget.checkpoint_s,
                "s",
                TRACE,
            )
        draft.to_collect.append(
            "For the volume and duration of checkpoints, mark them with seatrial_recorder."
        )
        return
    volume = sum(each.checkpoint_bytes or 0 for each in steps.recorded) or None
    draft.measured("checkpoint_s", "A checkpoint, on the slowest rank", seconds, "s", TRACE)
    draft.measured("checkpoint_bytes", "Written by the recorded ranks for one", volume, "B", TRACE)
    draft.measured("checkpoint_b_s", "Rate of that writing", ratio(volume, seconds), "B/s", TRACE)
    sized = f" of {amount(volume, 'B')}" if volume else ""
    sentence = f"A checkpoint{sized} takes {seconds_text(seconds)}"
    if every := mean(each.checkpoint_every_steps for each in steps.recorded):
        cost = share(seconds, seconds + every * max(steps.step_s - steps.budget.checkpoint_s, 0.0))
        why = f"Training stops for one every {every:,.0f} steps."
        draft.modelled("checkpoint_share", "Time spent on checkpoints", cost, SHARE, TRACE, why)
        sentence += f", which is {cost:.1%} of the job's time"
    draft.summary.append(sentence + ".")


def _run(draft: Draft, inputs: Inputs) -> None:
    results = run_storage(inputs)
    target, nodes = Column("target", "target"), Column("nodes", "nodes")
    draft.table(
        "run_reads",
        "The run's reads",
        (target, nodes, Column("read_b_s", "rate", "B/s"), Column("served_by", "served by")),
        [
            (r.target, p.nodes, p.total_gb_s * 1e9, "cache" if p.cached else "storage")
            for r in results
            for p in r.totals
        ],
        Basis.MEASURED,
    )
    draft.table(
        "run_feeding",
        "The run's training from storage",
        (
            target,
            Column("mode", "reads"),
            Column("gpus", "devices"),
            Column("read_b_s", "ingest", "B/s"),
            Column("waiting_share", "waiting", SHARE),
            Column("served_by", "served by"),
        ),
        [
            (
                p.target,
                p.mode,
                p.gpus,
                p.read_gb_s * 1e9,
                share(p.waiting_share, 1.0),
                "cache" if p.cached else "storage",
            )
            for r in results
            for p in r.feeding
            if p.target == r.target
        ],
        Basis.MEASURED,
    )
    written = [(r.target, p) for r in results for p in r.checkpoints]
    draft.table(
        "run_checkpoints",
        "The run's checkpoints",
        (
            target,
            nodes,
            Column("bytes", "volume", "B"),
            Column("write_s", "until synced", "s"),
            Column("write_b_s", "rate", "B/s"),
        ),
        [(name, p.nodes, p.volume_bytes, p.write_s, p.write_gb_s * 1e9) for name, p in written],
        Basis.MEASURED,
    )
    if written:
        name, point = max(written, key=lambda each: each[1].volume_bytes)
        draft.measured("run_checkpoint_bytes", "The run's largest checkpoint", point.volume_bytes, "B", RUN)
        draft.measured("run_checkpoint_s", "Writing it, until synced", point.write_s, "s", RUN)
        draft.summary.append(
            of_run(
                inputs,
                f"The run wrote a checkpoint of {amount(point.volume_bytes, 'B')} to {name} "
                f"in {seconds_text(point.write_s)}.",
            )
        )
    for result in results:
        if result.knee:
            draft.summary.append(of_run(inputs, result.knee.summary))
        if worst := min(result.ratios, key=lambda each: each.ratio.value, default=None):
            verdict = "a local cache would help" if worst.cache_needed else "it needs no local cache"
            doubt = "" if worst.certain else ", though that is within the noise"
            draft.summary.append(
                of_run(
                    inputs,
                    f"Training from {result.target} kept {worst.ratio.value:.0%} of its reference's rate "
                    f"at worst: {verdict}{doubt}.",
                )
            )
