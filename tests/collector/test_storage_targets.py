import pytest

from seatrial_analysis.errors import InputError
from seatrial_cli.agent_folders import MOST_ALLOWED_LOCATIONS, allow_storage_here, storage_allowed_here
from seatrial_cli.plan_files import load_plan
from seatrial_cli.target_options import with_targets
from seatrial_collector.plans import parse_plan
from seatrial_collector.waves.storage_targets import check_targets, targets_of

TARGETS = """
[targets.a]
location = "/a/"
[targets.b]
location = "s3://bucket/b"
[targets.near]
location = "/scratch"
local = true
"""


def plan_of(stage="", targets=TARGETS, workload="storage-train"):
    return parse_plan(f'[[stages]]\nworkload = "{workload}"\n{stage}\n{targets}', "p")


@pytest.mark.parametrize(
    ("stage", "names", "reference"),
    [
        ("", ["a", "b"], "near"),
        ('reference = ""', ["a", "b"], None),
        ('reference = "a"', ["b"], "a"),
        ('targets = "near"', ["near"], None),
        ('targets = ["b", "b"]', ["b"], "near"),
    ],
)
def test_shared_targets_are_held_against_the_local_one(stage, names, reference):
    plan = plan_of(stage)
    targets, against = targets_of(plan, plan.stages[0])
    assert ([each.name for each in targets], against and against.name) == (names, reference)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("", ""), "needs storage to test: give --target"),
        (('targets = "c"',), "there is no target 'c'; there are a, b, near"),
        (('targets = "a"\nreference = "a"',), "cannot be its own reference"),
        (("minimum = 3",), "takes needed_gpus, but no minimum"),
        (('parameters = { location = "/etc" }',), r"a location goes under \[targets.NAME\]"),
        (("tolerance = 3",), "tolerance should be less than or equal to 0.5"),
        (("needed_gpus = 3", TARGETS, "checkpoint"), "needed_gpus is for a stage whose workload is"),
        (("", '[targets.a]\nlocation = "data"'), "target a: "),
        (("", '[targets."a/b"]\nlocation = "/a"'), "a name has up to 64"),
        (("", '[targets]\nlocation = "/a"'), "a heading of its own"),
        (("", '[targets.a]\nlocaton = "/a"'), "did you mean 'location'"),
        (("", '[targets.a]\nlocation = "s3://bucket"\nsecret_key = "hunter2"'), "each node's own AWS"),
        (("", '[targets.a]\nlocation = "s3://me:hunter2@bucket"'), "target a: "),
    ],
)
def test_a_wrong_target_is_refused_without_repeating_a_secret(arguments, message):
    with pytest.raises(InputError, match=message) as raised:
        check_targets(plan_of(*arguments))
    assert "hunter2" not in str(raised.value)


def test_the_command_lines_targets_stay_text_in_the_plan():
    odd = '/mnt/"é"]\\ x=1'
    plan_file, locations = with_targets(load_plan("storage"), [odd], ["fast.nvme=/scratch"], 4)
    targets = parse_plan(plan_file.text, "p").targets
    assert {name: (each.location, each.storage_nodes, each.local) for name, each in targets.items()} == {
        "shared": (odd, 4, False),
        "fast.nvme": ("/scratch", None, True),
    }
    assert locations == [odd, "/scratch"]


@pytest.mark.parametrize(
    ("plan", "shared", "nodes", "message"),
    [
        ("quick", ["/a"], None, "add --plan storage"),
        ("storage", ["x=/a", "x=/b"], None, "already a target 'x'"),
        ("storage", ["/a", "/b"], 4, "goes with one --target"),
    ],
)
def test_options_that_do_not_fit_are_refused(plan, shared, nodes, message):
    with pytest.raises(InputError, match=message):
        with_targets(load_plan(plan), shared, [], nodes)


@pytest.mark.parametrize(("shared", "local"), [("/a", "/a/"), ("/a", "n=/a/b"), ("/a/b", "/a")])
def test_a_target_is_not_held_against_itself(shared, local):
    with pytest.raises(InputError, match="compared with itself"):
        with_targets(load_plan("storage"), [shared], [local], None)
    assert with_targets(load_plan("storage"), ["/ab"], [local], None)[1][0] == "/ab"


def test_nor_is_it_in_a_plan():
    tables = '[targets.a]\nlocation = "/a"\n[targets.b]\nlocation = "/a"\nlocal = true'
    with pytest.raises(InputError, match="compared with itself"):
        check_targets(parse_plan(f"{load_plan('storage').text}\n{tables}", "p"))


def test_this_machine_allows_the_latest_locations_that_were_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SEATRIAL_HOME", str(tmp_path))
    allow_storage_here(["/first", "/dropped"])
    allow_storage_here([f"/{number}" for number in range(MOST_ALLOWED_LOCATIONS - 2)])
    allow_storage_here(["/first/", "/new"])
    allowed = storage_allowed_here()
    assert len(allowed) == MOST_ALLOWED_LOCATIONS
    assert {"/first", "/0", "/new"} <= set(allowed) and "/dropped" not in allowed
