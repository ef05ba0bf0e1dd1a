"""Runs a job in the real measuring loop, in this process, where a test can reach its tensors."""

from types import SimpleNamespace

import pytest
import torch

from seatrial_workloads.backends import Cpu
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.measuring import MeasuringLoop
from seatrial_workloads.workload import Placement
from tests.workloads.examples import CPU


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """For the modules that import it. On a loaded machine, torch's threads spin for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def build(workload, **parameters):
    return WORKLOADS[workload].build(WORKLOADS[workload].resolve(parameters, [CPU]), Placement("cpu"))


def start(job):
    return MeasuringLoop(job, Cpu(), SimpleNamespace(send=lambda event: None), lambda value: value)


def finish(job):
    loop = start(job)
    loop.measure(2, 3, 1)
    loop.drain()
    job.survey(loop)
    return job


def flip(tensor, index, bit):
    """Of one element. The machine is taken to be little-endian."""
    tensor[index].view(1).view(torch.uint8)[bit // 8] ^= 1 << bit % 8
