"""Traces that one mean step would misrepresent, from their files on."""

import json

import pytest
from pytest import approx

from seatrial_analysis.errors import InputError
from seatrial_cli.trace_files import read_steps
from tests.formats.trace_events import host, launched, mark, shaped

USUAL = {"products": 4, "product_ms": 2, "reduces": True, "updates": True}
MICRO_BATCH = {"reduces": False, "updates": False}
EVALUATION = {"products": 200}


def write(
    folder, *ranks, first=0, width=8, gradient=1000, on_gpu=False, name="rank{}.json", hosts="aa", **top
):
    """Each rank is a list of steps, and each step what differs from the usual one."""
    folder.mkdir(parents=True, exist_ok=True)
    ranks = [[USUAL | step for step in steps] for steps in ranks]
    for rank, steps in enumerate(ranks):
        events, at = [], 0
        for index, step in enumerate(steps):
            length = 2000 + max(1000 * each[index]["products"] * each[index]["product_ms"] for each in ranks)
            events.append(mark(f"ProfilerStep#{first + index}", at, length))
            now, each = at, 1000 * step["product_ms"]
            for _ in range(step["products"]):
                events.append(host("aten::mm", now + 1, each - 2, **shaped([width, 8], [8, 8])))
                events += launched("gemm", now + 2, now + 4, each - 5, len(events)) if on_gpu else []
                now += each
            if step["reduces"]:
                events.append(
                    mark("gloo:all_reduce", now, at + length - now - 9, tid=2, **shaped([gradient]))
                )
            if step["updates"]:
                events.append(mark("Optimizer.step#SGD.step", at + length - 5, 2))
            at += length
        info = {"backend": "gloo", "rank": rank, "world_size": len(ranks)}
        document = {"distributedInfo": info, "host_name": hosts[rank], **top, "traceEvents": events}
        (folder / name.format(rank)).write_text(json.dumps(document))
    return str(folder)


def recorder(**more):
    return {"format": 1, "steps": 10, "seconds": 0.1, **more}


def steps_with(changes, usual=None, steps=10):
    return [changes.get(index, usual or {}) for index in range(steps)]


def said(steps):
    return " | ".join(note.text for note in steps.notes)


PLAIN = steps_with({})


def test_two_recordings_of_a_rank_are_two_jobs_but_a_copy_is_not(tmp_path):
    write(tmp_path, PLAIN, PLAIN, seatrial=recorder())
    folder = write(tmp_path, PLAIN, PLAIN, name="copy{}.json", seatrial=recorder())
    assert read_steps([folder]).steps == 10
    write(tmp_path, PLAIN[1:], PLAIN[1:], first=30, name="copy{}.json", seatrial=recorder())
    with pytest.raises(InputError, match=r"copy0.json and .*rank0.json are two recordings.*its own folder"):
        read_steps([folder])
    with pytest.raises(InputError, match="no step in common"):
        read_steps([f"{folder}/copy0.json", f"{folder}/rank1.json"])


def test_windows_of_other_work_are_flagged_and_of_other_models_refused(tmp_path):
    folder = write(tmp_path / "a", PLAIN, PLAIN)
    same, wider, other = (
        write(tmp_path / name, PLAIN[1:], PLAIN[1:], first=30, **changes)
        for name, changes in (("b", {}), ("c", {"width": 16}), ("d", {"gradient": 5000}))
    )
    assert not read_steps([folder, same]).notes
    assert "2.00 times the FLOPs" in said(read_steps([folder, wider]))
    with pytest.raises(InputError, match=r"a/rank0.json and .*d/rank0.json .* different sizes"):
        read_steps([folder, other])


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("peer", [PLAIN, steps_with({5: EVALUATION})])
def test_an_evaluation_is_left_out_with_its_operators(tmp_path, peer, on_gpu):
    steps = read_steps([write(tmp_path, steps_with({5: EVALUATION}), peer, on_gpu=on_gpu)])
    assert (steps.steps, steps.step_s) == (9, approx(0.01, rel=0.01))
    assert sum(each.calls for each in steps.operators) == approx(4)
    assert {rank.role for rank in steps.ranks} == {"all alike"}
    assert "402 ms against 10 ms" in said(steps) and "step 5" in said(steps)


