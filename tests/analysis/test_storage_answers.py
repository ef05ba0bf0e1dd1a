"""What a buyer is told: no more than was measured, and each cause once."""

from dataclasses import replace

import pytest
from botocore.exceptions import EndpointConnectionError

from seatrial_analysis.findings import Kind, Verdict
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.knee.finder import Sample, find_knee
from seatrial_analysis.knee.wording import starved_finding
from seatrial_analysis.models.results import Interval
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.retests.storage import _left_out
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN, StorageEvidence
from seatrial_analysis.storage.feeding.ratios import ratio_point
from seatrial_analysis.storage.feeding.runs import Run
from seatrial_analysis.storage.readings import CACHED, FILE_SYSTEM, WAITING_SHARE, Problem, at_endpoint
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.storage.wording import answers, cache_verdict
from seatrial_analysis.verdict import judge_run
from tests.analysis.stores import NVME, Store, evidence_of, judged, node, run_stage, setup_of, with_outcome


def said(judgement):
    (result,) = judgement.stages[-1].storage
    return " ".join([*answers(result), *result.facts])


def in_stages(store, nodes=4, **more):
    """Reads, checkpoints and training, run as the collector runs them."""
    evidence = replace(evidence_of(setup_of(nodes), []), stages=[])
    for workload in (READ, CHECKPOINT, TRAIN):
        setup, tried = setup_of(nodes, workload, **(more if workload == TRAIN else {})), []
        evidence.stages.append(replace(evidence_of(setup, tried).stages[0], name=workload))
        while left := judge_run(evidence).stages[-1].next_trials:
            tried.append(store.run(workload, left[0], len(tried) + 1))
    return judge_run(evidence), evidence


@pytest.mark.parametrize(
    ("rate", "verdict", "answer"),
    [
        (Interval(91.7, 0, 300), "could not tell", "raise `iterations`"),
        (Interval(102, 60, 144), "could not tell", "Could not tell"),
        (Interval(96, 93, 99), "needed (unsure)", "may be needed"),
        (Interval(40, 20, 60), "needed", "is needed"),
    ],
)
def test_noise_gives_no_advice_on_a_cache(rate, verdict, answer):
    point = ratio_point("mmap", *(Run(8, 1, [], [], each) for each in (rate, Interval(100, 99, 101))))
    assert cache_verdict(point) == verdict
    assert answer in answers(StorageResult("t", "/t", ratios=(point,)))[0]


def test_a_checkpoint_names_the_client_that_held_it_up():
    slowed = judged(setup_of(4, CHECKPOINT), Store(slow={node(1): 0.1}))[0]
    assert "in 2 s, at 4 GB/s. It was held up by n0001: the other nodes took 0.2 s." in said(slowed)
    assert "held up" not in said(judged(setup_of(4, CHECKPOINT), Store())[0])


def test_a_knee_between_two_counts_sizes_storage_as_a_range():
    samples = [Sample(*each) for each in ((8, 800), (16, 1600), (64, 6000), (128, 6000))]
    knee = find_knee(samples, storage_nodes=4, needed_gpus=128).knee
    finding = starved_finding(knee, "storage:t")
    assert knee.summary.endswith("takes 9 to 32 storage nodes.")
    assert finding.reason.startswith("feeds 16 to 63 GPUs") and "9 to 32" in finding.evidence[-1]


@pytest.mark.parametrize(
    ("noun", "more"), [("CPU device", {}), ("emulated GPU", {"emulated_step_seconds": 0.1})]
)
def test_only_gpus_are_called_gpus(noun, more):
    setup = setup_of(4, TRAIN)
    setup = replace(setup, device_kind=DeviceKind.CPU, settings=setup.settings | more)
    store = Store(total_gb_s=22, alter=lambda client: with_outcome(client, figures={WAITING_SHARE: -1}))
    judgement, _ = judged(setup, store)
    (finding,) = judgement.findings
    text = " ".join([said(judgement), finding.reason, finding.unit, *finding.evidence])
    assert f"feeds 4 {noun}s" in text and "GPU" not in text.replace(noun, "")


