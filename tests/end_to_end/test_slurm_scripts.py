"""The scripts of deploy/slurm, run by a real Slurm on nodes with the fake NVML."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.collector.outlets.services import DEPLOY, Slurm
from tests.fake_nvml import FakeNvml
from tests.rig import PRETENDING, plan_text, wait_for

NODES = {"n1": "n1", "n2": "n2"}


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


class Installation:
    """In place of /opt/seatrial. Its command gives each Slurm node a machine of its own."""

    def __init__(self, rig):
        self.folder, self.bin = rig.folder, rig.folder / "bin"
        self.fakes = {name: FakeNvml(rig.folder / name, 4) for name in NODES}
        self.bin.mkdir()
        (self.folder / "kernel").touch()
        (self.bin / "python").symlink_to(sys.executable)
        write_script(self.bin / "logger", f'#!/bin/sh\necho "$@" >>{self.folder}/syslog\n')
        write_script(
            self.bin / "seatrial",
            f"""#!/bin/sh
            node={self.folder}/$SLURMD_NODENAME
            export LD_LIBRARY_PATH=$node/lib FAKE_NVML_STATE=$node/state
            case $1 in agent | check) set -- "$@" --system-root $node/root --kernel-log $node/../kernel; esac
            exec {shlex.join(PRETENDING)} "$@"
            """,
        )

    def script(self, name):
        text = (DEPLOY / "slurm" / name).read_text()
        for shipped, own in {
            "/opt/seatrial/bin": str(self.bin),
            "/var/lib/seatrial-check": f"{self.folder}/$SLURMD_NODENAME/home",
            "export PATH=": f"export PATH={self.bin}:",
            "listen=0.0.0.0": "listen=127.0.0.1",
        }.items():
            text = text.replace(shipped, own)
        assert "0.0.0.0" not in text
        return write_script(self.folder / name, text)


@pytest.fixture
def installation(rig):
    return Installation(rig)


def submit(slurm, folder, *arguments):
    (scratch := folder / "scratch").mkdir(exist_ok=True)
    return slurm.run(
        "sbatch", "--parsable", *map(str, arguments), cwd=folder, environment={"TMPDIR": scratch}
    )


def wait_job(slurm, job):
    wait_for(lambda: slurm.job(job)["JobState"] in ("COMPLETED", "FAILED", "CANCELLED"), f"job {job}")
    return slurm.job(job)["ExitCode"]


def test_the_prolog_drains_a_node_for_a_fault_and_for_nothing_less(installation):
    folder = installation.folder
    installation.fakes["n1"].update(0, temperature_c=88)
    plain = subprocess.run(
        [installation.bin / "seatrial", "check", "--json"],
        env={"SLURMD_NODENAME": "n1", "SEATRIAL_HOME": folder},
        capture_output=True,
    )
    assert plain.returncode == 1 and b'"warning"' in plain.stdout
    installation.fakes["n2"].update(3, remap_failed=True)
    with Slurm(NODES, f"Prolog={installation.script('prolog.sh')}") as slurm:
        jobs = {name: submit(slurm, folder, "-w", name, "--wrap", f"touch ran-on-{name}") for name in NODES}

        assert wait_job(slurm, jobs["n1"]) == "0:0"
        assert wait_for(slurm.drained, "the drain") == ["n2"]
        assert not (folder / "ran-on-n2").exists() and "row_remap" in (folder / "syslog").read_text()

        write_script(installation.bin / "seatrial", f"#!{sys.executable}\nimport a_broken_installation\n")
        assert wait_job(slurm, submit(slurm, folder, "-w", "n1", "--wrap", "true")) == "0:0"
        assert slurm.drained() == ["n2"] and "starts unchecked" in (folder / "syslog").read_text()


def test_the_health_check_drains_with_the_reason_and_keeps_an_administrators(installation):
    script = installation.script("health-check.sh")
    with Slurm(NODES, f"HealthCheckProgram={script} HealthCheckInterval=3") as slurm:
        # So that its scontrol can reach no other Slurm.
        export = f"export SLURM_CONF={slurm.environment['SLURM_CONF']} PATH="
        write_script(script.with_suffix(".new"), script.read_text().replace("export PATH=", export)).replace(
            script
        )
        slurm.update("n1", "State=DRAIN", "Reason=new cables")
        for fake in installation.fakes.values():
            fake.update(3, remap_failed=True)

        wait_for(lambda: "DRAIN" in slurm.state("n2"), "the drain")
        slurm.run(script, environment={"SLURMD_NODENAME": "n1"})

        assert slurm.reason("n2").startswith("seatrial check: localhost/gpu3 row_remap: ")
        assert slurm.reason("n1") == "new cables"


def test_the_sbatch_example_tests_the_allocated_cards_alone_and_leaves_nothing(rig, installation):
    folder = installation.folder
    with Slurm(NODES) as slurm:
        # Someone else's job has the first two cards of n2. One of them is faulty, which is not our affair.
        other = submit(slurm, folder, "-w", "n2", "--gpus", 2, "--wrap", "sleep 300")
        wait_for(lambda: slurm.job(other)["JobState"] == "RUNNING", "the other job")
        installation.fakes["n2"].update(0, remap_failed=True)
        example = ("--gpus-per-node=2", "--cpus-per-task=1", installation.script("acceptance.sbatch"))

        job = submit(slurm, folder, *example, rig.plan(plan_text("matmul")))
        status = wait_job(slurm, job)

        assert status == "0:0", (folder / f"slurm-{job}.out").read_text()
        report = (folder / f"seatrial-{job}.html").read_text()
        tested = set(re.findall(r"\bn[12]/gpu\d", report))
        assert tested == {"n1/gpu0", "n1/gpu1", "n2/gpu2", "n2/gpu3"}
        assert (slurm.processes_of(job), list((folder / "scratch").iterdir())) == ([], [])

        job = submit(slurm, folder, *example, rig.plan(plan_text("matmul", iterations=5000)))
        output = folder / f"slurm-{job}.out"
        wait_for(lambda: output.exists() and "matmul: measuring" in output.read_text(), "the run")
        slurm.run("scancel", job)
        wait_job(slurm, job)

        assert (slurm.processes_of(job), list((folder / "scratch").iterdir())) == ([], [])
