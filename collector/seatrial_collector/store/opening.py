"""Takes a store for one collector, and brings it up to date."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database

from seatrial_analysis.errors import InputError
from seatrial_collector.store.schema import migrations


class StoreInUse(InputError):
    pass


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """The kernel drops the lock with its holder, even after `kill -9`."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path.with_name(path.name + ".lock"), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"cannot use the store {path}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreInUse(f"another collector is using the store {path}") from None
        yield
    finally:
        os.close(descriptor)


def connect_reader(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)


def connect_writer(path: Path) -> sqlite3.Connection:
    try:
        if path.exists():
            _refuse_foreign(path)
        else:
            path.touch(mode=0o600)
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        # Takes effect in a new file only. Deleting a run can then give its space back.
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        # An acknowledged result has to outlive a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
        migrations.apply(Database(connection, execute_plugins=False))
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"cannot open the store {path}: {error}") from None
    return connection


def _refuse_foreign(path: Path) -> None:
    """Looks without writing: a store that is refused stays as it was, byte for byte."""
    # Even a reader creates the files of a write-ahead log, unless told that there is none.
    options = "mode=ro" if path.with_name(path.name + "-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)) as connection:
        db = Database(connection, execute_plugins=False)
        tables = set(db.table_names()) - {migrations.migrations_table}
        applied = {migration.name for migration in migrations.applied(db)}
    if tables and not applied:
        raise InputError(f"{path} is some other program's database, not a Seatrial store")
    known = {migration.name for migration in migrations.pending(Database(memory=True))}
    if unknown := sorted(applied - known):
        raise InputError(
            f"the store {path} is from a newer release (it has migration {unknown[0]!r}), "
            "and is left untouched: upgrade Seatrial"
        )