@pytest.mark.parametrize("stopped_trial", [-1, -2, -3])
def test_a_late_stop_keeps_the_reference(stopped_trial):
    setup = setup_of(2, TRAIN, reference=NVME)
    tried = run_stage(setup, Store())
    stop = Store(fails=lambda *_: Ending.STOPPED).run(TRAIN, tried[stopped_trial].trial, 99)
    judgement = judge_run(evidence_of(setup, [*tried[:stopped_trial], stop], stopped=True))
    assert "at least 4 GPUs within 3% of nvme" in said(judgement)
    assert "The reference is nvme, at /scratch" in said(judgement)
    assert [each.kind for each in judgement.findings] == [Kind.STOPPED]


def test_training_on_tmpfs_has_a_remedy_that_can_be_followed():
    store = Store(alter=lambda client: with_outcome(client, {CACHED: "memory", FILE_SYSTEM: "tmpfs"}))
    (finding,) = judged(setup_of(1, TRAIN), store)[0].findings
    assert finding.evidence[-1] == "name a folder on the storage itself"


@pytest.mark.parametrize(
    ("workload", "size"), [(READ, "data_mib"), (CHECKPOINT, "rank_mib"), (TRAIN, "images")]
)
def test_too_little_space_names_the_setting_to_lower(workload, size):
    (finding,) = judged(setup_of(1, workload), Store(fails=lambda *_: Problem.FULL))[0].findings
    assert f"lower `{size}`" in " ".join(finding.evidence)
    assert finding.evidence[0].startswith("on the only node that tried")


def test_the_read_answer_names_its_setting_and_a_better_one():
    (result,) = judged(setup_of(1), Store())[0].stages[0].storage
    assert answers(result)[0].endswith("on 1 node (direct sequential 1 MiB, 32 threads).")
    better = replace(result.totals[0], pattern="random", total_gb_s=12.5)
    assert "12.5 GB/s on 1 node (direct random" in answers(replace(result, sweep=(better,)))[0]


@pytest.mark.parametrize("failure", [Ending.HUNG, Problem.MISSING, Problem.NOT_ALLOWED, Problem.DENIED])
@pytest.mark.parametrize("subject", [node(0), "storage:shared"])
def test_what_hung_or_is_missing_is_one_finding_and_is_not_tried_again(subject, failure):
    bad = {subject} if subject == node(0) else set(map(node, range(4)))
    judgement, evidence = in_stages(Store(fails=lambda _, name: failure if name in bad else None))
    assert [each.subject for each in judgement.findings] == [subject]
    for stage, result in zip(evidence.stages[1:], judgement.stages[1:], strict=True):
        assert len({name for each in stage.storage.tried for name in each.trial.nodes} ^ bad) == 4
        assert result.verdict is Verdict.INCOMPLETE
        assert _left_out(stage.name, "shared", evidence) == bad  # so no retest clears it
    (note,) = (each for each in judgement.notes if each.subject == subject)
    assert note.text.startswith("was left out of checkpoint and storage-train: ")


def test_a_full_target_is_tried_again_and_a_lost_reference_is_named():
    judgement, _ = in_stages(
        Store(fails=lambda trial, _: Problem.FULL if trial.sweep or trial.target == "nvme" else None),
        reference=NVME,
    )
    assert judgement.stages[1].verdict is Verdict.PASS
    assert "The reference, nvme at /scratch, failed" in said(judgement)


def test_a_stored_run_that_tried_a_hung_target_again_keeps_its_results():
    _, evidence = in_stages(Store(fails=lambda *_: Ending.HUNG))
    setup = setup_of(4, CHECKPOINT)
    evidence.stages[1] = replace(
        evidence.stages[1], storage=StorageEvidence(setup, run_stage(setup, Store()))
    )
    assert judge_run(evidence).stages[1].verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:hu@sh@s3.example:9000/b/k?X-Amz-Signature=hush", " at s3.example:9000"),
        ("http://[::1]/b", " at [::1]"),
        ("http://hush:12/3@s3.example/b", ""),
        (None, ""),
    ],
)
def test_an_endpoint_is_named_by_its_host_alone(url, shown):
    assert at_endpoint(EndpointConnectionError(endpoint_url=url)) == shown
