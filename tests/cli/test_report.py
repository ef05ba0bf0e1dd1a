import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from seatrial_analysis.errors import InputError
from seatrial_cli.main import app
from tests.formats.runs import fleet

STARTS = {"html": "<!DOCTYPE", "markdown": "# Seatrial", "csv": "record,", "json": "{", "junit": "<?xml"}


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """What a stand-in collector was asked for. The working folder is empty."""
    calls = []

    def run(name, *, rule):
        calls.append((name, rule))
        return fleet(4)

    client = contextlib.nullcontext(SimpleNamespace(run=run))
    monkeypatch.setattr("seatrial_cli.commands.report.connect", lambda collector: client)
    monkeypatch.chdir(tmp_path)
    return calls


def report(*arguments):
    result = CliRunner().invoke(app, ["report", *arguments], catch_exceptions=False)
    assert result.exit_code == 0  # though the run is abnormal
    return result


def files():
    return sorted(path.name for path in Path().iterdir())


def test_with_no_options_it_writes_a_page_and_says_so(asked):
    assert "seatrial-run-7.html" in report().stderr
    assert (files(), asked) == (["seatrial-run-7.html"], [("last", None)])


@pytest.mark.parametrize(
    ("ending", "name"),
    [
        ("HTML", "html"),
        ("htm", "html"),
        ("md", "markdown"),
        ("Csv", "csv"),
        ("json", "json"),
        ("xml", "junit"),
    ],
)
def test_the_ending_or_the_option_picks_the_format(asked, ending, name):
    assert report("3", "--output", f"r.{ending}", "--rule", "sigma").stdout == ""
    assert Path(f"r.{ending}").read_text().startswith(STARTS[name])
    assert report("--format", name).stdout_bytes == Path(f"r.{ending}").read_bytes()
    assert (files(), asked[0]) == ([f"r.{ending}"], ("3", "sigma"))


def test_standard_output_is_markdown_unless_asked_otherwise(asked):
    assert report("--output", "-").stdout.startswith(STARTS["markdown"])
    assert report("--json").stdout.startswith(STARTS["json"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--output", "r.pdf"], "names no format"),
        (["--output", ""], "names no format"),
        (["--format", "pdf"], "no report format"),
        (["--format", "csv", "--json"], "different formats"),
        (["--format", "csv", "--output", "r.html"], "means html"),
        (["--output", "absent/r.html"], "there is no folder"),
        (["--output", "folder.html"], "it is a folder"),
        (["--output", "pipe.html"], "not a plain file"),
        (["--output", "r" * 300 + ".html"], "too long"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(asked, arguments, cause):
    Path("folder.html").mkdir()
    os.mkfifo("pipe.html")
    with pytest.raises(InputError, match=cause):
        report(*arguments)
    assert (asked, files()) == ([], ["folder.html", "pipe.html"])


def test_a_full_disk_leaves_the_old_report(asked, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("r.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        report("--output", "r.html")
    assert (files(), Path("r.html").read_text()) == (["r.html"], "old")


def test_a_link_and_a_private_mode_survive(asked):
    Path("real").touch(0o600)
    Path("r.md").symlink_to("real")
    report("--output", "r.md")
    assert Path("real").read_text().startswith(STARTS["markdown"])
    assert Path("real").stat().st_mode & 0o777 == 0o600


def test_help_loads_no_heavy_library():
    script = "import sys, seatrial_cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"jinja2", "numpy", "grpc"} & set(loaded.stdout.split())


def test_a_simulated_run_from_end_to_end(rig):
    rig.json("simulate", "--nodes", 3, "--plan", "quick", "--fault", "slow:sim0001/gpu2=0.1")
    assert rig.seatrial("report").returncode == 0
    page = (rig.folder / "seatrial-run-1.html").read_text()
    assert "sim0001/gpu2" in page
    assert "SIMULATED" in page
    assert json.loads(rig.seatrial("report", "--json").stdout) == rig.json("show")
    assert "9" in rig.refused("report", 9)


def test_an_archives_ending_points_to_the_option(asked):
    with pytest.raises(InputError, match="add --rma"):
        report("--output", "x.zip")
