"""What the probes remember, in a file. It is a help, never a need: without it they start afresh."""

import contextlib
import json
import logging
import os
from collections.abc import Collection
from pathlib import Path

from seatrial_agent.health.probe import Memory

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


class MemoryFile:
    def __init__(self, path: Path | None, boot: str) -> None:
        self.error: str | None = None
        self._path, self._boot = path, boot
        self._memories: dict[str, Memory] = {}
        if path:
            try:
                self._load(path)
            except FileNotFoundError:
                pass
            except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                self._memories = {}
                log.warning("cannot read %s (%s): the health checks start afresh", path, error)
        self._texts = {name: _as_text(memory) for name, memory in self._memories.items()}

    def of(self, name: str) -> Memory:
        return self._memories.setdefault(name, Memory())

    def save(self, in_use: Collection[str]) -> None:
        """Those `in_use` by a thread are written as they were last time."""
        if self._path is None:
            return
        self._texts |= {
            name: _as_text(memory) for name, memory in self._memories.items() if name not in in_use
        }
        entries = ",".join(f"{json.dumps(name)}:{text}" for name, text in self._texts.items())
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            draft.write_text(
                f'{{"version":{FORMAT_VERSION},"boot":{json.dumps(self._boot)},"probes":{{{entries}}}}}'
            )
            draft.replace(self._path)
            self.error = None
        except OSError as error:
            self.error = f"cannot write {self._path}: {error.strerror}"
            with contextlib.suppress(OSError):
                draft.unlink()

    def _load(self, path: Path) -> None:
        document = json.loads(path.read_bytes())
        if document["version"] != FORMAT_VERSION:
            raise ValueError("it is from a newer release")
        for name, (of_boot, lasting) in document["probes"].items():
            self._memories[name] = Memory(
                dict(of_boot) if document["boot"] == self._boot else {}, dict(lasting)
            )


def _as_text(memory: Memory) -> str:
    return json.dumps([memory.of_boot, memory.lasting])
