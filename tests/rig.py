"""Real collectors, agents and commands, as processes with a state folder of their own."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import psutil

from seatrial_cli.home import host_name
from seatrial_proto.channels import Endpoint
from seatrial_proto.client import Client
from tests.fork_server import SERVER_NAME, ForkedPopen, fork_server, is_forked

SEATRIAL = (sys.executable, "-m", "seatrial_cli")
# The real command, whose workers report steady figures instead of computing.
PRETENDING = (sys.executable, str(Path(__file__).with_name("pretend_worker.py")), "seatrial")
_MARK = "SEATRIAL_TEST_RIG"
_POLL_S = 0.03
_TURN_S = 0.004


def wait_for(condition, what="the condition", timeout_s=90):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(_POLL_S)
    return result


def named(document):
    return {finding["subject"]: (finding["state"], finding["kind"]) for finding in document["findings"]}


def fault_options(*faults):
    return [word for fault in faults for word in ("--fault", fault)]


def plan_text(*workloads, iterations=10, iteration_seconds=0.05, stage=""):
    return "".join(
        f'[[stages]]\nworkload = "{workload}"\nramp_seconds = 0\n{stage}\n[stages.parameters]\n'
        f"iterations = {iterations}\niteration_seconds = {iteration_seconds}\nwarmup_seconds = 0.1\n"
        for workload in workloads
    )


def model_plan(*models, gpus, iterations=10, iteration_seconds=0.1, stage=""):
    listed = f"models = {json.dumps(models)}\ngpus = {gpus}\n{stage}"
    text = plan_text("scaling", iterations=iterations, iteration_seconds=iteration_seconds, stage=listed)
    return text.replace("ramp_seconds = 0\n", "")


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(process):
    """Returns once its locks and ports are free."""
    process.kill()
    process.wait()


def is_worker(process):
    with contextlib.suppress(psutil.Error):
        name = process.name() if is_forked(process) else "".join(process.cmdline()[-1:])
        return name in ("seatrial_workloads.worker", "worker")
    return False


def workers_of(agent):
    return sorted(filter(is_worker, psutil.Process(agent.pid).children()), key=lambda worker: worker.pid)


@contextlib.contextmanager
def slowed(find_processes, running_share):
    """Lets the process that is found run for `running_share()` of the time, and then its successor.

    The search stays out of its turns, which a loaded machine would otherwise stretch.
    """
    done = threading.Event()

    def pulse(process):
        while not done.wait(_TURN_S):
            process.suspend()
            done.wait(_TURN_S * (1 / running_share() - 1))
            process.resume()

    def follow():
        while not done.wait(_POLL_S):
            with contextlib.suppress(psutil.Error):
                for process in find_processes():
                    pulse(process)

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def throttled(agent, core, running_share):
    """Slows the agent's worker on that core, in any retest too."""

    def is_target(worker):
        # Its first write says that its imports are done.
        return worker.cpu_affinity() == [core] and worker.io_counters().write_chars

    return slowed(lambda: filter(is_target, workers_of(agent)), running_share)


def _wait_logged(process, pattern):
    def logged():
        assert process.poll() is None, process.log.read_text()
        return re.search(pattern, process.log.read_text())

    return wait_for(logged, f"{pattern!r} in {process.log.name}")


class Rig:
    def __init__(self, folder, *, forking=False):
        """With `forking`, commands come from the fork server, and so do their daemons and workers."""
        self.folder, self.forking = Path(folder), forking
        self.home = self.folder / "home"
        self.state = self.home / host_name()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SEATRIAL")}
        self.environment = inherited | {"SEATRIAL_HOME": str(self.home), _MARK: uuid.uuid4().hex}
        self.addresses = []
        self._started = []
        self._clients = []

    def start(self, *arguments, command=SEATRIAL, prefix=(), environment=None, torch=False):
        """Its standard output goes to `.out`, and its standard error to `.log`.

        With `torch`, forked workers find it loaded.
        """
        log = self.folder / f"{len(self._started)}-{Path(arguments[0]).stem}.log"
        with log.open("w") as stderr, log.with_suffix(".out").open("w") as stdout:
            process = ForkedPopen(
                [*command, *map(str, arguments)],
                server=fork_server(torch=torch) if self.forking else None,
                prefix=prefix,
                env=self.environment | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
            )
        process.log, process.out = log, log.with_suffix(".out")
        self._started.append(process)
        return process

    def seatrial(self, *arguments, **options):
        process = self.start(*arguments, **options)
        status = process.wait(240)
        return subprocess.CompletedProcess(
            arguments, status, process.out.read_text(), process.log.read_text()
        )

    def json(self, *arguments, **options):
        result = self.seatrial(*arguments, "--json", **options)
        assert result.stdout, result.stderr
        document = json.loads(result.stdout)
        if "verdict" in document:
            assert result.returncode == {"pass": 0, "abnormal": 1, "incomplete": 3}[document["verdict"]]
        return document

    def refused(self, *arguments, **options):
        """The one line with which a command refuses."""
        result = self.seatrial(*arguments, **options)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        (line,) = result.stderr.splitlines()
        return line

    def collector(self, *arguments, **options):
        process = self.start("collector", *arguments, **options)
        self.addresses = _wait_logged(process, r"listening on (.*)\n")[1].split(" and ")
        return process

    def client(self):
        self._clients.append(client := Client(Endpoint(self.addresses[-1])))
        return client

    def agent(self, name, *arguments, fake=None, pretend=False, environment=None, **options):
        """`fake` is a FakeNvml. Its cards cannot compute, so their workers usually `pretend`."""
        if fake:
            arguments = (*arguments, "--system-root", fake.system_root)
            environment = fake.environment | (environment or {})
        command = PRETENDING if pretend else SEATRIAL
        return self.start(
            "agent", "--name", name, *arguments, command=command, environment=environment, **options
        )

    def fleet(self, *arguments, **options):
        """A simulation that stays up."""
        process = self.start("simulate", *arguments, **options)
        _wait_logged(process, "Simulating")
        return process

    def wait_online(self, *names):
        with Client(Endpoint(self.addresses[-1])) as client:
            wait_for(lambda: set(names) <= {node.name for node in client.nodes() if node.online}, names)

    def plan(self, text):
        path = self.folder / f"plan-{uuid.uuid4().hex[:6]}.toml"
        path.write_text(text)
        return path

    def processes(self):
        """All that this rig started, and all that those started, detached or orphaned."""
        return [process for process in psutil.process_iter() if self._owns(process) and is_alive(process)]

    def _owns(self, process):
        with contextlib.suppress(psutil.Error):
            if is_forked(process):
                return Path(process.cwd()) == self.folder.resolve() and process.name() != SERVER_NAME
            return process.environ().get(_MARK) == self.environment[_MARK]
        return False

    def close(self):
        for client in self._clients:
            client.close()
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._started:
            kill(process)

    def logs(self):
        paths = sorted([*self.folder.glob("*.log"), *self.state.glob("*.log")])
        return "\n".join(f"--- {path.name}\n{path.read_text()[-3000:]}" for path in paths)


def wait_measuring(client, run):
    def measuring():
        (summary,) = (each for each in client.runs() if each.id == run)
        assert not summary.state.ended
        return any(stage.activity == "measuring" and stage.fraction > 0 for stage in summary.stages)

    wait_for(measuring, f"run {run} to measure")


def wait_ended(client, run):
    for _ in client.watch(run):
        pass
    return client.run(run)
