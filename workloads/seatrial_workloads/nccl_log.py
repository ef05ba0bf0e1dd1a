"""Learns from NCCL's own log which network it chose. No call of its interface tells."""

import os
import re
import socket
import sys
import tempfile
import threading
from collections.abc import MutableMapping
from pathlib import Path

_NETWORK = re.compile(r"NCCL INFO Using network (\S.{0,63})")
_VERBOSE_LEVELS = ("INFO", "TRACE")


class NcclLog:
    """Must exist before NCCL's first call. It logs to a file, since a full pipe would stall it."""

    def __init__(self, environment: MutableMapping[str, str]) -> None:
        self._network: str | None = None
        self._offset = 0
        self._lock = threading.Lock()
        self._verbose = environment.get("NCCL_DEBUG", "").upper() in _VERBOSE_LEVELS
        if not self._verbose:
            environment["NCCL_DEBUG"], environment["NCCL_DEBUG_SUBSYS"] = "INFO", "INIT"
        elif (topics := environment.get("NCCL_DEBUG_SUBSYS")) and not topics.startswith("^"):
            environment["NCCL_DEBUG_SUBSYS"] = f"{topics},INIT"
        if not environment.get("NCCL_DEBUG_FILE"):
            self._unnamed = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
            environment["NCCL_DEBUG_FILE"] = f"/proc/self/fd/{self._unnamed.fileno()}"
        fields = {"%h": socket.gethostname().partition(".")[0], "%p": str(os.getpid()), "%%": "%"}
        self._path = Path(re.sub("%[hp%]", lambda field: fields[field[0]], environment["NCCL_DEBUG_FILE"]))

    def read(self) -> str | None:
        """The network, once NCCL has named it. Passes new warnings on to standard error."""
        with self._lock:
            for line in self._new_lines():
                if self._network is None and (match := _NETWORK.search(line)):
                    self._network = match[1].strip()
                if line and (self._verbose or " NCCL INFO " not in line):
                    print(line, file=sys.stderr)
            return self._network

    def _new_lines(self) -> list[str]:
        try:
            # An operator may have named a terminal, or the very file that we would copy it to.
            if not self._path.is_file() or os.path.samestat(self._path.stat(), os.fstat(2)):
                return []
            with self._path.open("rb") as file:
                file.seek(self._offset)
                whole, newline, _ = file.read().rpartition(b"\n")
        except OSError:
            return []
        self._offset += len(whole) + len(newline)
        return whole.decode(errors="replace").splitlines()
