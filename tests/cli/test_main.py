import subprocess
import sys
from pathlib import Path

import pytest
import typer

from seatrial_cli.main import app

DOCS = Path(__file__).parents[2] / "docs"


def leaves(command, path=()):
    if not hasattr(command, "commands"):
        return [pytest.param(path, command, id=" ".join(path))]
    return [leaf for name, each in command.commands.items() for leaf in leaves(each, (*path, name))]


@pytest.mark.parametrize(("path", "command"), leaves(typer.main.get_command(app)))
def test_every_command_has_an_example_and_is_documented(path, command):
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    flags = [p.opts[0] for p in command.params if p.opts[0].startswith("--") and not p.hidden]

    assert f"seatrial {' '.join(path)}" in command.help
    assert " ".join(path) in (DOCS / "commands.md").read_text()
    assert [flag for flag in flags if flag not in manual] == []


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
