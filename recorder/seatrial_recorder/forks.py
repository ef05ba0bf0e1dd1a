"""Keeps the profiler from harming processes that are forked after it has run."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

_autograd: Any = torch.autograd


def spare_children(is_gathering: Callable[[], bool]) -> None:
    """A loader's worker that is forked inside the window would gather events for as long as it lives."""

    def stop_gathering() -> None:
        if is_gathering():
            _autograd._enable_record_function(False)

    os.register_at_fork(after_in_child=stop_gathering)
    _skip_destructors_in_children()


@cache
def _skip_destructors_in_children() -> None:
    """A C++ destructor joins a thread that the profiler leaves. A child lacks it, and hangs or aborts.

    So a child ends as multiprocessing's do, by _exit, but once Python has shut down, and with its status.
    """
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "on_exit"):  # only glibc has it
        return
    on_exit, at_exit, leave, flush = (libc[name] for name in ("on_exit", "__cxa_atexit", "_exit", "fflush"))

    def register() -> None:
        on_exit(leave, None)
        at_exit(flush, None, None)  # the last runs first

    os.register_at_fork(after_in_child=register)
