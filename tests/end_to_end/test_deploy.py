"""The ways of docs/deploy.md to get agents onto nodes."""

import configparser
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLUSH = (sys.executable, "-c", "from ClusterShell.CLI.Clush import main; main()")
PIP = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check")
# All nodes are this machine. Each takes another host name, and the same home.
HOST_NAME = """\
import os, socket
socket.gethostname = lambda: os.environ["PRETEND_HOST"]
"""


def succeed(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_one_line_of_clush_starts_and_stops_every_node_from_a_shared_home(rig):
    rig.collector("--listen", "127.0.0.1:0")
    nodes = ["gpu1", "gpu2", "gpu3"]
    (rig.folder / "hooks").mkdir()
    (rig.folder / "hooks/sitecustomize.py").write_text(HOST_NAME)
    seatrial = f"PRETEND_HOST=%h PYTHONPATH=hooks:$PYTHONPATH '{sys.executable}' -m seatrial_cli"

    def clush(arguments):
        line = f"{seatrial} agent {arguments}"
        result = rig.seatrial("-S", "--worker", "exec", "-w", "gpu[1-3]", line, command=CLUSH)
        return result.returncode, sorted(result.stdout.splitlines())

    def each(words):
        return [f"{node}: The agent of {node} {words}." for node in nodes]

    def online():
        return [node.name for node in rig.client().nodes() if node.online]

    start = f"--join '{rig.state}/join.toml' --detach"
    assert clush(start) == (0, each("has registered"))
    assert online() == nodes
    tokens = {path.parts[-3]: path.read_text() for path in rig.home.glob("*/tokens/*")}
    assert sorted(tokens) == nodes and len(set(tokens.values())) == 3
    assert clush(start) == (0, each("is already running"))

    assert clush("--stop") == (0, each("has stopped"))
    assert online() == []
    rig.seatrial("access", "revoke", "--nodes", "gpu2")
    assert clush(start) == (2, each("has registered")[::2])
    assert online() == ["gpu1", "gpu3"]


def test_the_wheel_installs_with_no_index_and_is_whole(rig, tmp_path):
    if not find_spec("pip"):
        pytest.skip("this environment has no pip")
    source, wheels, target = tmp_path / "source", tmp_path / "wheels", tmp_path / "environment"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for root in project["tool"]["setuptools"]["packages"]["find"]["where"]:
        shutil.copytree(ROOT / root, source / root, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    succeed(*PIP, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "-w", wheels, source)
    shutil.rmtree(source)
    venv.create(target, symlinks=True)
    (packages,) = target.glob("lib/*/site-packages")
    python, seatrial = target / "bin/python", (target / "bin/seatrial",)
    clean = {"PYTHONPATH": ""}
    pip = (*PIP, "--python", python)

    succeed(*pip, "install", "--no-index", "--no-deps", "--find-links", wheels, "seatrial", env=clean)
    # The dependencies are borrowed. A folder named so brings no editable install with it.
    (packages / "borrowed.pth").write_text("\n".join(each for each in sys.path if each.endswith("-packages")))

    where = succeed(python, "-I", "-c", "import seatrial_cli; print(seatrial_cli.__file__)")
    assert Path(where.strip()).is_relative_to(packages)
    simulate = ("simulate", "--nodes", 2, "--plan", "quick")
    assert rig.json(*simulate, command=seatrial, environment=clean)["verdict"] == "pass"


def read_unit(name):
    unit = configparser.ConfigParser(interpolation=None, strict=False)
    unit.read(ROOT / "deploy" / f"seatrial-{name}.service")
    return unit["Service"]


@pytest.mark.parametrize("name", ["collector", "agent"])
def test_systemd_accepts_the_unit(name, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = tmp_path / f"seatrial-{name}.service"
    text = (ROOT / "deploy" / unit.name).read_text()
    unit.write_text(text.replace("/opt/seatrial/bin/seatrial", sys.executable))

    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    if result.returncode and unit.name not in result.stderr:
        pytest.skip(f"systemd-analyze cannot run here: {result.stderr}")
    assert unit.name not in result.stderr


@pytest.mark.parametrize(
    ("name", "part", "refusal"),
    [
        ("collector", "seatrial_collector.server._Collector", "--plaintext"),
        ("agent", "seatrial_agent.agent.Agent", "--join=absent.toml"),
    ],
)
def test_systemd_can_tell_a_crash_from_a_refusal(rig, name, part, refusal):
    script = f"from unittest.mock import patch; patch('{part}.run', side_effect=KeyError).start()\n"
    script += "from seatrial_cli.main import main; main()"

    crash = subprocess.run([sys.executable, "-c", script, name], env=rig.environment, capture_output=True)

    assert crash.returncode == 1 and b"KeyError" in crash.stderr
    assert rig.seatrial(name, refusal).returncode == int(read_unit(name)["RestartPreventExitStatus"])
