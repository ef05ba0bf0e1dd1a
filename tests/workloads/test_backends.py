"""Our side of the CUDA calls, with torch.cuda's answers made up. No GPU runs here."""

from types import SimpleNamespace

import pytest
import torch

from seatrial_workloads.backends import Cuda
from seatrial_workloads.failures import SetupError

UUID = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"


def test_the_card_that_cuda_opened_must_be_the_one_asked_for(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=UUID))
    Cuda(f"GPU-{UUID}").open()
    with pytest.raises(SetupError, match=f"CUDA opened GPU-{UUID}, not GPU-other"):
        Cuda("GPU-other").open()


def test_events_are_awaited_and_their_milliseconds_converted():
    awaited = []
    end = SimpleNamespace(synchronize=lambda: awaited.append(True))
    start = SimpleNamespace(elapsed_time=lambda other: 250.0 if awaited and other is end else None)
    assert Cuda(UUID).wait(start, end)[0] == 0.25


@pytest.mark.parametrize(("ours_gb", "held"), [(78, False), (2, True)])
def test_a_full_card_is_anothers_only_if_the_memory_is_not_ours(monkeypatch, ours_gb, held):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (1e9, 80e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: ours_gb * 1e9)
    assert Cuda(UUID).held_by_another() is held


def test_a_rank_opens_its_own_among_the_jobs_cards(monkeypatch):
    chosen, cards = [], ["other", UUID]
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=cards[index]))
    backend = Cuda(f"GPU-{UUID}", [f"GPU-{card}" for card in cards])
    backend.open()
    assert (chosen, backend.device) == ([1], "cuda:1")
