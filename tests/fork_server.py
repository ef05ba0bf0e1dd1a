"""Starts Python programs by forking a server that has done their imports, which are most of a test's work.

Such a program is a true child of whoever asked for it, with its own environment, streams and exit status.
Only /proc shows the server's command line and environment; its name there is the end of its last argument.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from subprocess import DEVNULL, PIPE

SERVER_NAME = "fork server"
_PACKAGES = ("agent", "analysis", "cli", "collector", "formats", "proto", "simulator")
_COMM = Path("/proc/self/comm")
_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_CHILD_SUBREAPER = 36
_MAX_REQUEST_BYTES = 1 << 20
_READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_PRELOAD")
_ColdPopen = subprocess.Popen


class ForkServer:
    def __init__(self, channel):
        self._channel, self._lock = channel, threading.Lock()
        self._environment = dict(os.environ)

    def can_run(self, command, environment):
        """Not where an option or a variable would make Python start otherwise."""
        match _without_safe_path(command):
            case [sys.executable, first, *_] if first in ("-m", "-c") or first.endswith(".py"):
                changed = set(environment.items()) ^ set(self._environment.items())
                return not any(name.startswith(_READ_AT_START) for name, _ in changed)
        return False

    def fork(self, request, streams):
        """The server lets go of the new process, and so it falls to us."""
        with self._lock:
            _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
            try:
                socket.send_fds(self._channel, [json.dumps(request, default=str).encode()], streams)
                answer = self._channel.recv(32)
            finally:
                _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
        if not answer.isdigit():
            raise OSError(f"the fork server could not start {request['command']}")
        return int(answer)


@functools.cache
def fork_server(*, torch):
    """With `torch`, it has also loaded the libraries of the models, and torch has one thread."""
    ours, theirs = _channel()
    # What the libraries read as they load. The programs set these too, but here that would be too late.
    early = {"GRPC_VERBOSITY": "NONE", "GRPC_ENABLE_FORK_SUPPORT": "0", "HF_HUB_OFFLINE": "1"}
    early |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with theirs:
        process = _ColdPopen(
            [sys.executable, "-P", __file__, str(theirs.fileno()), *["torch"] * torch],
            env=os.environ | early,
            stdin=DEVNULL,
            stdout=DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(lambda: (process.kill(), process.wait()))
    return ForkServer(ours)


def is_forked(process):
    return __file__ in process.cmdline()


class ForkedPopen(_ColdPopen):
    """Starts from cold what the server cannot run. `prefix` may choose a namespace, cores and a priority."""

    def __init__(self, command, *, server, prefix=(), **options):
        environment = dict(os.environ if options.get("env") is None else options["env"])
        self._server = server if server and server.can_run(command, environment) else None
        with _started_with(prefix if self._server else ()) as neighbour:
            self._request = {
                "command": list(map(str, command)),
                "environment": environment,
                "folder": options.get("cwd") or Path.cwd(),
                "neighbour": neighbour,
                "session": options.get("start_new_session"),
                "group": options.get("process_group"),
            }
            super().__init__([*prefix, *command] if prefix else command, **options)

    def _execute_child(self, *arguments):
        if not self._server:
            return super()._execute_child(*arguments)
        pipes = theirs_in, _, _, theirs_out, _, theirs_error = arguments[10:16]
        streams = [own if fd < 0 else fd for own, fd in enumerate((theirs_in, theirs_out, theirs_error))]
        self.pid = self._server.fork(self._request, streams)
        self._child_created = True
        return self._close_pipe_fds(*pipes)


def _channel():
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _without_safe_path(command):
    words = list(map(str, command))
    return words[:1] + words[2:] if words[1:2] == ["-P"] else words


@contextlib.contextmanager
def _started_with(prefix):
    """The id of a process that the prefix has placed."""
    if not prefix:
        yield None
        return
    with _ColdPopen([*prefix, "sh", "-c", "echo; read _"], stdin=PIPE, stdout=PIPE) as process:
        assert process.stdout.readline(), f"{prefix} failed"
        yield process.pid


def _join(pid):
    os.sched_setaffinity(0, os.sched_getaffinity(pid))
    os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, pid))
    for kind in ("net", "mnt"):
        if not (path := Path(f"/proc/{pid}/ns/{kind}")).samefile(f"/proc/self/ns/{kind}"):
            with path.open() as namespace:
                if _LIBC.setns(namespace.fileno(), 0):
                    raise OSError(ctypes.get_errno(), f"cannot enter {path}")


def _load(*, torch):
    names = ["boto3", "seatrial_workloads.catalogue", "seatrial_workloads.worker"]
    for package in _PACKAGES:
        path = importlib.import_module(f"seatrial_{package}").__path__
        names += [each.name for each in pkgutil.walk_packages(path, f"seatrial_{package}.", lambda _: None)]
    if torch:
        from seatrial_workloads.models import MODELS

        names += ["torch._dynamo", "seatrial_workloads.training", "seatrial_workloads.team"]
        names += [library for model in MODELS.values() for library in model.small.libraries]
    for name in names:
        if not name.endswith("__main__"):
            with contextlib.suppress(Exception):  # the program that needs it will say why
                importlib.import_module(name)


def _serve(channel):
    """Returns only in a new process, with what was asked of it."""
    while True:
        try:
            message, streams, *_ = socket.recv_fds(channel, _MAX_REQUEST_BYTES, 3)
        except ConnectionError:
            message = None
        if not message:
            os._exit(0)
        request, (told, tell) = json.loads(message), os.pipe()
        if not (go_between := os.fork()):
            channel.close()
            _detach(request, streams, tell)
            os.close(told)
            return request
        for each in (*streams, tell):
            os.close(each)
        os.waitpid(go_between, 0)
        with os.fdopen(told, "rb") as answer, contextlib.suppress(ConnectionError):
            channel.send(answer.read() or b"failed")


def _detach(request, streams, tell):
    """Forks again, so that the process has its place and name by the time that it changes parents."""
    for own, stream in enumerate(streams):
        os.dup2(stream, own)
        os.close(stream)
    if request["neighbour"]:
        _join(request["neighbour"])
    os.chdir(request["folder"])
    _COMM.write_bytes(os.fsencode(request["command"][-1].rpartition(".")[2] or "python"))
    if pid := os.fork():
        if request["group"] is not None:
            os.setpgid(pid, request["group"])
        os.write(tell, b"%d" % pid)
        os._exit(0)
    os.close(tell)
    if request["session"]:
        os.setsid()


def _become(request):
    os.environ.clear()
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    for own, name in enumerate(("stdin", "stdout", "stderr")):
        old, buffering = getattr(sys, name), 1 if name == "stderr" else -1
        new = open(own, old.mode, buffering, old.encoding, old.errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def _is_command(words):
    """`seatrial`, or the one of pretend_worker.py."""
    return words[2:3] in (["seatrial_cli"], ["seatrial"])


def _is_helper(words):
    """Not a probe: the loader finds its NVML by the environment that a process began with."""
    return "".join(words[2:3]).endswith(("worker", ".cleaner"))


def _fork_for_children():
    """Leaves a copy of the server for a command's own workers and daemons. Returns a request in those."""
    ours, theirs = _channel()
    name = _COMM.read_bytes()
    _COMM.write_text(SERVER_NAME)  # before the fork, so that it never has another
    if not os.fork():
        ours.close()
        with Path(os.devnull).open("r+") as nothing:
            for own in range(3):
                os.dup2(nothing.fileno(), own)
        return _serve(theirs)
    _COMM.write_bytes(name.rstrip())
    theirs.close()
    server = ForkServer(ours)

    class Popen(ForkedPopen):
        def __init__(self, command, **options):
            words = _without_safe_path(command)
            forked = _is_command(words) or _is_helper(words)
            super().__init__(command, server=server if forked else None, **options)

    subprocess.Popen = Popen
    return None


def _run(words):
    match words[1:]:
        case ["-m", module, *arguments]:
            sys.argv[:] = module, *arguments
            if module != "seatrial_cli":
                sys.modules.pop(module, None)
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *arguments]:
            sys.argv[:] = "-c", *arguments
            exec(code, {"__name__": "__main__"})
        case script, *arguments:
            sys.argv[:] = script, *arguments
            runpy.run_path(script, run_name="__main__")


def main():
    gc.disable()
    _load(torch="torch" in sys.argv)
    gc.freeze()  # else each program's collector would visit, and so copy, all of it
    gc.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    request = _serve(socket.socket(fileno=int(sys.argv[1])))
    while request:
        _become(request)
        words = _without_safe_path(request["command"])
        request = _fork_for_children() if _is_command(words) else None
    _run(words)


if __name__ == "__main__":
    main()
