from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Kind, State
from seatrial_analysis.profile.operations import layout as operation_layout
from seatrial_analysis.profile.operations.table import Work, meaning_of
from seatrial_analysis.profile.operations.typical_step import steps_from_operations
from tests.pipelines import BACKWARD_S, FORWARD_S, OPTIMIZER_S, Job, table_of

few = settings(max_examples=20)


def jobs(stages=(1, 4), replicas=(2, 4)):
    def build(stages, chunks, **others):
        return Job(stages=stages, chunks=chunks if stages > 1 else 1, **others)

    return st.builds(
        build,
        stages=st.integers(*stages),
        replicas=st.integers(*replicas),
        micro_batches=st.integers(2, 6),
        chunks=st.integers(1, 2),
        seed=st.integers(0, 10_000),
    )


def judge(job):
    return judge_rows(job.rows())


def judge_rows(rows, without=()):
    steps = steps_from_operations(table_of(rows, without))
    assert sum(astuple(steps.budget)) == pytest.approx(steps.step_s)
    assert min(astuple(steps.budget)) >= 0
    return steps


def said(steps):
    return " ".join(note.text for note in steps.notes)


def blamed(steps):
    return {finding.subject for finding in steps.findings}


def true_step_s(job):
    rows = job.rows()
    return np.mean(
        [max(r["start_ts"] + r["duration"] for r in rows if r["step"] == s) for s in range(job.steps)]
    )


@few
@given(jobs(replicas=(1, 4)))
def test_a_healthy_job_replays_exactly_and_accuses_nobody(job):
    steps = judge(job)
    assert not steps.findings
    assert steps.imbalance == ""
    assert steps.step_s == pytest.approx(true_step_s(job))
    assert "100.0% of the real step" in steps.assumptions[0]
    assert steps.budget.host_idle_s < 0.002 * steps.step_s


@few
@given(jobs(), st.integers(0, 15), st.floats(1.3, 3), st.sampled_from([0, 0.3]))
def test_a_slow_rank_alone_is_named_even_among_uneven_batches(job, rank, factor, spread):
    rank %= job.stages * job.replicas
    job = replace(job, slow_ranks={rank: factor})
    if job.stages > 1:
        job = replace(job, batch_spread=spread, slow_ranks={rank: factor + spread}, steps=24 if spread else 8)
    (finding,) = judge(job).findings
    assert (finding.subject, finding.state, finding.kind) == (f"rank{rank}", State.WARNING, Kind.STRAGGLER)
    assert finding.measured / finding.expected == pytest.approx(job.slow_ranks[rank], rel=0.02 + spread)


@few
@given(jobs(stages=(2, 4), replicas=(1, 3)), st.integers(0, 3), st.floats(1.4, 2))
def test_a_long_stage_is_named_and_its_slowdown_is_that_of_a_rerun_with_even_stages(job, stage, factor):
    stage %= job.stages
    uneven = replace(job, long_stages={stage: factor}, micro_batches=6)
    even = replace(
        uneven, long_stages=dict.fromkeys(range(job.stages), 1 + (factor - 1) / job.stages), noise=0
    )
    steps = judge(uneven)
    assert not steps.findings
    assert f"stage {stage}" in steps.imbalance
    assert ("last" in steps.imbalance) == (stage == job.stages - 1)
    assert steps.slowdown == pytest.approx(true_step_s(uneven) / true_step_s(even), rel=0.01)


@few
@given(jobs(stages=(2, 4)), st.sampled_from([{"batch_spread": 0.3}, {"long_replicas": {1: 1.5}}]))
def test_uneven_batches_are_called_that(job, cause):
    steps = judge(replace(job, **cause))
    assert not steps.findings
    assert steps.imbalance.startswith("Batches are uneven")


@few
@given(jobs(stages=(1, 2)), st.sampled_from([{"batch_spread": 0.3}, {"wandering": 2.0}]))
def test_slowness_that_moves_accuses_nobody(job, cause):
    steps = judge(replace(job, **cause))
    assert not steps.findings
    assert "uneven" in steps.imbalance


@few
@given(jobs(), st.integers(0, 10_000), st.floats(0, 0.5))
def test_no_loss_or_disorder_of_rows_breaks_the_budget(job, seed, share):
    random = np.random.default_rng(seed)
    rows = [row for row in replace(job, steps=3).rows() if random.random() > share]
    for row in rows:
        row["start_ts"] += random.random() * (random.random() < share)
    assert not judge_rows(rows).findings


