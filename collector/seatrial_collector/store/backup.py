"""A copy of a store, taken while its collector goes on writing."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_collector.store.opening import connect_reader


def back_up(store: Path, copy: Path) -> None:
    """The copy is one consistent moment, private, and either whole or absent."""
    try:
        store.open("rb").close()
    except OSError as error:
        hint = "run this as the collector's user on its machine, or give --store"
        raise InputError(f"cannot read the store {store}: {error.strerror}; {hint}") from None
    try:
        if copy.exists():
            raise InputError(f"{copy} exists: name a new file")
        with tempfile.TemporaryDirectory(dir=copy.parent, prefix=".seatrial-backup-") as folder:
            draft = Path(folder) / copy.name
            draft.touch(mode=0o600)
            with closing(connect_reader(store)) as connection:
                connection.execute("VACUUM INTO ?", (str(draft),))
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(copy)
    except OSError as error:
        raise InputError(f"cannot write {copy}: {error.strerror}") from None
    except sqlite3.Error as error:
        raise InputError(f"cannot copy {store} to {copy}: {error}") from None
