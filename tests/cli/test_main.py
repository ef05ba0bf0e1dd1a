import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from seatrial_cli.main import app

DOCS = Path(__file__).parents[2] / "docs"


def commands(command, path=()):
    below = getattr(command, "commands", {})
    nested = [found for name, each in below.items() for found in commands(each, (*path, name))]
    return [pytest.param(path, command, id=" ".join(path)), *nested]


@pytest.mark.parametrize(("path", "command"), commands(typer.main.get_command(app)))
def test_every_command_has_an_example_and_is_documented(path, command):
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    flags = [p.opts[0] for p in command.params if p.opts[0].startswith("--") and not p.hidden]

    assert f"seatrial {' '.join(path)}" in command.help
    assert " ".join(path) in (DOCS / "commands.md").read_text()
    assert [flag for flag in flags if flag not in manual] == []
    assert [p.name for p in command.params if not (p.help or p.hidden)] == []
    cut_short = re.findall(r".*\w\W?\.\.\.$", CliRunner().invoke(app, [*path, "--help"]).output, re.MULTILINE)
    assert [line for line in cut_short if not line.startswith("Usage")] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ru", ["run", "runs"]),
        ("analyze k", ["knee"]),
        ("run --ret", ["--retest"]),
        ("run --rule ", ["robust", "sigma"]),
        ("run --plan a", ["acceptance", "april.toml"]),
        ("run --plan plans/", []),
        ("plan b", ["burn-in"]),
        ("report l", ["last"]),
        ("report last --format j", ["json", "junit"]),
    ],
)
def test_the_shell_completes(typed, offered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "april.toml").touch()
    words = {"COMP_WORDS": f"seatrial {typed}", "COMP_CWORD": str(len(typed.split(" ")))}

    result = CliRunner().invoke(
        app, prog_name="seatrial", env={"_SEATRIAL_COMPLETE": "complete_bash"} | words
    )

    assert result.output.split() == offered


def test_a_detached_collector_outlives_the_command_until_it_is_stopped(rig):
    started = rig.seatrial("collector", "--listen", "127.0.0.1:0", "--detach")

    assert started.returncode == 0 and f"{rig.state}/join.toml" in started.stdout
    assert rig.json("nodes", "--collector", rig.state / "operator.toml") == {"nodes": []}
    with (rig.state / "collector.log").open("a") as log:
        log.write("a long day\n" * 100_000)
    assert "did not start: another collector" in rig.refused("collector", "--detach")
    assert not (rig.state / "collector.log.1").exists()
    assert rig.seatrial("collector", "--stop").stdout == "The collector has stopped.\n"
    assert rig.processes() == [] and "stopping on SIGTERM" in rig.logs()
    assert rig.seatrial("collector", "--stop").stdout == "The collector was not running.\n"


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("seatrial_cli.main", {"grpc", "numpy", "pydantic", "torch"}),
        ("seatrial_agent.agent, seatrial_collector.server, seatrial_simulator.fleet", {"torch"}),
    ],
)
def test_heavy_libraries_stay_out(modules, absent):
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert not absent & set(loaded.stdout.split())


def test_findings_says_that_no_collector_was_watching(rig):
    answer = rig.json("findings")

    assert answer["verdict"] == "incomplete"
    assert "`seatrial collector` is not running here" in answer["summary"]
