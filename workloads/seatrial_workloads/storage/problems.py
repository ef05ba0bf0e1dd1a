"""Tells from a system call's error what is wrong with a target."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage.store import StorageError

_PROBLEMS = {
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR), Problem.MISSING),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS, errno.EKEYEXPIRED), Problem.DENIED),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), Problem.FULL),
    **dict.fromkeys(
        (errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENOTCONN, errno.ESHUTDOWN),
        Problem.UNREACHABLE,
    ),
}
# The node has run out of these, which is no fault of the target.
_OF_THE_NODE = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)
# Nothing else that a worker does gives these.
_ONLY_OF_STORAGE = (errno.EIO, errno.ESTALE, errno.EDQUOT, errno.EREMOTEIO, errno.EUCLEAN)


@contextmanager
def storage_errors(what: str) -> Iterator[None]:
    """Turns an OSError into a StorageError. `what` begins its message, as in "cannot read /data"."""
    try:
        yield
    except OSError as error:
        if error.errno in _OF_THE_NODE:
            raise
        raise _explain(what, error) from error


def escaped_from(place: str, error: OSError) -> StorageError | None:
    """For an error that nobody caught, where it is clear that the target gave it."""
    named = error.filename is not None and f"/{place.rpartition('/')[2]}/" in f"{error.filename}/"
    if named and error.errno not in _OF_THE_NODE:
        return _explain(f"cannot use {place}", error)
    if error.filename is None and error.errno in _ONLY_OF_STORAGE:
        return _explain(f"cannot use {place}", error)
    return None


def _explain(what: str, error: OSError) -> StorageError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return StorageError(_PROBLEMS.get(error.errno or 0, Problem.IO_ERROR), f"{what}: {cause}")
