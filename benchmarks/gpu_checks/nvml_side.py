"""What the checks ask of NVML directly, in a child since NVML may hang: `nvml_side.py QUESTION UUID`."""

import json
import sys
from contextlib import ExitStack
from dataclasses import asdict
from unittest.mock import patch

import pynvml

from seatrial_agent.probes.nvml import layouts
from seatrial_agent.probes.nvml.cards import Card
from seatrial_agent.probes.nvml.gateway import Gateway
from seatrial_agent.probes.nvml.prepared import Fields, Line
from seatrial_analysis.telemetry import DeviceSample

ROUNDS = 5
WRONG_VERSION = 25
NEWER_FUNCTIONS = tuple(
    f"nvmlDeviceGet{name}"
    for name in (
        "TemperatureV",
        "CurrentClocksEventReasons",
        "MemoryInfo_v2",
        "GpuFabricInfoV",
        *(f"{kind}RunningProcesses_v3" for kind in ("Compute", "MPSCompute", "Graphics")),
    )
)


class Without:
    """The library, less the newer functions."""

    def __init__(self, library):
        self._library = library

    def __getattr__(self, name):
        if name in NEWER_FUNCTIONS:
            raise AttributeError(name)
        return getattr(self._library, name)


def as_an_old_driver():
    stack = ExitStack()
    stack.enter_context(patch.object(pynvml, "nvmlLib", Without(pynvml.nvmlLib)))
    stack.enter_context(patch.dict(pynvml._nvmlGetFunctionPointer_cache, clear=True))
    stack.enter_context(patch.object(layouts, "HOPPER", sys.maxsize))  # so that links are asked one by one
    return stack


def without_fabric_v3():
    name = "nvmlDeviceGetGpuFabricInfoV"
    if (function := getattr(pynvml.nvmlLib, name, None)) is None:
        return ExitStack()

    def up_to_v2(handle, info):
        return WRONG_VERSION if isinstance(info._obj, layouts.FabricV3) else function(handle, info)

    return patch.object(pynvml.nvmlLib, name, up_to_v2)


def read(index):
    """All that the agent's own code reads of a card."""
    card = Card(index)
    sample, vitals = card.sample(with_vitals=True)
    return card.usage() | asdict(DeviceSample(*sample)) | (vitals or {})


def forms(index, _):
    """Rounds of one reading in each form."""
    handle, rounds = pynvml.nvmlDeviceGetHandleByIndex(index), []
    states = Fields(Line(handle), [(layouts.NVLINK_STATE, link) for link in range(layouts.MOST_LINKS)])
    for _ in range(ROUNDS):
        new = read(index)
        new["asleep"] = [link for link, state in enumerate(states.read()) if state == 2]
        memory = Gateway().call("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2)
        new["reserved_bytes"] = 0 if memory is None else memory.reserved
        with as_an_old_driver():
            old = read(index)
        with without_fabric_v3():
            rounds.append({"new": new, "old": old, "fabric v2": read(index)})
    return {"rounds": rounds, "absent": [n for n in NEWER_FUNCTIONS if not hasattr(pynvml.nvmlLib, n)]}


def place(index, cards):
    """Its NVML index, and the cards that it reaches over NVLink."""
    handle = pynvml.nvmlDeviceGetHandleByIndex

    def is_peer(other):
        question = ("nvmlDeviceGetP2PStatus", handle(index), handle(other), pynvml.NVML_P2P_CAPS_INDEX_NVLINK)
        return Gateway().call(*question) == pynvml.NVML_P2P_STATUS_OK

    peers = [uuid for uuid, other in cards.items() if other != index and is_peer(other)]
    return {"index": index, "nvlink_peers": peers}


def main(question, uuid):
    pynvml.nvmlInit()
    cards = {card.uuid: card.index for card in map(Card, range(pynvml.nvmlDeviceGetCount())) if card.uuid}
    print(json.dumps({"forms": forms, "place": place}[question](cards[uuid], cards)))


if __name__ == "__main__":
    main(*sys.argv[1:])
