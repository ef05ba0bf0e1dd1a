import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.stats.outliers import Rule
from seatrial_collector.plans import (
    MAX_PLAN_BYTES,
    MAX_STAGES,
    StagePlan,
    parse_plan,
    parse_rule,
    template_names,
    template_text,
)

STAGE = '[[stages]]\nworkload = "matmul"\n'


@pytest.mark.parametrize("name", template_names())
def test_every_template_is_a_plan_of_its_own_name(name):
    assert parse_plan(template_text(name), "other").name == name


def test_a_template_is_never_a_path():
    with pytest.raises(InputError, match="quick"):
        template_text("../templates/quick")


def test_a_workload_is_all_that_a_plan_needs():
    plan = parse_plan(STAGE * 2, "mine")
    assert (plan.name, plan.rule) == ("mine", Rule.ROBUST)
    assert [(s.name, s.nodes, s.minimum) for s in plan.stages] == [
        ("matmul", None, None),
        ("matmul-2", None, None),
    ]


def test_stated_values_are_kept():
    text = f'rule = "Sigma"\n{STAGE}nodes = 4\nminimum = 600\n[stages.parameters]\ndtype = "fp8"\n'
    plan = parse_plan(text, "mine")
    (stage,) = plan.stages
    assert (plan.rule, stage.nodes, stage.minimum, stage.parameters) == (Rule.SIGMA, 4, 600, {"dtype": "fp8"})


def test_a_plan_saved_on_windows_reads_the_same():
    text = template_text("quick")
    assert parse_plan("\ufeff" + text.replace("\n", "\r\n"), "a") == parse_plan(text, "a")


def test_a_files_odd_name_does_not_spoil_its_plan():
    assert parse_plan(STAGE, "rack\u00a07\n").name == "rack7"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "[[stages]] heading"),
        ('[stages]\nworkload = "matmul"', "[[stages]] heading"),
        (STAGE * (MAX_STAGES + 1), "1 to 100 stages"),
        ("#" * (MAX_PLAN_BYTES + 1), "at most 256 KiB"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("[[stages]]\nworkload = “matmul”", "curly quotes"),
        ('[[stages]]\nworkload =\u00a0"matmul"', "no-break space"),
        ("[[stages]]\nworkload = matmul\n", "double quotes"),
        (f"# “quoted”\n{STAGE}minimum = 5,000\n", "no comma"),
        (f"```toml\n{STAGE}```", "remove the lines of ```"),
        (f"format = 2\nnews = 1\n{STAGE}", "upgrade"),
        (f"format = 0\n{STAGE}", "format should be"),
        (f'rule = "strict"\n{STAGE}', "'robust' or 'sigma'"),
        ('[[stages]]\nworklod = "matmul"', "did you mean 'workload'"),
        ("[[stages]]\nnodes = 1", "stage 1: workload is missing"),
        ('[[stages]]\nworkload = ""', "stage 1: workload should have"),
        ('[[stages]]\nworkload = "linpack"', "no workload 'linpack'"),
        (f'{STAGE}name = "a"\n' * 2, "stage 2 (a): an earlier stage has the same name"),
        (f'{STAGE}name = "a\\nb"', "one line"),
        (f"{STAGE}nodes = 0", "stage 1: nodes"),
        (f"{STAGE}nodes = true", "stage 1: nodes"),
        (f'{STAGE}nodes = "gpu[1-4]"', "--nodes"),
        (f"{STAGE}minimum = nan", "stage 1: minimum"),
        (f"{STAGE}minimum = -1", "stage 1: minimum"),
        (f'{STAGE}minimum = "600"', "no quotes"),
        (f'{STAGE}dtype = "fp8"', "go under [stages.parameters]"),
        (f"{STAGE}[stages.parameters]\nminimum = 600", "move minimum above"),
        (f"{STAGE}[stages.parameters]\niterations = 0", "stage 1 (matmul)"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_bad_plan_gets_one_line_with_the_cause(text, cause):
    with pytest.raises(InputError) as caught:
        parse_plan(text, "mine")
    (line,) = str(caught.value).splitlines()
    assert cause in line


def test_rules_are_named_in_any_case():
    assert parse_rule("SIGMA") is Rule.SIGMA
    with pytest.raises(InputError, match="robust, sigma"):
        parse_rule("strict")


KEYS = [*StagePlan.model_fields, "format", "rule", "stages", "dtype", "iterations", '"a\\nb"']
VALUES = [
    "0",
    "3",
    "-1",
    "0.5",
    "inf",
    "9" * 400,
    "true",
    '"all"',
    '"a\\nb"',
    '""',
    "[]",
    "[1]",
    "{}",
    "2026-01-01",
]
LINES = st.one_of(
    st.sampled_from([STAGE, "[[stages]]", "[stages.parameters]"]),
    st.builds("{} = {}".format, st.sampled_from(KEYS), st.sampled_from(VALUES)),
)


@settings(max_examples=300)
@given(st.lists(LINES, max_size=2), st.lists(LINES, max_size=3), st.just("") | st.text(max_size=8))
def test_any_text_gives_a_plan_or_one_line(before, after, junk):
    try:
        plan = parse_plan("\n".join([*before, STAGE, *after, junk]), "mine")
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert len({stage.name for stage in plan.stages}) == len(plan.stages) > 0
