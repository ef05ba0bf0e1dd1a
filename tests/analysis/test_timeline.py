from dataclasses import asdict, astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.steps import Operator
from seatrial_analysis.profile.timeline.cover import Cover, shared_out
from seatrial_analysis.profile.timeline.typical_step import steps_from_traces
from seatrial_analysis.profile.trace import Call, Spans
from tests.analysis.rank_traces import job, spans

PAIRS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted).map(tuple), max_size=8)


def budget(steps):
    return {part: seconds for part, seconds in asdict(steps.budget).items() if abs(seconds) > 1e-9}


def said(steps):
    return " | ".join(f"{note.subject} {note.text}" for note in steps.notes)


def ticks(pairs):
    return {tick for start, end in pairs for tick in range(start, end)}


@given(PAIRS, PAIRS)
def test_interval_arithmetic_agrees_with_counting_ticks(pairs, hidden):
    cover, pairs = Cover.of(spans(hidden)), sorted(pairs)
    assert cover.within(spans(pairs)).tolist() == [len(ticks([pair]) & ticks(hidden)) for pair in pairs]
    shares = [
        sum(1 / sum(start <= tick < end for start, end in pairs) for tick in ticks([pair]) - ticks(hidden))
        for pair in pairs
    ]
    assert shared_out(spans(pairs), cover).tolist() == approx(shares)


@given(st.lists(st.tuples(*[PAIRS] * 5), min_size=1, max_size=3), st.booleans())
def test_any_budget_adds_up_to_the_step(ranks, on_gpu):
    kinds = ("compute", "collectives", "host_copies", "data_waits", "checkpoints")
    traces = [
        replace(
            trace,
            **{kind: spans(pairs) for kind, pairs in zip(kinds, drawn, strict=True)},
            on_gpu=on_gpu,
            steps=spans([(5, 20), (20, 35)]),
            call_of=np.zeros(len(drawn[1]), np.int32),
            calls=[Call("all-gather")],
        )
        for trace, drawn in zip(job([1.0] * len(ranks), steps=2), ranks, strict=True)
    ]
    steps = steps_from_traces(traces)
    assert min(astuple(steps.budget)) > -1e-9
    assert sum(astuple(steps.budget)) == approx(15) == steps.step_s
    assert all(
        -1e-9 < row.exposed_s < row.transfer_s + 1e-9 < row.seconds + 2e-9 for row in steps.collectives
    )


def test_a_slower_rank_at_equal_work_is_a_straggler_whatever_the_clocks_say():
    steps = steps_from_traces(job([1, 1, 1.4, 1]))
    (finding,) = steps.findings
    assert (finding.subject, finding.state, finding.kind) == ("rank2", "warning", "straggler")
    assert (finding.measured, finding.expected) == approx((1.4, 1))
    assert budget(steps) == approx({"compute_s": 1.1, "transfer_s": 0.1, "imbalance_s": 0.3})
    assert steps.slowdown == approx(1.5 / 1.2)
    assert [rank.waiting_s for rank in steps.ranks] == approx([0.4, 0.4, 0, 0.4])
    assert (steps.operators[0].calls, steps.operators[0].flops, steps.notes) == (1, 8e9, [])


def test_without_shapes_the_finding_says_what_it_assumes():
    (finding,) = steps_from_traces(job([1, 1.4], shapes=False)).findings
    assert "assumed" in finding.reason and "record_shapes" in " ".join(finding.evidence)


@pytest.mark.parametrize(
    ("traces", "words", "part"),
    [
        (job([1, 2], batches=[8, 16]), "2.00 times the FLOPs: uneven batches", "imbalance_s"),
        (job([1, 3], batches=[8, 9]), "to rule out its device", "imbalance_s"),
        (job([1, 2], names=["aten::mm", "aten::conv2d"]), "another role", "imbalance_s"),
        (job([1, 1], data_s=[0, 1]), "late for data", "data_s"),
        (job([1, 1], idle_s=[0, 1]), "on its host", "host_idle_s"),
        (job([1, 1.3], steps=2), "trace more steps", "imbalance_s"),
        (
            [
                replace(one, device_model=model)
                for one, model in zip(job([1, 2]), ("H100", "A100"), strict=True)
            ],
            "another model of device",
            "imbalance_s",
        ),
    ],
)
def test_other_causes_are_named_and_accuse_nobody(traces, words, part):
    steps = steps_from_traces(traces)
    assert not steps.findings and words in steps.imbalance and steps.imbalance.startswith("Rank 1")
    assert [note.subject for note in steps.notes] == ["rank1"]
    assert set(budget(steps)) == {"compute_s", "transfer_s", part}


def test_a_slower_rank_that_holds_nobody_up_is_not_accused():
    assert not steps_from_traces(job([1, 1.3], data_s=[1, 0])).findings


