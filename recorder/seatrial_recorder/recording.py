"""One rank's recording, from its first step to its trace. No method raises an Exception."""

import os
import socket
import statistics
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch

from seatrial_recorder import checkpoints, devices, processes
from seatrial_recorder.settings import check_settings
from seatrial_recorder.trace_file import TraceFile, check_folder, earlier_trace
from seatrial_recorder.window import Window

FORMAT = 1
_TIMED_STEPS = 50
_FEWEST_TIMED_STEPS = 3
# Each one rewrites the trace. A few show their length and their rhythm.
_MOST_LATE_CHECKPOINTS = 4
_UNMARKED = nullcontext()


class Recording:
    def __init__(self, positional: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._off = False
        self._owner: tuple[int, int] | None = None  # a process and a thread
        self._steps_done = 0
        self._stepped_s = 0.0
        self._step_times_s: deque[float] = deque(maxlen=_TIMED_STEPS)
        self._checkpoints = checkpoints.Checkpoints()
        self._late_checkpoints = 0
        self._window: Window | None = None
        self._file: TraceFile | None = None
        self._figures: dict[str, Any] = {}
        with self._guarded():
            self._settings = check_settings(positional, options)

    def step(self) -> bool:
        """Returns whether it was the first."""
        if self._off:
            self._drop_window()
            return False
        if self._file:
            self._steps_done += 1
            return False
        first = self._owner is None
        try:  # not `_guarded`, which costs more than the rest of a step outside the window
            self._owner = self._owner or _caller()
            self._require_owner()
            self._advance()
        except Exception as error:
            self._turn_off(error)
        return first

    def mark(self, name: str) -> AbstractContextManager[None]:
        return self._marked(self._window, name) if self._window and not self._off else _UNMARKED

    def begin_checkpoint(self) -> checkpoints.Beginning | None:
        if self._off or (self._file and (_caller() != self._owner or self._has_checkpoints_enough())):
            return None
        with self._guarded():
            self._require_owner()
            return checkpoints.begin()
        return None

    def end_checkpoint(self, began: checkpoints.Beginning | None, path: object) -> None:
        if began is None or self._off:
            return
        with self._guarded():
            self._require_owner()
            self._checkpoints.add(began, path, self._steps_done)
            if self._file:
                self._late_checkpoints += 1
                self._file.rewrite(self._figures | self._checkpoints.figures())

    def close(self) -> None:
        is_child = self._owner is not None and self._owner[0] != os.getpid()
        if self._steps_done and not (self._off or self._file or is_child):
            first, last = self._settings.start, self._settings.start + self._settings.steps - 1
            cause = (
                f"the loop ended after {self._steps_done} steps, and the window is steps {first} to {last}"
            )
            self._turn_off(RuntimeError(f"{cause}: lower `start` or `steps`"))
        self._off = True
        self._drop_window()

    def _advance(self) -> None:
        start, now_s = self._settings.start, time.perf_counter()
        done = self._steps_done = self._steps_done + 1
        if done == 1:
            check_folder(self._settings.folder)
            if earlier := earlier_trace(self._settings.folder, _place_in_job()[0]):
                _warn(
                    f"seatrial_recorder: {earlier} is an earlier trace of this rank. The new one goes beside "
                    "it, and `seatrial profile` refuses the two together: give each job its own folder."
                )
        elif done < start:
            self._step_times_s.append(now_s - self._stepped_s)
        self._stepped_s = now_s
        if done == start - 1:
            self._gpu = devices.gpu_in_use()
            self._window = Window(self._gpu, self._turn_off)
            self._window.warm_up()
        elif window := self._window:
            if done == start:
                self._tree, self._energy_j = processes.read_tree(), devices.energy_j(self._gpu)
                window.start()
                self._began_s = time.perf_counter()
            if done < start + self._settings.steps:
                window.begin_step(done)
            else:
                self._finish(window, now_s - self._began_s)

    def _finish(self, window: Window, seconds: float) -> None:
        window.end_step()
        steps, timed_s = self._settings.steps, self._step_times_s
        rank, world_size = _place_in_job()
        self._figures = {
            "format": FORMAT,
            "rank": rank,
            "world_size": world_size,
            "host": socket.gethostname(),
            "steps": steps,
            "seconds": seconds,
            "unprofiled_step_s": statistics.median(timed_s) if len(timed_s) >= _FEWEST_TIMED_STEPS else None,
            **self._settings.amounts,
            **devices.figures(self._gpu, self._energy_j, seconds),
            **processes.figures(self._tree, processes.read_tree(), seconds, steps),
        }
        window.stop()
        figures = self._figures | self._checkpoints.figures()
        self._file = TraceFile(self._settings.folder, rank, window.export, figures)
        self._window = None

    def _has_checkpoints_enough(self) -> bool:
        return self._late_checkpoints >= _MOST_LATE_CHECKPOINTS

    @contextmanager
    def _marked(self, window: Window, name: str) -> Iterator[None]:
        mark = None
        with self._guarded():
            self._require_owner()
            mark = window.open_mark(name)
        try:
            yield
        finally:
            with self._guarded():
                window.close_mark(mark)

    def _require_owner(self) -> None:
        if self._owner and self._owner != (caller := _caller()):
            other = "a forked process" if self._owner[0] != caller[0] else "another thread"
            raise RuntimeError(f"it was called from {other}, not from its loop's")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._turn_off(error)

    def _turn_off(self, error: Exception) -> None:
        was_off, self._off = self._off, True
        self._drop_window()
        if was_off:
            return
        outcome = "Its trace lacks the latest checkpoint." if self._file else "It writes no trace."
        _warn(f"seatrial_recorder is off: {str(error) or type(error).__name__}. {outcome} The job goes on.")

    def _drop_window(self) -> None:
        """It stays until its own thread can end it."""
        if self._window and self._window.abandon():
            self._window = None


def _warn(text: str) -> None:
    try:
        warnings.warn(text, RuntimeWarning, stacklevel=1)
    except Exception:  # warnings are errors
        with suppress(Exception):
            print(f"RuntimeWarning: {text}", file=sys.stderr, flush=True)


def _caller() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _place_in_job() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    with suppress(KeyError, ValueError):
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if 0 <= rank < world_size:
            return rank, world_size
    return 0, 1
