import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.readings import ANSWER, ANSWER_BASIS
from seatrial_analysis.stats.outliers import Rule
from tests.analysis.fleets import facts, found, judge, ran, said, stage, to_retest

CARD = "n1/gpu2"
CORRUPT = [(CARD, "faulty", "corrupt", "replace")]
SUSPECT = [(CARD, "warning", "corrupt", "retest")]


def gave(answer, basis="cublas 12"):
    return ran(details={ANSWER_BASIS: basis} | ({ANSWER: answer} if answer else {}))


def whole(node, attempt):
    return {f"{node}/gpu{g}": attempt for g in range(8)}


def test_agreement_is_a_fact():
    judgement = judge(stage("matmul"))
    assert (judgement.verdict, judgement.notes) == ("pass", ())
    assert facts(judgement) == (
        "All 32 cards gave the same answer, bit for bit; 100% of products were checked",
    )


@pytest.mark.parametrize("answer", ["wrong", None])
def test_a_card_that_differs_is_run_again_before_it_is_condemned(answer):
    evidence = stage("matmul", {CARD: gave(answer)})
    assert (found(judge(evidence)), to_retest(judge(evidence))) == (SUSPECT, ("n1",))
    assert found(judge(evidence, rule=Rule.SIGMA)) == CORRUPT


@pytest.mark.parametrize("first", ["wrong", None])
@pytest.mark.parametrize("second", ["wrong", "other", "right", None])
def test_no_retest_on_the_same_basis_clears_it(first, second):
    judgement = judge(stage("matmul", {CARD: gave(first)}, {CARD: gave(second)}))
    assert (found(judgement), to_retest(judgement)) == (CORRUPT, ())
    assert judgement.findings[0].uuid == "GPU-n1-2"


def test_a_retest_on_other_software_settles_nothing():
    assert found(judge(stage("matmul", {CARD: gave("wrong")}, {CARD: gave("new", "cublas 13")}))) == SUSPECT


def test_a_card_that_is_wrong_only_in_its_retest_is_corrupt_but_not_a_whole_node_that_changes():
    assert found(judge(stage("matmul", retests=whole("n1", ran()) | {CARD: gave("wrong")}))) == CORRUPT
    assert found(judge(stage("matmul", retests=whole("n1", gave("new"))))) == []


def test_a_long_soak_is_not_repeated_for_its_answer():
    hours = {"iterations": 100, "iteration_seconds": 144}
    judgement = judge(stage("soak", {CARD: gave("wrong")}, settings=hours))
    assert (found(judgement), to_retest(judgement)) == (CORRUPT, ())


def test_another_basis_or_driver_is_never_compared():
    judgement = judge(stage("matmul", {CARD: gave("other", "cublas 13")}))
    assert judgement.verdict == "pass"
    assert f"no other card could confirm the answer of {CARD}" in said(judgement)
    assert judge(stage("matmul", {"n1/gpu0": gave("other")}, gpus=1), drivers={"n1": "570"}).verdict == "pass"


def test_two_cards_that_disagree_accuse_neither_and_do_not_pass():
    judgement = judge(stage("matmul", {"n0/gpu1": gave("other")}, nodes=1, gpus=2))
    assert found(judgement) == [("fleet", "warning", "corrupt", "retest")]
    assert "n0/gpu0, n0/gpu1" in judgement.findings[0].reason


@pytest.mark.parametrize("nodes", [2, 4], ids=["even split", "minority"])
def test_whole_nodes_that_agree_against_the_rest_have_other_software(nodes):
    judgement = judge(stage("matmul", whole("n1", gave("other")), nodes=nodes))
    assert judgement.verdict == "pass"
    assert "compare the nodes' software" in said(judgement)


def test_scattered_cards_that_agree_against_the_rest_are_named_on_the_fleet():
    judgement = judge(stage("matmul", {CARD: gave("other"), "n2/gpu0": gave("other")}))
    assert found(judgement) == [("fleet", "warning", "corrupt", "fix_configuration")]


def test_cards_that_all_differ_cannot_be_compared():
    tries = {f"n{n}/gpu0": gave(f"answer {n}") for n in range(4)}
    assert found(judge(stage("matmul", tries, gpus=1))) == [
        ("fleet", "untested", "no_data", "fix_configuration")
    ]


def test_where_no_product_repeats_gpus_are_untested_and_cpus_noted():
    assert judge(stage("matmul", usual=gave(None))).verdict == "incomplete"
    assert judge(stage("matmul", whole("n1", gave(None)))).verdict == "incomplete"
    on_cpus = judge(stage("matmul", usual=gave(None), device_kind=DeviceKind.CPU))
    assert on_cpus.verdict == "pass" and "exact checks were impossible" in said(on_cpus)


def test_agents_of_the_last_release_are_a_note():
    judgement = judge(stage("matmul", whole("n1", ran(details={}, figures={}))))
    assert judgement.verdict == "pass" and "the answers of 8 cards were not checked" in said(judgement)
    assert facts(judgement)[0].startswith("24 of 32 cards gave the same answer")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=8), st.integers(2, 4))
def test_healthy_nodes_pass_whatever_software_they_run_and_tell_of(software, gpus):
    tries = {
        f"n{n}/gpu{g}": gave(f"{told} {untold}", f"cublas {told}")
        for n, (told, untold) in enumerate(software)
        for g in range(gpus)
    }
    assert judge(stage("matmul", tries, nodes=len(software), gpus=gpus), rule=Rule.SIGMA).verdict == "pass"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 31), max_size=15))
def test_any_minority_of_wrong_cards_is_named_and_no_other(bad):
    tries = {f"n{i // 8}/gpu{i % 8}": gave(f"wrong {i}") for i in bad}
    assert {each.subject for each in judge(stage("matmul", tries, tries)).findings} == set(tries)
