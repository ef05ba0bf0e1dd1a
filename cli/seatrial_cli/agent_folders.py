"""Each agent's own folder, for its spool, and the lock that says it is running."""

import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_cli.home import private_folder, state_folder
from seatrial_workloads.storage.locations import check_location

# No node can have this name.
AUTOMATIC = "_automatic"
MOST_ALLOWED_LOCATIONS = 64
_ALLOWED_STORAGE = "allowed-storage"
_FLOCK = struct.Struct("hhqqi4x")  # on 64-bit Linux


@contextmanager
def claim(name: str, address: str) -> Iterator[Path]:
    folder = private_folder(state_folder() / "agents" / name)
    try:
        descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"cannot use the folder {folder}: {error.strerror}") from None
    try:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise InputError(f"an agent called {name} is already running on this machine") from None
        with suppress(OSError):  # a full disk must not keep an agent from starting
            os.ftruncate(descriptor, 0)
            os.write(descriptor, address.encode())
        yield folder
    finally:
        os.close(descriptor)


def allow_storage_here(locations: Sequence[str]) -> None:
    """Adds to where the automatic agent may write. An agent that was started by hand never reads it."""
    latest = dict.fromkeys([*map(check_location, locations), *storage_allowed_here()])
    text = "".join(f"{location}\n" for location in list(latest)[:MOST_ALLOWED_LOCATIONS])
    folder = private_folder(state_folder() / "agents" / AUTOMATIC)
    draft = folder / f"{_ALLOWED_STORAGE}.{os.getpid()}"
    try:
        draft.touch(0o600)
        draft.write_text(text, "utf-8")
        draft.replace(folder / _ALLOWED_STORAGE)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot use the folder {folder}: {error.strerror}") from None


def storage_allowed_here() -> list[str]:
    try:
        return (state_folder() / "agents" / AUTOMATIC / _ALLOWED_STORAGE).read_text("utf-8").splitlines()
    except FileNotFoundError:
        return []


def running_pid(name: str) -> int | None:
    """The kernel names the lock's holder, so the id is never stale."""
    try:
        with (state_folder() / "agents" / name / "lock").open("rb") as lock:
            answer = fcntl.fcntl(lock, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, *_, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid) or -1


def running_agents(address: str) -> list[str]:
    """The folders of this machine's agents that work for that collector."""
    locks = sorted((state_folder() / "agents").glob("*/lock"))
    return [
        lock.parent.name for lock in locks if running_pid(lock.parent.name) and lock.read_text() == address
    ]
