import json

import pytest
from typer.testing import CliRunner

from seatrial_analysis.errors import InputError
from seatrial_cli.main import app

NINE = "gpus,throughput\n" + "".join(f"{gpus},{100 * min(gpus, 9)}\n" for gpus in range(1, 13))


def knee(text, *arguments):
    result = CliRunner().invoke(
        app, ["analyze", "knee", "-", "--json", *map(str, arguments)], input=text, catch_exceptions=False
    )
    document = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "abnormal": 1, "incomplete": 3}[document["verdict"]]
    return document


def test_an_answer_passes_with_or_without_a_knee():
    found, none = knee(NINE), knee("gpus,throughput\n1,10\n2,20\n", "--needed-gpus", 2)
    assert (found["verdict"], found["max_gpus"], found["findings"], found["notes"]) == ("pass", 9, [], [])
    assert (none["verdict"], none["max_gpus"], none["at_least_gpus"]) == ("pass", None, 2)


def test_more_gpus_than_were_measured_are_untested_but_sized():
    document = knee("gpus,throughput\n1,10\n2,20\n", "--needed-gpus", 8, "--storage-nodes", 1)
    assert (document["verdict"], document["storage_nodes_needed"]) == ("incomplete", 4)
    assert "2 of the 8 GPUs" in document["findings"][0]["reason"]


def test_linear_scaling_of_idle_gpus_sizes_nothing():
    text = "gpus,throughput,utilization\n1,10,0.2\n2,20,0.2\n"
    document = knee(text, "--needed-gpus", 2, "--storage-nodes", 1)
    assert (document["verdict"], document["storage_nodes_needed"]) == ("incomplete", None)


def test_a_knee_under_what_is_needed_warns():
    document = knee(NINE, "--needed-gpus", 64, "--storage-nodes", 2)
    facts = [document["findings"][0][key] for key in ("state", "kind", "action", "measured", "expected")]
    assert facts == ["warning", "starved", "expand_storage", 9, 64]
    assert (document["gpus_per_storage_node"], document["storage_nodes_needed"]) == (4.5, 15)
    assert knee(NINE, "--needed-gpus", 9)["verdict"] == "pass"


def test_too_few_points_are_incomplete_with_the_same_keys():
    document = knee("gpus,throughput\n1,100\n2,\n")
    assert (document["verdict"], document["max_gpus"]) == ("incomplete", None)
    assert document.keys() == knee(NINE).keys()
    assert "line 3" in document["notes"][0]["text"]


@pytest.mark.parametrize("tolerance", ["0.1", "10%", "10 %", "0,1"])
def test_the_tolerance_is_a_share_or_per_cent(tolerance):
    assert knee(NINE, "--tolerance", tolerance)["max_gpus"] == 10


def test_a_spreadsheets_table_with_names_of_its_own():
    text = (
        "Run 4\nCards;Lustre (img/s);NVMe;Utilisation\n1;99,5;100;99%\n2;179,5;180;98,5%\n3;0;;\n4;0;320;0%\n"
    )
    document = knee(text, "--gpus", "cards", "--throughput", "lustre", "--reference", "nvme")
    assert (document["max_gpus"], document["supported"]) == (2, True)
    assert [point["expected"] for point in document["points"]] == [100, 180, 250, 320]


def test_a_default_name_may_be_given_another_role():
    document = knee(NINE.replace("throughput", "reference"), "--throughput", "reference")
    assert (document["max_gpus"], document["against"]) == (9, "")


def test_files_are_one_table(tmp_path):
    (tmp_path / "more.csv").write_text("gpus,throughput,utilization\n16,900,0.56\n")
    assert knee(NINE, tmp_path / "more.csv")["points"][-1]["utilization"] == 0.56


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (NINE, ["--tolerance", "3"], "0.03 or 3%"),
        (NINE, ["--tolerance", "nan"], "0.03 or 3%"),
        (NINE, ["--reference", "local"], "no column 'local'"),
        ("gpus,throughput,local\n1,5,\n", ["--reference", "local"], "no usable value"),
        ("gpus,throughput\n1.5,5\n", [], "line 2: 1.5"),
        ("gpus,throughput,utilization\n1,5,99\n2,9,198\n", [], "line 3: 198"),
        ("gpus,throughput,reference\n1,1 GB/s,1000 MB/s\n", [], "one unit"),
    ],
)
def test_bad_input_names_its_cause(text, arguments, words):
    with pytest.raises(InputError, match=words):
        knee(text, *arguments)


def test_the_terminal_shows_the_counts_around_the_knee():
    text = "gpus,throughput\n" + "".join(f"{gpus},{min(gpus, 194)}\n" for gpus in range(1, 501))
    lines = CliRunner().invoke(app, ["analyze", "knee", "-"], input=text).stdout.splitlines()
    assert lines[32].split() == ["200", "194", "200", "97.0%", "yes"]
    assert "436 more counts" in lines[-2]
    assert lines[-1].startswith("Verdict: PASS. It feeds 200 GPUs")
