import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import check_name, expand, fold


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[008-010]", "gpu008 gpu009 gpu010"),
        ("gpu[1, 3-4]", "gpu1 gpu3 gpu4"),
        ("gpu[1-5/2]", "gpu1 gpu3 gpu5"),
        ("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2"),
        (" a, b\r\nc\td,", "a b c d"),
        ("gpu[1-2],gpu2,gpu02", "gpu1 gpu2 gpu02"),
        ("gpu1,gpu[2-3]!gpu1", "gpu2 gpu3"),
        ("10.0.0.[1-2]", "10.0.0.1 10.0.0.2"),
    ],
)
def test_expands(text, hosts):
    assert expand(text) == hosts.split()


def test_a_fleet_can_be_listed_name_by_name():
    names = [f"node{number:05}" for number in range(16_384)]
    assert expand("\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" , ", "empty"),
        ("a!a", "empty"),
        ("gpu[1-3", "not closed"),
        ("gpu[3-1]", "no host list"),
        ("gpu[1\u20133]", "no number"),
        ("gpu*", "no node name"),
        ("@all", "no node name"),
        ("a/gpu0", "no node name"),
        ("fleet", "whole fleet"),
        ("a" * 129, "at most 128"),
        ("g[1-999999999]", "at most 100,000"),
        ("r[1-999]n[1-999]", "at most 100,000"),
        ("g[1-+999999999]", "no number"),
        ("g[1_0-999_999_999]", "no number"),
        ("g[-999999999--1]", "no number"),
        (f"g[1-{'9' * 5000}]", "at most 18 digits"),
    ],
    ids=lambda text: text[:20],
)
def test_refuses_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        expand(text)


def test_only_a_node_cannot_be_called_fleet():
    assert check_name("fleet", of="cluster") == "fleet"


def test_folds():
    assert fold(["gpu003", "gpu001", "gpu002", "head"]) == "gpu[001-003],head"


def test_folds_any_name_that_a_node_may_take():
    name = check_name("n" + "9" * 120)
    assert expand(fold([name, "a"])) == ["a", name]


@given(st.sets(st.from_regex(r"[a-c]{1,2}[0-9]{0,3}([.-][a-c][0-9]{0,2})?", fullmatch=True), min_size=1))
def test_folding_loses_nothing(names):
    assert sorted(expand(fold(names))) == sorted(names)


@settings(max_examples=300)
@given(st.text("ab012[]-,/!&^*@% \n", max_size=12) | st.text(max_size=12))
def test_any_text_gives_valid_names_or_one_line(text):
    try:
        hosts = expand(text)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert hosts and hosts == [check_name(host) for host in dict.fromkeys(hosts)]
