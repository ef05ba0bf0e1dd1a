"""Reads and changes Slurm's nodes, through scontrol. Its JSON needs a plugin that many sites lack."""

import asyncio
import contextlib
import re
import shutil
from typing import Self

from seatrial_analysis.errors import InputError
from seatrial_collector.outlets.drain_plan import SlurmNode

_TIMEOUT_S = 60.0
_NAME = re.compile(r"\S+")
_HOST = re.compile(r" NodeHostName=(\S+)")
_STATE = re.compile(r"\n +State=(\S+)")
# Slurm adds who gave the reason and when, and indents its further lines more than a field.
_REASON = re.compile(r"\n +Reason=(.*(?:\n {4,}.*)*)")
_STAMP = re.compile(r" \[[^\[\]]*@[^\[\]]*\]$", re.MULTILINE)


class SlurmError(Exception):
    pass


class Scontrol:
    def __init__(self, program: str) -> None:
        self._program = program

    @classmethod
    def find(cls) -> Self:
        if (program := shutil.which("scontrol")) is None:
            raise InputError("--slurm-drain needs Slurm's scontrol, which is not on the collector's PATH")
        return cls(program)

    async def nodes(self) -> dict[str, SlurmNode]:
        # Without --all, the nodes of hidden partitions are left out.
        nodes = await asyncio.to_thread(parse_nodes, await self._run("--all", "show", "nodes"))
        if not nodes:
            raise SlurmError("scontrol lists no node")
        return nodes

    async def node(self, name: str) -> SlurmNode | None:
        return parse_nodes(await self._run("--all", "show", "node", name)).get(name)

    async def drain(self, name: str, reason: str) -> None:
        await self._run("update", f"NodeName={name}", "State=DRAIN", f"Reason={reason}")

    async def undrain(self, name: str) -> None:
        """RESUME would also bring up a node that someone has just set down."""
        await self._run("update", f"NodeName={name}", "State=UNDRAIN")

    async def _run(self, *arguments: str) -> str:
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                self._program, *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise SlurmError(f"cannot run {self._program}: {error.strerror}") from None
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                output, errors = await process.communicate()
        except TimeoutError:
            raise SlurmError(f"scontrol gave no answer in {_TIMEOUT_S:.0f} s") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            words = " ".join((errors or output).decode(errors="replace").split())[-300:]
            raise SlurmError(words or f"scontrol exited with status {process.returncode}")
        return output.decode(errors="replace")


def parse_nodes(text: str) -> dict[str, SlurmNode]:
    nodes = {}
    for record in f"\n{text}".split("\nNodeName=")[1:]:
        name, host, state = _NAME.match(record), _HOST.search(record), _STATE.search(record)
        if name and state:
            reason = _REASON.search(record)
            nodes[name[0]] = SlurmNode(
                name[0],
                host[1] if host else name[0],
                # Before 21.08, marks such as * followed the state.
                frozenset(re.findall(r"[A-Z_]+", state[1])),
                _STAMP.sub("", reason[1]).strip() if reason else "",
            )
    return nodes
