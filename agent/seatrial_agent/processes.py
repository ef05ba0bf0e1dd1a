"""Workers as child processes, in a process group that a warden guards."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import cast

from seatrial_agent import warden
from seatrial_agent.launcher import Exit, Listener
from seatrial_workloads import protocol
from seatrial_workloads.protocol import Event, Go, Meet, Release, Spec

LOG_TAIL_BYTES = 16 << 10
# -P: a stray torch.py in the working directory must not be imported.
WORKER_COMMAND = (sys.executable, "-P", "-m", "seatrial_workloads.worker")
# The agent sees its lease lapse first, and so never takes the warden's kill for a crash.
_WARDEN_GRACE_S = 2.0
_ABANDON_AFTER_S = 10.0
_LAST_OUTPUT_WAIT_S = 0.5
_MAX_EVENT_BYTES = 1 << 20
# Where workers and their compilers write: the agent's scratch folder, unless its environment says.
_FOLDER_VARIABLES = ("TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")

log = logging.getLogger(__name__)


class ProcessLauncher:
    def __init__(self, scratch: Path, command: Sequence[str]) -> None:
        """`scratch` is this agent's alone. What a killed agent left there is removed."""
        self._scratch = scratch
        self._command = command
        shutil.rmtree(scratch, ignore_errors=True)

    async def launch(self, specs: Sequence[Spec], listener: Listener, until_s: float) -> "ProcessCrew":
        leader = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", warden.__file__, repr(until_s + _WARDEN_GRACE_S)),
            stdin=PIPE,
            stdout=DEVNULL,
            process_group=0,
        )
        crew, cache = ProcessCrew(leader), self._scratch / "cache"
        with contextlib.suppress(OSError):  # most work needs none, and goes on with a full disk
            cache.mkdir(parents=True, exist_ok=True)
        environment = dict.fromkeys(_FOLDER_VARIABLES, str(cache)) | dict(os.environ)
        try:
            for spec in specs:
                if spec.world_size > 1 and not spec.rendezvous:
                    spec = replace(spec, rendezvous=f"file://{crew.folder(self._scratch)}/rendezvous")
                await crew.start(self._command, environment, spec, listener)
        except BaseException:
            await crew.close()
            raise
        return crew


class ProcessCrew:
    def __init__(self, leader: asyncio.subprocess.Process) -> None:
        self._warden = leader
        self._workers: dict[int, _Worker] = {}
        self._folder: str | None = None

    def folder(self, scratch: Path) -> str:
        if self._folder is None:
            scratch.mkdir(parents=True, exist_ok=True)
            self._folder = tempfile.mkdtemp(dir=scratch)
        return self._folder

    async def start(
        self, command: Sequence[str], environment: dict[str, str], spec: Spec, listener: Listener
    ) -> None:
        _, worker = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Worker(spec.rank, listener),
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=environment,
            process_group=self._warden.pid,
        )
        self._workers[spec.rank] = worker
        worker.send(spec)

    def send(self, rank: int, command: Meet | Go | Release) -> None:
        self._workers[rank].send(command)

    def kill(self, rank: int) -> None:
        self._workers[rank].kill()

    def pids(self) -> list[int]:
        return [worker.pid for worker in self._workers.values() if not worker.exited.done()]

    def log(self, rank: int) -> str:
        return self._workers[rank].output.decode(errors="replace")

    def extend(self, until_s: float) -> None:
        if self._warden.stdin and not self._warden.stdin.is_closing():
            self._warden.stdin.write(f"{until_s + _WARDEN_GRACE_S!r}\n".encode())

    async def close(self) -> None:
        workers = self._workers.values()
        # The group's id is ours only while one of its members lives.
        if self._warden.returncode is None or not all(worker.exited.done() for worker in workers):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._warden.pid, signal.SIGKILL)
        await self._warden.wait()
        if workers:
            _, stuck = await asyncio.wait([worker.exited for worker in workers], timeout=_ABANDON_AFTER_S)
            if stuck:
                log.error("%d killed workers are stuck in the kernel; they are abandoned", len(stuck))
        for worker in workers:
            worker.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


class _Worker(asyncio.SubprocessProtocol):
    def __init__(self, rank: int, listener: Listener) -> None:
        self.output = bytearray()
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._rank = rank
        self._listener: Listener | None = listener
        self._unread = b""
        self._oom_kills_before = _oom_kills()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self.pid = self._transport.get_pid()

    def send(self, command: protocol.Command) -> None:
        pipe = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if not pipe.is_closing():
            pipe.write(protocol.encode(command))

    def kill(self) -> None:
        # The transport's own kill() polls, which can reap the child behind asyncio's back.
        if not self.exited.done():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self._listener = None
        self._transport.close()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._keep(data)
            return
        *lines, rest = (self._unread + data).split(b"\n")
        self._unread = rest[-_MAX_EVENT_BYTES:]
        for line in lines:
            try:
                event = protocol.decode(line)
            except ValueError:
                self._keep(line + b"\n")
                continue
            if self._listener and isinstance(event, Event):
                self._listener.on_event(self._rank, event)

    def process_exited(self) -> None:
        self.exited.set_result(None)
        # Its pipes close at once, unless a child of its own holds them.
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_WAIT_S, self._report_exit)

    def connection_lost(self, exc: Exception | None) -> None:
        self._report_exit()

    def _report_exit(self) -> None:
        listener, self._listener = self._listener, None
        status = self._transport.get_returncode()
        if listener and status is not None:
            out_of_memory = status == -signal.SIGKILL and _oom_kills() > self._oom_kills_before
            listener.on_exit(self._rank, Exit(status, out_of_memory))

    def _keep(self, data: bytes) -> None:
        self.output += data
        del self.output[:-LOG_TAIL_BYTES]


def _oom_kills() -> int:
    """How many processes the kernel has killed for want of memory."""
    try:
        counters = Path("/proc/vmstat").read_text().split()
        return int(counters[counters.index("oom_kill") + 1])
    except (OSError, ValueError):
        return 0
