"""The places that this agent has yet to remove, as files in its state folder, so that they outlive it."""

import contextlib
import json
import logging
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

_VERSION = 1

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class Entry:
    place: str
    root: str
    profile: str
    made_at_s: float  # time.time()
    used: bool = False  # its worker is known to have written there
    # As `process_mark` gives them.
    workers: list[str] = field(default_factory=list)
    cleaner: str = ""

    @property
    def location(self) -> str:
        return self.place.rpartition("/")[0] or "/"

    @property
    def name(self) -> str:
        return self.place.rpartition("/")[2]


class Ledger:
    """A file for each place. Its first line is synced, and a later one that is whole replaces it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def entries(self) -> list[Entry]:
        entries = []
        for path in sorted(self._folder.glob("*.jsonl")):
            if entry := _read(path):
                entries.append(entry)
            else:
                log.warning("%s is damaged or from a newer release; its place is not cleaned", path)
        return entries

    def add(self, entry: Entry) -> None:
        """Raises OSError: what cannot be recorded must not be written."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._path(entry).open("x") as file:
            file.write(_line(entry))
            file.flush()
            os.fsync(file.fileno())

    def update(self, entry: Entry) -> None:
        with contextlib.suppress(OSError), self._path(entry).open("a") as file:
            file.write(_line(entry))

    def remove(self, entry: Entry) -> None:
        with contextlib.suppress(OSError):
            self._path(entry).unlink()

    def _path(self, entry: Entry) -> Path:
        return self._folder / f"{entry.name}.jsonl"


def _line(entry: Entry) -> str:
    return json.dumps({"version": _VERSION, **asdict(entry)}) + "\n"


def _read(path: Path) -> Entry | None:
    with contextlib.suppress(OSError):
        for line in reversed(path.read_bytes().splitlines()):
            with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
                fields = json.loads(line)
                if fields.pop("version") == _VERSION and (entry := Entry(**fields)).name == path.stem:
                    return entry
    return None


def process_mark(pid: int) -> str:
    """Its id and its start, which no later process shares. Empty once all its threads have ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return ""
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return ""
    return f"{pid}@{int(fields[19])}"


def still_runs(mark: str) -> bool:
    return bool(mark) and process_mark(int(mark.partition("@")[0])) == mark