def test_the_step_that_waits_for_an_evaluation_is_left_out_too(tmp_path):
    ranks = steps_with({5: EVALUATION}), steps_with({6: {"product_ms": 20}})
    steps = read_steps([write(tmp_path, *ranks)])
    assert (steps.steps, steps.step_s) == (8, approx(0.01)) and "other ranks: step 6" in said(steps)


def test_a_stall_is_kept_and_named(tmp_path):
    steps = read_steps([write(tmp_path, steps_with({5: {"product_ms": 100}}), PLAIN)])
    assert (steps.steps, steps.step_s) == (10, approx(0.0492))
    assert "dominated by step 5, of up to 402 ms at the usual work" in said(steps)


@pytest.mark.parametrize(
    ("last_ones", "steps", "words"),
    [((3, 7), 10, "repeats every 4 steps"), ((3, 7), 8, ""), ((7,), 10, "only step 7 of 10")],
)
@pytest.mark.parametrize("ranks", [1, 2])
def test_gradient_accumulation_is_kept_however_long_its_last_step(tmp_path, last_ones, steps, words, ranks):
    last = {"products": 40, "reduces": ranks > 1}
    own = steps_with(dict.fromkeys(last_ones, last), MICRO_BATCH, steps)
    found = read_steps([write(tmp_path, *[own] * ranks)])
    assert found.steps == steps and words in said(found)
    assert ("once an optimizer step" in said(found)) == bool(words)


def test_a_step_that_profiling_slowed_is_given_with_the_unprofiled_one(tmp_path):
    assert not read_steps([write(tmp_path, PLAIN, PLAIN, seatrial=recorder(unprofiled_step_s=0.0095))]).notes
    steps = read_steps([write(tmp_path, PLAIN, PLAIN, seatrial=recorder(unprofiled_step_s=0.008))])
    assert "10 ms, 25% longer than the median of 8 ms" in said(steps)


def test_cpu_ranks_on_one_host_take_stronger_evidence_and_get_other_advice(tmp_path):
    crowded = steps_with({4: {}}, {"product_ms": 5})
    steps = read_steps([write(tmp_path, PLAIN, crowded)])
    assert not steps.findings and steps.shares_cores and "scheduler" in said(steps)

    (finding,) = read_steps([write(tmp_path, PLAIN, crowded, hosts="ab")]).findings
    assert "contention" not in finding.reason

    (finding,) = read_steps([write(tmp_path, PLAIN, steps_with({}, {"product_ms": 5}))]).findings
    assert finding.subject == "rank1" and "contention or hardware: pin each rank" in finding.reason


def test_no_trace_in_a_folder_is_dropped_whatever_its_name_or_depth(tmp_path):
    folder = write(tmp_path, PLAIN, PLAIN, name="{}.pt.trace.json")
    (deep := tmp_path / "node/two").mkdir(parents=True)
    (tmp_path / "1.pt.trace.json").rename(deep / "unnamed")
    (deep / "loop").symlink_to(tmp_path)
    (tmp_path / "config.json").write_text('{"lr": 1}')
    steps = read_steps([folder])
    assert len(steps.ranks) == 2 and "config.json" in said(steps)

    write(tmp_path / "other", PLAIN)
    with pytest.raises(InputError, match=r"other/rank0.json is of a job of 1 rank"):
        read_steps([folder])


def test_the_folder_of_all_real_traces_is_refused_as_a_mix(shared_data):
    with pytest.raises(InputError, match=r"\.json\.gz .* but .*\.json\.gz .* one job"):
        read_steps([str(shared_data / "traces/profiler")])
