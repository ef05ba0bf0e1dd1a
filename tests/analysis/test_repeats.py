from seatrial_analysis.findings import Action, Finding, Kind, Note, State
from seatrial_analysis.repeats import fold_notes
from tests.analysis.fleets import judge, ran, stage

STAGES = ("memory", "soak", "models")


def test_like_notes_become_one_that_lists_the_stages_and_the_fleets_come_first():
    notes = [
        *(Note("a/gpu0", f"was left out of {name}: a/gpu0 is faulty", name) for name in STAGES),
        *(Note("b/gpu0", "had hardware slowdown", name) for name in STAGES),
        *(Note("c", f"had {n:,} replays", name) for n, name in zip((90, 1200, 95), STAGES, strict=True)),
        Note("d", "is 5% slow", "memory"),
        Note("d", "is 9% slow", "soak"),
        Note("fleet", "the uplinks carried little", "links"),
    ]

    assert fold_notes(notes) == (
        notes[-1],
        Note("a/gpu0", "was left out of memory, soak and models: a/gpu0 is faulty", "memory"),
        Note("b/gpu0", "had hardware slowdown (in memory, soak and models)", "memory"),
        Note("c", "had 1,200 replays (in soak; the like in memory and models)", "memory"),
        *notes[-3:-1],
    )


def test_a_verdict_folds_its_notes_and_lists_stages_with_commas():
    warm = {"n0/gpu0": ran(thermal_samples=20)}

    judgement = judge(*(stage("matmul", warm, nodes=1, gpus=1, name=name) for name in "abc"))

    assert [note.text.endswith("(in a, b and c)") for note in judgement.notes if "thermal" in note.text] == [
        True
    ]
    assert "under three peers in a, b and c, floors" in judgement.summary


def test_a_hot_card_has_one_state_in_its_finding_and_in_every_stages_table():
    slow = {"n0/gpu0": ran(85, thermal_samples=20), "n1/gpu0": ran(85)}
    hot = Finding("n0/gpu0", State.FAULTY, Kind.THERMAL, "too hot", Action.CHECK_COOLING)

    judgement = judge(*(stage("matmul", slow, name=name) for name in "ab"), health=[hot])

    states = {each.subject: each.state for each in judgement.findings}
    assert states == {"n0/gpu0": "faulty", "n1/gpu0": "warning"}
    for result in judgement.stages:
        assert {unit.subject: unit.state for unit in result.groups[0].units if unit.state} == states
