"""What a training loop calls. Its own code runs outside every guard, so its exceptions pass through."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Self, TypeVar

from seatrial_recorder.recording import Recording
from seatrial_recorder.window import CHECKPOINT_MARK, DATA_MARK

T = TypeVar("T")


class Recorder:
    """Profiles `steps` steps from step `start`, counted from 0, and writes one trace a rank into `folder`.

    It raises nothing. On any trouble it gives one RuntimeWarning, and turns itself off.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = "traces",
        *stray: object,
        start: int = 100,
        steps: int = 10,
        samples_per_step: float | None = None,
        model_flops_per_sample: float | None = None,
        **unknown: object,
    ) -> None:
        options = {
            "start": start,
            "steps": steps,
            "samples_per_step": samples_per_step,
            "model_flops_per_sample": model_flops_per_sample,
        } | unknown
        self._arguments = (folder, *stray), options
        self._recording = Recording(*self._arguments)
        self._loop = threading.local()

    def step(self) -> None:
        """Call it after each optimizer step, from one thread."""
        if self._recording.step():
            # The token goes with this recorder, with the loop's thread, or at exit. A profiler that
            # outlives its thread crashes the process.
            self._loop.token = token = _Token()
            weakref.finalize(token, self._recording.close)

    @contextmanager
    def checkpoint(self, path: str | os.PathLike[str] | None = None) -> Iterator[None]:
        """Around the saving of a checkpoint. `path` is the file or folder that it goes to."""
        began = self._recording.begin_checkpoint()
        with self._recording.mark(CHECKPOINT_MARK):
            yield
        self._recording.end_checkpoint(began, path)

    def batches(self, loader: Iterable[T]) -> Iterable[T]:
        """The same batches, with the waits for them marked. torch's DataLoader marks its own."""
        return _Batches(loader, self._recording)

    def close(self) -> None:
        """For a job that goes on after a loop that may have ended inside the window."""
        self._recording.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., "Recorder"], tuple[object, ...]]:
        """A copy, as in a pickled trainer, starts afresh."""
        positional, options = self._arguments
        make: Callable[..., Recorder] = type(self)
        return partial(make, **options), positional


class _Token:
    pass


class _Batches(Generic[T]):
    """Stands in for its loader, epoch after epoch."""

    def __init__(self, loader: Any, recording: Recording) -> None:
        self._loader, self._recording = loader, recording

    def __iter__(self) -> Iterator[T]:
        with self._recording.mark(DATA_MARK):
            batches: _Batches[T] = _Batches(iter(self._loader), self._recording)
        return batches

    def __next__(self) -> T:
        with self._recording.mark(DATA_MARK):
            batch: T = next(self._loader)
        return batch

    def __len__(self) -> int:
        return len(self._loader)

    def __bool__(self) -> bool:
        return bool(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A copy is the bare loader."""
        return next, (iter([self._loader]),)
