"""Each agent's own folder, for its spool, and the lock that says it is running."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_cli.home import private_folder, state_folder

# No node can have this name.
AUTOMATIC = "_automatic"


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


def running_agents(address: str) -> list[str]:
    """The folders of this machine's agents that work for that collector."""
    names = []
    for path in sorted((state_folder() / "agents").glob("*/lock")):
        with path.open("r+") as lock:
            try:
                os.lockf(lock.fileno(), os.F_TEST, 0)
            except OSError:
                if lock.read() == address:
                    names.append(path.parent.name)
    return names