def test_noise_accuses_nobody_and_does_not_hide_a_straggler():
    random = np.random.default_rng(0)
    for _ in range(30):
        compute_s = random.lognormal(0, 0.04, (8, 8))
        compute_s[random.integers(8), random.integers(8)] *= 3
        assert not steps_from_traces(job(compute_s)).findings
        compute_s[:, 5] *= 1.4
        assert [finding.subject for finding in steps_from_traces(job(compute_s)).findings] == ["rank5"]


def test_the_last_stage_of_a_pipeline_is_called_unbalanced():
    traces = []
    for trace, work_s, ready_s in zip(job([1, 2], batches=[8, 16]), (1, 2), (0, 1.1), strict=True):
        began = trace.steps.start_s[0] + 3.2 * np.arange(8)
        first = ((1, 1.1), (1.1, 3.2)) if trace.rank == 0 else ((0, 1.1), (3.1, 3.2))
        traces.append(
            replace(
                trace,
                steps=Spans(began, began + 3.2),
                compute=Spans(began + ready_s, began + ready_s + work_s),
                collectives=spans([(at + start, at + end) for at in began for start, end in first]),
                call_of=np.zeros(16, np.int32),
                calls=[Call("send-recv", 1000)],
            )
        )
    steps = steps_from_traces(traces)
    assert not steps.findings and "unbalanced pipeline stage" in steps.imbalance
    assert budget(steps) == approx({"compute_s": 1.5, "transfer_s": 0.2, "imbalance_s": 0.5, "bubble_s": 1})


def test_buckets_in_flight_together_share_their_time_and_compute_hides_some():
    traces = [
        replace(
            trace,
            collectives=spans(
                [(at + 0.9, at + 1.1) for at in trace.steps.start_s for _ in range(2)],
            ),
            call_of=np.zeros(16, np.int32),
        )
        for trace in job([1, 1])
    ]
    (row,) = steps_from_traces(traces).collectives
    assert (row.calls, row.seconds, row.transfer_s, row.exposed_s) == approx((2, 0.2, 0.2, 0.1))


def test_traces_that_begin_at_different_steps_are_matched_on_those_they_share():
    compute_s = np.random.default_rng(1).uniform(1, 1.2, (8, 2))
    steps = steps_from_traces(job(compute_s, traced={0: range(6), 1: range(2, 8)}))
    assert (steps.steps, steps.budget.transfer_s) == (4, approx(0.1))
    assert "not traced on every rank: steps 0, 1, 6 and 7" in said(steps)


@pytest.mark.parametrize("marked", [True, False])
def test_collectives_are_matched_by_their_rhythm_where_step_numbers_mislead(marked):
    compute_s = np.random.default_rng(2).uniform(1, 1.3, (40, 2))
    traces = job(compute_s, steps=40, traced={0: range(39), 1: range(1, 40)})
    traces = [
        replace(trace, step_numbers=range(39)) if marked else replace(trace, step_numbers=(), steps=spans([]))
        for trace in traces
    ]
    steps = steps_from_traces(traces)
    (row,) = steps.collectives
    assert row.transfer_s / row.calls == approx(0.1, rel=0.05)
    assert ("no steps are marked" in said(steps)) != marked


def test_warm_up_and_cut_off_steps_are_left_out():
    compute_s = np.ones((8, 2))
    compute_s[0], compute_s[-1] = 5, 0.01
    steps = steps_from_traces(job(compute_s))
    assert (steps.steps, steps.step_s) == (6, approx(1.1))
    assert "warm-up: step 0" in said(steps) and "cut off: step 7" in said(steps)


def test_windows_of_a_rank_add_up_and_a_copy_does_not():
    first, second = job([1, 1.4], steps=2), job([1, 1.4], steps=3, first_step=10)
    steps = steps_from_traces([*second, *first, replace(first[0], source="copy.json")])
    assert (steps.steps, [rank.collectives for rank in steps.ranks]) == (5, [5, 5])
    assert steps.findings[0].subject == "rank1" and "copy.json is a copy" in said(steps)


def test_waiting_is_not_told_from_transfer_without_a_second_rank_over_the_same_steps():
    early, late = job([1, 2]), job([1, 2], first_step=20)
    for traces in ([early[0]], [early[0], late[1]]):
        steps = steps_from_traces(traces)
        assert (steps.sees_waits, steps.slowdown, steps.findings) == (False, None, [])
        assert "cannot be told from transfer" in said(steps)


def test_missing_ranks_are_said_to_be_unjudged():
    steps = steps_from_traces(job([1, 1, 3, 1])[:2])
    assert not steps.findings and "2 of 4 ranks were traced" in said(steps)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (job([1, 1, 1])[1], "a job of 3 ranks"),
        (replace(job([1, 1])[1], backend="gloo"), "uses gloo"),
        (replace(job([1, 1])[1], on_gpu=False), "no GPU kernels"),
        (job([1, 1], size_bytes=5)[1], "different sizes"),
        (job([2, 2])[1], "do not keep pace"),
        (job([2, 2])[0], "both hold step 0 of rank 0"),
    ],
)
def test_traces_of_different_jobs_are_refused(other, words):
    with pytest.raises(InputError, match=words):
        steps_from_traces([job([1, 1])[0], other])


