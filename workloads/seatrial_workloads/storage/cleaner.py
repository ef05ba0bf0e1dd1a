"""The child process that removes workers' places, since a hung target must not stop the agent.

Each argument is a JSON list: a place, its allowed root, and an AWS profile. Each line of output is a
JSON object: the `place`, with the count of `foreign` files that stay, or with a `problem` and a `message`.
An empty line, at most once a second, says that files are being removed.
"""

import contextlib
import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seatrial_workloads.storage.folder_store import clear_folder
from seatrial_workloads.storage.locations import S3
from seatrial_workloads.storage.store import StorageError

# It ends itself, so that one whose agent was killed ends too. The next goes on from where it stopped.
_LIFETIME_S = 600
_PROGRESS_SECONDS = 1.0
_spoke_at_s = 0.0


def _show_progress() -> None:
    global _spoke_at_s
    if time.monotonic() - _spoke_at_s >= _PROGRESS_SECONDS:
        _spoke_at_s = time.monotonic()
        with contextlib.suppress(OSError):  # its agent may be gone
            os.write(1, b"\n")


def _clear(place: str, root: str, profile: str) -> int:
    if place.startswith(S3):
        from seatrial_workloads.storage.s3_store import clear_prefix

        return clear_prefix(place, profile, _show_progress)
    return clear_folder(Path(place), Path(root), _show_progress)


def _answer(argument: str) -> None:
    place, root, profile = json.loads(argument)
    answer = {"place": place}
    try:
        answer["foreign"] = _clear(place, root, profile)
    except StorageError as error:
        answer |= {"problem": error.problem, "message": error.message[:400]}
    except Exception as error:
        answer["message"] = f"cannot clean {place}: {type(error).__name__}"[:400]
    os.write(1, json.dumps(answer, ensure_ascii=False).encode(errors="replace") + b"\n")


def main() -> None:
    signal.alarm(_LIFETIME_S)
    with ThreadPoolExecutor(len(sys.argv)) as pool:
        pool.map(_answer, sys.argv[1:])


if __name__ == "__main__":
    main()