def test_the_budget_of_an_even_pipeline_is_the_textbook_one():
    steps = judge(Job(noise=0, message_s=0))
    assert steps.budget.compute_s == pytest.approx(8 * (FORWARD_S + BACKWARD_S) + OPTIMIZER_S)
    assert steps.budget.bubble_s == pytest.approx(3 * (FORWARD_S + BACKWARD_S))
    assert steps.budget.transfer_s == pytest.approx(0.05)
    assert (steps.pipeline_stages, steps.sees_data, steps.world_size) == (4, False, 8)
    assert [rank.collectives for rank in steps.ranks[::2]] == [8 * 17, 8 * 33, 8 * 33, 8 * 17]
    reduce, messages = steps.collectives
    assert (reduce.kind, reduce.size_bytes, reduce.groups[1]) == ("reduce-scatter", None, (2, 3))
    assert reduce.exposed_s == pytest.approx(0.05)
    assert (0, 2) in messages.groups


def test_a_stragglers_cost_is_what_a_rerun_without_it_saves():
    job = Job(slow_ranks={3: 2}, noise=0)
    (finding,) = judge(job).findings
    cost_s = float(finding.reason.partition("costs ")[2].split()[0])
    assert cost_s == pytest.approx(true_step_s(job) - true_step_s(Job(noise=0)), rel=0.01)


def test_stragglers_that_hide_each_other_are_both_named():
    assert blamed(judge(Job(replicas=4, slow_ranks={0: 2, 5: 1.5}))) == {"rank0", "rank5"}


def test_a_straggler_does_not_make_a_rank_with_long_batches_look_like_one():
    job = Job(
        stages=2, replicas=4, steps=10, micro_batches=4, seed=324, slow_ranks={1: 1.5}, batch_spread=0.3
    )
    assert blamed(judge(job)) == {"rank1"}


def test_a_slow_rank_that_the_step_does_not_wait_for_is_only_noted():
    steps = judge(Job(micro_batches=16, long_stages={3: 3}, slow_ranks={0: 1.2}))
    assert not steps.findings
    assert "hardly waits" in said(steps)


def test_two_steps_are_too_few_to_blame():
    steps = judge(Job(steps=2, slow_ranks={1: 2}))
    assert not steps.findings
    assert "only 2 steps" in said(steps)
    assert "uneven" not in steps.imbalance


def test_a_slow_spell_is_not_called_uneven_batches():
    rows = [row for row in Job().rows() if row["step"] > 2] + Job(steps=3, slow_ranks={2: 2}).rows()
    steps = judge_rows(rows)
    assert not steps.findings
    assert steps.imbalance == "Rank 2 is slow in 3 of 8 steps."


def test_a_rank_alone_in_its_stage_is_not_blamed():
    steps = judge(Job(replicas=1, slow_ranks={1: 2}))
    assert not steps.findings
    assert "cannot be told from more work" in said(steps)


@pytest.mark.parametrize("inside_a_pass", [False, True])
def test_garbage_collection_is_the_hosts_time(inside_a_pass):
    rows = Job(stages=1, micro_batches=1, pause_s=0.5).rows()
    for row in rows:
        if inside_a_pass and (row["rank"], row["optype"]) == (0, "backward-compute"):
            row["duration"] += 0.5
    steps = judge_rows(rows)
    assert not steps.findings
    assert "garbage-collection" in said(steps)
    assert steps.budget.host_idle_s == pytest.approx(0.5, abs=0.01)


def test_a_table_needs_no_stage_or_replica_for_plain_data_parallelism():
    steps = judge_rows(Job(stages=1, replicas=4, slow_ranks={2: 1.5}).rows(), ("stage", "dp_rank", "mc"))
    assert blamed(steps) == {"rank2"}
    assert steps.budget.bubble_s == 0


@pytest.mark.parametrize("column", ["dp_rank", "mc"])
def test_replicas_and_chunks_can_be_left_out(column):
    rows = Job(chunks=2, slow_ranks={3: 2}).rows()
    steps = judge_rows(rows, (column,))
    assert blamed(steps) == {"rank3"}
    assert steps.slowdown == pytest.approx(judge_rows(rows).slowdown)


def test_a_pipeline_without_its_stages_accuses_nobody():
    steps = judge_rows(Job(long_stages={3: 2}).rows(), ("stage", "dp_rank"))
    assert not steps.findings
    assert "no stage column" in said(steps)


def test_a_pipeline_without_its_sends_still_has_a_bubble():
    rows = [row for row in Job(noise=0, message_s=0).rows() if row["optype"][-4:] not in ("send", "recv")]
    assert judge_rows(rows).budget.bubble_s == pytest.approx(3 * (FORWARD_S + BACKWARD_S))


