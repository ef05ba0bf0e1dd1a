"""A real Slurm, a real Prometheus and a webhook's receiver, each private to its test and on loopback."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.rig import is_alive, wait_for

DEPLOY = Path(__file__).parents[3] / "deploy"
# Slurm's daemons bind the address of their host name, so they get one of their own.
AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"


def need(*programs, packages):
    if missing := [program for program in programs if not shutil.which(program, path=_PATH)]:
        pytest.skip(f"{', '.join(missing)} is not installed (Debian: {packages})")


def free_ports(number):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)]
        return [each.getsockname()[1] for each in sockets]


def fetch(url, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
        return response.read()


def promtool(*arguments, **options):
    need("promtool", packages="prometheus")
    result = subprocess.run(["promtool", *map(str, arguments)], capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


class Slurm:
    """`nodes` gives each NodeName its NodeHostName. All have four GPUs, whose device files are /dev/null."""

    def __init__(self, nodes, settings=""):
        need("slurmctld", "slurmd", "scontrol", "munged", packages="slurmctld slurmd slurm-client munge")
        if os.geteuid() or subprocess.run([*AS_LOCALHOST, "true"], capture_output=True).returncode:
            pytest.skip("a private Slurm needs root, and a UTS namespace")
        # Not under pytest's folder, which is too deep for a socket.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        self._nodes, self._daemons = nodes, {}
        port, *ports = free_ports(1 + len(nodes))
        lines = [
            f"NodeName={name} NodeHostName={host} NodeAddr=127.0.0.1 Port={own} CPUs=2 Gres=gpu:4"
            for (name, host), own in zip(nodes.items(), ports, strict=True)
        ]
        lines += f"""
            ClusterName=test SlurmctldHost=localhost(127.0.0.1) SlurmctldPort={port} SlurmUser=root
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny AuthInfo=socket={folder}/munge.socket
            StateSaveLocation={folder}/state SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdSpoolDir={folder}/spool-%n SlurmdPidFile={folder}/%n.pid SlurmdLogFile={folder}/%n.log
            ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none MailProg=/bin/true
            SelectType=select/cons_tres SelectTypeParameters=CR_CPU GresTypes=gpu
            SlurmdParameters=config_overrides MessageTimeout=5
            SchedulerParameters=batch_sched_delay=0,sched_interval=1 ReturnToService=1 {settings}
        """.split()
        lines.append("PartitionName=all Nodes=ALL Default=YES")
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/nvidia[0-3]\n")
        for number in range(4):
            (folder / f"nvidia{number}").symlink_to(os.devnull)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

    def __enter__(self):
        try:
            parts = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
            files = [f"--{option}={self.folder}/munge.{ending}" for option, ending in parts.items()]
            self._start("munged", "munged", "--foreground", "--force", *files)
            wait_for((self.folder / "munge.socket").exists, "munged")
            self.start_controller()
            for name in self._nodes:
                self._start(name, "slurmd", "-D", "-N", name)
            wait_for(lambda: all("UNKNOWN" not in self.state(name) for name in self._nodes), "the nodes")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for daemon in self._daemons.values():
            daemon.kill()
            daemon.wait()
        for path in sorted(self.folder.glob("*.out")):
            print(f"--- {path.name}\n{path.read_text()[-1000:]}")
        shutil.rmtree(self.folder, ignore_errors=True)

    def start_controller(self):
        self._start("slurmctld", "slurmctld", "-D")
        wait_for(lambda: "is UP" in self.run("scontrol", "ping", check=False), "slurmctld")

    def stop_controller(self):
        self._daemons["slurmctld"].terminate()
        self._daemons["slurmctld"].wait()

    def run(self, *command, check=True, environment=None, **options):
        own = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH"))}
        environment = own | (environment or {}) | self.environment
        result = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
        assert not (check and result.returncode), result.stdout + result.stderr
        return result.stdout.strip()

    def update(self, name, *changes):
        self.run("scontrol", "update", f"NodeName={name}", *changes)

    def state(self, name):
        return re.search(r" State=(\S+)", self.run("scontrol", "show", "node", name))[1].split("+")

    def reason(self, name):
        return self.run("sinfo", "--noheader", "--nodes", name, "--format", "%E")

    def drained(self):
        return sorted(
            self.run("sinfo", "--noheader", "--Node", "--states", "drain", "--format", "%N").split()
        )

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", number)))

    def processes_of(self, job):
        return [each for each in self._processes() if each.info["environ"].get("SLURM_JOB_ID") == job]

    def _processes(self):
        """A job's processes leave their parents, but all inherit the path of this Slurm's configuration."""
        return [
            each
            for each in psutil.process_iter(["environ"])
            if (each.info["environ"] or {}).get("SLURM_CONF") == self.environment["SLURM_CONF"]
            and each.pid != os.getpid()
            and is_alive(each)
        ]

    def _start(self, name, *command):
        with (self.folder / f"{name}.out").open("a") as output:
            self._daemons[name] = subprocess.Popen(
                [*AS_LOCALHOST, *command],
                env={"PATH": _PATH, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
            )


class Prometheus:
    """With the shipped configuration and rules, but a second for each of their long times."""

    def __init__(self, folder, target):
        need("prometheus", packages="prometheus")
        shutil.copytree(DEPLOY / "prometheus", folder)
        for path in (folder / "prometheus.yml", folder / "seatrial-rules.yml"):
            text = re.sub(r"(interval|timeout|for): \d+[sm]", r"\1: 1s", path.read_text())
            path.write_text(text.replace("collector.example.com:9431", target))
        assert target in (folder / "prometheus.yml").read_text()
        self._folder, self._address = folder, f"127.0.0.1:{free_ports(1)[0]}"

    def __enter__(self):
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*command, f"--web.listen-address={self._address}"], cwd=self._folder, stderr=log
            )
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print((self._folder / "log").read_text()[-2000:])

    def query(self, expression):
        """Each series as its labels and value. Nothing, while Prometheus is starting."""
        assert self._process.poll() is None
        url = f"http://{self._address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            series = json.loads(fetch(url))["data"]["result"]
        except urllib.error.HTTPError as error:
            assert error.code == 503, f"{expression}: {error.read()}"
            return []
        except urllib.error.URLError:
            return []
        return [(each["metric"], float(each["value"][1])) for each in series]


class Hook:
    """Gives its `answers` first, each a status and headers, and then takes every message."""

    def __init__(self, *answers):
        self.answers, self.tries, self.messages = list(answers), [], []
        self.down = False
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, headers = hook.answers.pop(0) if hook.answers else (503 if hook.down else 200, {})
                hook.tries.append(self.path)
                if status == 200:
                    hook.messages.append(json.loads(body))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/s3cret"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def events(self, *fields):
        events = [event for message in self.messages for event in message["seatrial"]["events"]]
        return [tuple(event[name] for name in ("event", *(fields or ["id"]))) for event in events]
