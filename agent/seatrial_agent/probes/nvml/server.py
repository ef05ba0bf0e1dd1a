"""The NVML child: it starts NVML, says so, and then answers one request a line."""

import json
import sys
from pathlib import Path
from typing import Any

from seatrial_agent.probes import child_side, visibility
from seatrial_agent.probes.nvml.cards import Card
from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_agent.probes.nvml.gateway import Gateway


def main() -> None:
    send = child_side.attach()
    try:
        child_side.remark("starting NVML")
        nvml = Gateway()
        nvml.require("nvmlInit")
        cards = [Card(index) for index in range(nvml.require("nvmlDeviceGetCount"))]
        send({})
        for line in sys.stdin:
            send({"answer": _answer(json.loads(line), cards)})
    except DriverFailure as failure:
        # Only a new process can load the library of a repaired driver.
        send({"problem": failure.problem, "detail": failure.detail})


def _answer(request: dict[str, Any], cards: list[Card]) -> object:
    match request["ask"]:
        case "describe":
            for card in cards:
                card.identify()
            described = [card.describe() if card.uuid else None for card in cards]
            return {"cards": described, "versions": _versions()}
        case "sample":
            chosen = (card for card in cards if card.uuid in request["uuids"])
            return [card.sample(with_vitals=request["with_vitals"]) for card in chosen]
        case "pids":
            return {card.uuid: card.pids() for card in cards if card.uuid in request["uuids"]}
        case "usage":
            return [card.usage() for card in cards if card.uuid in request["uuids"]]
        case "inspect":
            child_side.remark("reading the driver's record of its GPUs")
            root = Path(request["system_root"])
            return {address: visibility.inspect(root, address) for address in request["addresses"]}
    raise ValueError(f"unknown request {request}")


def _versions() -> dict[str, str]:
    child_side.remark("reading the driver's version")
    nvml = Gateway()
    cuda = nvml.call("nvmlSystemGetCudaDriverVersion")
    versions = {
        "driver": nvml.call("nvmlSystemGetDriverVersion"),
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        "nvml": nvml.call("nvmlSystemGetNVMLVersion"),
    }
    return {name: version for name, version in versions.items() if version}


if __name__ == "__main__":
    main()
