import json

import pytest
from typer.testing import CliRunner

from seatrial_analysis.errors import InputError
from seatrial_cli.main import app

PUBLISHED = "gpus,throughput\n256,35\n64,10\n128,18\n512,69\n1024,137\n"


def scaling(text, *arguments):
    result = CliRunner().invoke(
        app, ["analyze", "scaling", "-", "--json", *map(str, arguments)], input=text, catch_exceptions=False
    )
    document = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "abnormal": 1, "incomplete": 3}[document["verdict"]]
    return document


def points(document):
    return [(point["gpus"], round(point["score"], 3), point["ideal"]) for point in document["points"]]


def test_the_published_example():
    document = scaling(PUBLISHED)
    assert points(document) == [
        (64, 0, 0),
        (128, 0.848, 1),
        (256, 1.807, 2),
        (512, 2.787, 3),
        (1024, 3.776, 4),
    ]
    assert (document["verdict"], document["findings"], document["notes"]) == ("pass", [], [])


def test_the_terminal_shows_a_table():
    result = CliRunner().invoke(app, ["analyze", "scaling", "-"], input=PUBLISHED)
    assert result.stdout.splitlines()[2].split() == ["128", "18", "0.848", "1.000", "90.0%"]


def test_a_minimum_makes_one_finding_at_the_worst_count():
    (finding,) = scaling(PUBLISHED, "--minimum-efficiency", 0.9)["findings"]
    facts = [finding[key] for key in ("subject", "state", "kind", "action", "expected")]
    assert facts == ["fleet", "warning", "poor_scaling", "check_network", 0.9]
    assert finding["measured"] == pytest.approx(137 / 160)
    assert [line.split()[0] for line in finding["evidence"]] == ["256", "512", "1,024"]


def test_exactly_the_minimum_passes():
    assert scaling("gpus,throughput\n1,0.1\n3,0.3\n", "--minimum-efficiency", 1)["verdict"] == "pass"


def test_repeats_take_their_median_and_a_wide_spread_is_noted():
    document = scaling("n;rate\n8;10\n8,0;1\n8;11\n16;20\n", "--gpus", "n", "--throughput", "rate")
    assert points(document) == [(8, 0, 0), (16, 1, 1)]
    assert "from 1 to 11" in document["notes"][0]["text"]


def test_models_are_kept_apart():
    text = "model,gpus,throughput\nA,8,10\nb,16,900\na,16,20\nb,32,900\n"
    document = scaling(text, "--minimum-efficiency", 0.9)
    assert points(document) == [(8, 0, 0), (16, 1, 1), (16, 0, 0), (32, 0, 1)]
    assert [point["model"] for point in document["points"]] == ["A", "A", "b", "b"]
    assert [finding["reason"][:8] for finding in document["findings"]] == ["b: 50.0%"]


@pytest.mark.parametrize("value", ["", "0", "-5", "NaN", "inf", "1e308", "1e-308"])
def test_a_count_with_no_usable_throughput_is_untested(value):
    document = scaling(f"gpus,throughput\n4,{value}\n8,10\n16,20\n")
    assert (document["verdict"], points(document)) == ("incomplete", [(8, 0, 0), (16, 1, 1)])
    assert "at 4 GPUs" in document["findings"][0]["reason"]
    assert "line 2 was left out" in document["notes"][0]["text"]


@pytest.mark.parametrize("rows", ["8,10\n", "8,\n"])
def test_fewer_than_two_counts_is_never_a_pass(rows):
    assert scaling(f"gpus,throughput\n{rows}")["verdict"] == "incomplete"


@pytest.mark.parametrize("gpus", ["0", "-8", "1.5", "1.024", "", "1e30", "many"])
def test_a_wrong_count_names_its_line(gpus):
    with pytest.raises(InputError, match=r"line 3: .*column 'gpus'"):
        scaling(f"gpus,throughput\n8,10\n{gpus},20\n")


@pytest.mark.parametrize("minimum", ["90", "0", "nan"])
def test_the_minimum_is_a_share(minimum):
    with pytest.raises(InputError, match="is a share"):
        scaling(PUBLISHED, "--minimum-efficiency", minimum)


def test_files_are_joined_only_when_they_agree(tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("gpus,throughput\n2048,160\n")
    assert points(scaling(PUBLISHED, other))[-1] == (2048, 4, 5)
    for text, cause in (
        ("gpus,throughput\n2048,0.16k\n", "not a number"),
        ("model,gpus,throughput\na,2048,160\n", "every file or in none"),
    ):
        other.write_text(text)
        with pytest.raises(InputError, match=cause):
            scaling(PUBLISHED, other)