def test_messages_logged_at_the_ends_of_an_interleaved_model_go_nowhere():
    rows = Job(chunks=2).rows()
    idle = [
        row | {"optype": "forward-recv", "duration": 0.0, "mc": -1}
        for row in rows
        if (row["optype"], row["stage"], row["mc"]) == ("forward-compute", 0, 0)
    ]
    assert "100.0%" in judge_rows(rows + idle).assumptions[0]


def test_only_the_tail_of_an_overlapped_all_reduce_is_exposed():
    spans = [("forward", 0, 1), ("backward", 1, 2), ("optimizer", 3.3, 0.1)]
    spans += [("all_reduce", start_s, 0.4) for start_s in (1.5, 2.2, 2.9)]
    rows = [
        {"rank": rank, "step": 0, "optype": name, "start_ts": float(start_s), "duration": float(seconds)}
        for rank in range(2)
        for name, start_s, seconds in spans
    ]
    steps = judge_rows(rows)
    assert (steps.collectives[0].transfer_s, steps.collectives[0].exposed_s) == pytest.approx((1.2, 0.3))
    assert steps.budget.transfer_s == pytest.approx(0.3)


def test_a_step_that_lacks_operations_is_left_out():
    steps = judge_rows(Job().rows()[:-9])
    assert steps.steps == 7
    assert "1 step of 8 left out" in said(steps)


def test_steps_may_differ_in_their_micro_batches():
    assert (
        judge_rows([r for r in Job().rows() if r["step"]] + Job(steps=1, micro_batches=5).rows()).steps == 8
    )


def test_a_missing_rank_is_remarked_on():
    steps = judge_rows([row for row in Job(replicas=4, slow_ranks={0: 2}).rows() if row["rank"] != 5])
    assert blamed(steps) == {"rank0"}
    assert "no other side" in said(steps)


def test_clocks_that_disagree_give_a_simpler_estimate():
    job = Job(slow_ranks={3: 2})
    steps = judge_rows([row | {"start_ts": row["start_ts"] + 100 * row["rank"]} for row in job.rows()])
    assert "simpler estimate" in said(steps)
    assert blamed(steps) == {"rank3"}
    assert steps.step_s == pytest.approx(true_step_s(job))


def test_a_deadlocked_order_gives_a_simpler_estimate():
    rows = [
        {"rank": rank, "step": 0, "optype": name, "start_ts": start_s, "duration": seconds}
        for rank, names in enumerate([("all-reduce", "broadcast"), ("broadcast", "all-reduce")])
        for name, start_s, seconds in zip(
            ("compute", *names), (0.0, 1.0, 1.01), (1.0, 0.01, 0.01), strict=True
        )
    ]
    assert "would deadlock" in said(judge_rows(rows))


def test_unknown_types_are_kept_and_remarked_on():
    rows = [row | {"optype": row["optype"].replace("gc", "log")} for row in Job(pause_s=1).rows()]
    rows += [
        row | {"optype": "iteration", "start_ts": 0.0, "duration": 3.0}
        for row in rows
        if row["optype"] == "log"
    ]
    steps = judge_rows(rows)
    assert "'iteration' and 'log'" in said(steps)
    assert steps.budget.host_idle_s == pytest.approx(1, abs=0.01)


def test_a_long_table_is_sampled_but_counted_whole(monkeypatch):
    table = Job().table()
    monkeypatch.setattr(operation_layout, "MAX_REPLAYED", len(table.rank) // 2)
    steps = steps_from_operations(table)
    assert (steps.steps, steps.ranks[0].collectives) == (4, 8 * 17)


def test_tables_that_make_no_sense_are_refused():
    rows = Job().rows()
    with pytest.raises(InputError, match=r"job\.csv: no compute among 'login'"):
        judge_rows([row | {"optype": "login"} for row in rows])
    with pytest.raises(InputError, match="one unit"):
        judge_rows([row | {"duration": row["duration"] * 1000} for row in rows])


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("FWD", Work.PASS),
        ("recv_backward", Work.RECEIVE),
        ("nccl:AllReduce", Work.COLLECTIVE),
        ("optimizer-clip-main-grad", Work.COLLECTIVE),
        ("Optimizer.step", Work.UPDATE),
        ("backward-wait", Work.OTHER),
    ],
)
def test_usual_names(name, work):
    assert meaning_of(name).work is work


@pytest.mark.parametrize(("stages", "slow"), [(1, 4), (1, 6), (2, 6)])
def test_slow_ranks_are_found_though_they_are_most_of_their_stage(stages, slow):
    steps = judge(Job(stages=stages, replicas=8, slow_ranks=dict.fromkeys(range(slow), 1.2)))
    assert {finding.subject for finding in steps.findings} == {f"rank{rank}" for rank in range(slow)}
