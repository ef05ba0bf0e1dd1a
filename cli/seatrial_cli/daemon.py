"""What the long-lived commands share: a log, room for connections, and an orderly end."""

import asyncio
import contextlib
import faulthandler
import gc
import logging
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Iterator

from seatrial_analysis.errors import InputError
from seatrial_cli.output import plain


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record)).plain


def start_log(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=level, handlers=[handler])
    logging.raiseExceptions = False  # the log may lie on the disk that is full
    faulthandler.enable()  # else a crash in native code, such as gRPC's, leaves no trace


def raise_file_limit() -> int:
    """The usual 1,024 would stop a fleet at a thousand nodes."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def collect_garbage_less_often() -> None:
    """Thousands of streams keep millions of objects alive, and each full collection walks them all."""
    gc.set_threshold(50_000, 20, 20)


def stop_on_signals(stop: Callable[[], None]) -> None:
    def handle(number: signal.Signals) -> None:
        logging.info("stopping on %s", number.name)
        stop()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, handle, number)


@contextlib.contextmanager
def crash_status() -> Iterator[None]:
    """A daemon that crashes exits with 1, so that systemd can start it again, but not after a refusal."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(1)
