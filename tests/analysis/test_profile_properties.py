"""What holds of a profile's sections and conclusions, whatever the inputs."""

import math
from collections import Counter
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seatrial_analysis.profile.conclusions.catalogue import conclude
from seatrial_analysis.profile.conclusions.traffic import Spacing, rails_of, split_spaced
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions
from seatrial_analysis.profile.report import SHARE, Basis
from seatrial_analysis.profile.sections.catalogue import describe
from seatrial_analysis.profile.step_model import model_step
from tests.profiles import FABRICS, INPUTS, any_steps, rows, section_of, values

KEYS = "bottlenecks sensitivity sizing topology compute memory communication storage efficiency"


def assert_well_formed(section):
    assert section.figures or section.tables or section.to_collect or section.summary
    for named in (section.figures, section.tables):
        assert len({each.key for each in named}) == len(named)
        assert all(each.assumptions for each in named if each.basis is Basis.MODELLED)
    numbers = [(figure.value, figure.unit) for figure in section.figures]
    for table in section.tables:
        assert len({column.key for column in table.columns}) == len(table.columns)
        for row in table.rows:
            cells = zip(row, table.columns, strict=True)
            numbers += [(cell, column.unit) for cell, column in cells if isinstance(cell, int | float)]
    for value, unit in numbers:
        assert math.isfinite(value) and 0 <= value <= (1 if unit == SHARE else math.inf)
    assert all(figure.noise for figure in section.figures if figure.better)
    assert not {"nan", "inf", "None"} & set(" ".join(section.summary).split())


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(INPUTS)
def test_any_inputs_give_sound_sections(inputs):
    sections = conclude(inputs) + describe(inputs)
    assert [section.key for section in sections] == KEYS.split()
    for section in sections:
        assert_well_formed(section)
    doubled, traffic = values(section_of(sections, "sensitivity")), values(section_of(sections, "topology"))
    for key, step_s in doubled.items():
        before_s = doubled["target_step_s" if key.startswith("target_") else "step_s"]
        assert before_s / 2 * (1 - 1e-9) <= step_s <= before_s * (1 + 1e-9)
    for prefix in ("", "target_", "jobs_"):
        if f"{prefix}spine_share" in traffic:
            assert sum(
                traffic[f"{prefix}{place}_share"] for place in ("domain", "rail", "spine")
            ) == pytest.approx(1)
    sized = values(section_of(sections, "sizing"))
    if "gpus" in sized:
        assert sized["throughput"] >= inputs.questions.target_throughput * (1 - 1e-6)


@settings(suppress_health_check=list(HealthCheck))
@given(any_steps().filter(lambda steps: steps.budget.compute_s > 0))
def test_the_model_and_the_factors_give_back_the_step(steps):
    inputs = Inputs(Questions(), steps=replace(steps, recorded=()))
    assert model_step(inputs).step_s() == pytest.approx(steps.step_s)
    saved_s = [row["saved_s"] for row in rows(conclude(inputs)[0], "bottlenecks")]
    assert saved_s == pytest.approx(sorted(saved_s, reverse=True), abs=1e-6)
    factors = values(section_of(describe(inputs), "efficiency"))
    product = factors.get("load_balance", 1) * factors["communication"] * factors["host"]
    assert product == pytest.approx(steps.budget.compute_s / steps.step_s)


@given(FABRICS, st.integers(2, 40), st.integers(1, 9))
def test_an_all_to_all_splits_as_counting_its_pairs_does(fabric, size, stride):
    def place(one, other):
        (ours, here), (theirs, there) = divmod(one, fabric.domain_gpus), divmod(other, fabric.domain_gpus)
        one_leaf = ours // fabric.domains_per_leaf == theirs // fabric.domains_per_leaf
        one_rail = (here - there) % rails_of(fabric) == 0
        return "domain" if ours == theirs else "rail" if one_leaf and one_rail else "spine"

    spacing = Spacing(size, stride, size * stride)
    places = Counter(place(*pair) for group in spacing.groups() for pair in permutations(group, 2))
    split = split_spaced("all-to-all", spacing, fabric)
    for name in ("domain", "rail", "spine"):
        assert getattr(split, name) == pytest.approx(places[name] / places.total())


def test_with_no_inputs_every_section_says_what_to_collect():
    for section in conclude(Inputs(Questions())) + describe(Inputs(Questions())):
        assert section.to_collect and not section.figures and not section.tables