@pytest.mark.parametrize(("ranks", "slow"), [(16, 8), (16, 12), (32, 16), (4, 2)])
def test_a_slow_node_is_found_though_it_moves_the_median(ranks, slow):
    compute_s = np.random.default_rng(0).lognormal(0, 0.02, (20, ranks))
    compute_s[:, :slow] *= 1.2
    traces = [replace(one, host="b" if one.rank < slow else "a") for one in job(compute_s, steps=20)]
    steps = steps_from_traces(traces)
    assert {finding.subject for finding in steps.findings} == {f"rank{rank}" for rank in range(slow)}
    assert f"{slow} ranks are stragglers, all on b" in steps.imbalance


def test_one_fast_rank_does_not_condemn_the_rest():
    assert not steps_from_traces(job([0.7, *[1] * 7])).findings


@pytest.mark.parametrize("steps", [1, 3])
def test_among_many_ranks_none_is_accused_for_a_few_unlucky_steps(steps):
    random = np.random.default_rng(0)
    for _ in range(5):
        assert not steps_from_traces(job(random.lognormal(0, 0.15, (steps, 128)), steps=steps)).findings


def test_two_ranks_over_three_steps_still_show_a_glaring_straggler():
    (finding,) = steps_from_traces(job([[1, 1.6], [1, 2], [1, 1.7]], steps=3)).findings
    assert finding.subject == "rank1"


def test_attention_on_packed_sequences_is_not_the_same_work_but_the_rest_is():
    attention_s = [0.5, 1, 0.5, 0.5]
    traces = []
    for trace, seconds in zip(job(np.add(attention_s, [1, 1, 1, 1.3])), attention_s, strict=True):
        (product,) = trace.operators
        packed = Operator(
            "aten::_flash_attention_forward", f"32768x32x128, {trace.rank + 5}", None, 8, 8 * seconds
        )
        traces.append(
            replace(trace, operators=[replace(product, seconds=product.seconds - packed.seconds), packed])
        )
    steps = steps_from_traces(traces)
    assert [(each.subject, each.measured) for each in steps.findings] == [("rank3", approx(1.3))]
    assert "rank1 computes" in said(steps) and "packed sequences" in said(steps)


def even_pipeline(stages, size_bytes):
    """Four micro-batches go forward and back at 10 s a pass and 1 s a message. All ranks then all-reduce."""
    half_s = (3 + stages) * 11
    began = (2 * half_s + 1) * np.arange(4.0)
    for stage, trace in enumerate(job([1.0] * stages, steps=4)):
        compute, collectives, now_s = [], [], 0
        for from_s, depth in ((0, stage), (half_s, stages - 1 - stage)):
            for start_s in from_s + 11 * (depth + np.arange(4)):
                collectives += [(min(now_s, start_s - 1), start_s)] * (depth > 0)
                compute.append((start_s, start_s + 10))
                collectives += [(start_s + 10, start_s + 11)] * (depth < stages - 1)
                now_s = start_s + 10 + (depth < stages - 1)
        collectives.append((now_s, 2 * half_s + 1))
        yield replace(
            trace,
            steps=Spans(began, began + 2 * half_s + 1),
            compute=spans([(at + start, at + end) for at in began for start, end in compute]),
            collectives=spans([(at + start, at + end) for at in began for start, end in collectives]),
            call_of=np.tile([1] * (len(collectives) - 1) + [0], 4).astype(np.int32),
            calls=[*trace.calls, Call("send-recv", size_bytes)],
            data_waits=spans([]),
        )


@pytest.mark.parametrize("stages", [2, 4])
def test_an_even_pipeline_has_a_bubble_and_no_imbalance_with_or_without_sizes(stages):
    sized, coalesced = (steps_from_traces(list(even_pipeline(stages, size))) for size in (1000, None))
    assert budget(coalesced) == approx(budget(sized))
    assert sized.slowdown == approx(1, abs=0.005)
    assert sized.budget.bubble_s == approx(22 * (stages - 1), rel=0.1)


def test_sends_with_no_size_that_end_together_are_an_all_to_all():
    compute_s = np.random.default_rng(0).uniform(1, 1.5, (8, 4))
    steps = steps_from_traces([replace(trace, calls=[Call("send-recv")]) for trace in job(compute_s)])
    assert budget(steps) == approx(budget(steps_from_traces(job(compute_s))))


def test_a_stragglers_one_quick_step_is_not_taken_for_a_cut_off_one():
    def in_ten_launches(trace):
        edges_s = np.linspace(trace.compute.start_s, trace.compute.end_s, 11).T
        return replace(trace, compute=Spans(edges_s[:, :-1].ravel(), edges_s[:, 1:].ravel()))

    compute_s = np.tile([1.0, 4.0], (12, 1))
    compute_s[0, 1] = 1.5
    steps = steps_from_traces([in_ten_launches(trace) for trace in job(compute_s, steps=12)])
    assert (steps.steps, [each.subject for each in steps.findings]) == (12, ["rank1"])
