"""torch's profiler, for a warm-up step and the steps after it.

A process has one profiling session. Where two profilers overlap, torch raises nothing: the export of the
earlier one crashes the process. So a window opens only where there is no other, and gives way to any new one.
"""

import gc
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity
from torch.torch_version import TorchVersion

from seatrial_recorder.forks import spare_children

DATA_MARK = "seatrial::data"
CHECKPOINT_MARK = "seatrial::checkpoint"
# Every profiler of torch's calls one of these before it touches the session.
_ENTRANCES = ("_prepare_profiler", "_run_on_profiler_start")
_autograd: Any = torch.autograd


class Window:
    def __init__(self, gpu: int | None, on_rival: Callable[[Exception], None]) -> None:
        self._gpu, self._on_rival = gpu, on_rival
        self._process, self._thread = os.getpid(), threading.get_ident()
        self._profiler: Any = None
        self._prepared = self._started = self._overtaken = False
        self._step_mark: Any = None
        self._entrances: dict[str, Any] = {}

    def warm_up(self) -> None:
        if _another_profiler_is_active():
            raise RuntimeError("another profiler is active, and torch has room for one")
        window = weakref.ref(self)
        spare_children(lambda: getattr(window(), "_started", False))
        activities = [ProfilerActivity.CPU, *([] if self._gpu is None else [ProfilerActivity.CUDA])]
        with self._our_turn():
            self._profiler = torch.profiler.profile(activities=activities, record_shapes=True)
            self._profiler.prepare_trace()
            self._prepared = True
        self._watch_entrances()

    def start(self) -> None:
        with self._our_turn():
            self._started = True
            self._profiler.start_trace()
        self._watch_entrances()

    def begin_step(self, number: int) -> None:
        self.end_step()
        self._step_mark = self.open_mark(f"ProfilerStep#{number}")

    def end_step(self) -> None:
        mark, self._step_mark = self._step_mark, None
        self.close_mark(mark)

    def open_mark(self, name: str) -> Any:
        return _autograd.profiler.record_function(name).__enter__() if self._started else None

    def close_mark(self, mark: Any) -> None:
        if mark is not None and self._started:
            mark.__exit__(None, None, None)

    def stop(self) -> None:
        if self._gpu is not None:
            if getattr(_autograd, "_is_kineto_stopped", bool)():
                raise RuntimeError("the profiler's GPU buffer overflowed: lower `steps`")
            # Else CUPTI stays, and slows every later launch. Before 12.6, detaching crashes CUDA graphs.
            if TorchVersion(torch.version.cuda or "0") >= "12.6":
                os.environ.setdefault("TEARDOWN_CUPTI", "1")
        self._stop()

    def export(self, path: Path) -> None:
        with self._our_turn():
            try:
                self._profiler.export_chrome_trace(str(path))
            finally:
                if (
                    self._gpu is not None
                ):  # CUPTI detaches in the next CUDA call, which the job may never make
                    torch.cuda.synchronize()

    def abandon(self) -> bool:
        """Raises nothing. Returns False where it must be asked again, later or in the window's own thread."""
        if threading.get_ident() != self._thread or (self._overtaken and _is_session_on()):
            return False
        with suppress(Exception):
            self._unwatch_entrances()
            # A forked child may not touch CUDA, and a rival has replaced a session that was only prepared.
            untouchable = self._gpu is not None and os.getpid() != self._process
            if self._prepared and not untouchable and (self._started or not self._overtaken):
                self._stop()
        return True

    def _stop(self) -> None:
        self._prepared = False
        with self._our_turn():
            self.end_step()
            if self._overtaken:  # what is left of it crashes when stopped, but a new session clears it away
                self._profiler.prepare_trace()
            if self._overtaken or not self._started:  # torch cannot end a session that has not started
                self._profiler.start_trace()
            self._started = False
            self._profiler.stop_trace()

    @contextmanager
    def _our_turn(self) -> Iterator[None]:
        """On the job's GPU, since the profiler would make a context on the current one."""
        self._unwatch_entrances()
        with warnings.catch_warnings(), nullcontext() if self._gpu is None else torch.cuda.device(self._gpu):
            warnings.simplefilter("ignore")  # as errors, torch's own would leave the session half made
            yield

    def _watch_entrances(self) -> None:
        def giving_way(entrance: Callable[..., Any]) -> Callable[..., Any]:
            def enter(*arguments: Any, **options: Any) -> Any:
                self._unwatch_entrances()
                self._overtaken = threading.get_ident() != self._thread
                self._on_rival(RuntimeError("another profiler started inside its window"))
                return entrance(*arguments, **options)

            return enter

        self._entrances = {name: getattr(_autograd.profiler, name) for name in _ENTRANCES}
        for name, entrance in self._entrances.items():
            setattr(_autograd.profiler, name, giving_way(entrance))

    def _unwatch_entrances(self) -> None:
        entrances, self._entrances = self._entrances, {}
        for name, entrance in entrances.items():
            setattr(_autograd.profiler, name, entrance)


def _is_session_on() -> bool:
    return bool(getattr(_autograd.profiler, "_is_profiler_enabled", False))


def _another_profiler_is_active() -> bool:
    """One that is warming up sets no flag, so it is looked for."""
    kind = _autograd.profiler.profile
    return (
        _is_session_on()
        or _autograd._profiler_enabled()
        or any(
            type(each) is kind and getattr(each, "entered", False) and each.kineto_results is None
            for each in gc.get_referrers(kind)
        )
    )
