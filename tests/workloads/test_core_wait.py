import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from seatrial_workloads.storage.core_wait import CoreWait, core_wait_figure

pytestmark = pytest.mark.skipif(CoreWait().share() is None, reason="the kernel does not count it")


def test_threads_that_share_one_core_wait_for_it():
    core, data, all_ready = min(os.sched_getaffinity(0)), bytes(1 << 20), threading.Barrier(4)

    def work(_):
        os.sched_setaffinity(0, {core})
        all_ready.wait()
        wait, until_s = CoreWait(), time.thread_time() + 0.03
        while time.thread_time() < until_s:
            sha256(data)  # without the interpreter's lock
        return wait.share()

    with ThreadPoolExecutor(4) as pool:
        assert core_wait_figure(list(pool.map(work, range(4))))["core_wait_share"] > 0.25
    assert core_wait_figure([None]) == {}
