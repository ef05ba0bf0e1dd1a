"""How the agent finds its cards: those chosen with `--gpus`, the driver's record, and a new NVML child."""

import os
import signal
from contextlib import contextmanager

from gpu_checks.bench import nvml_children, require
from seatrial_agent.probes import visibility
from seatrial_agent.probes.machine import Machine
from seatrial_agent.probes.nvml.client import NvmlClient
from seatrial_agent.probes.pci import read_pci_gpus
from seatrial_cli.spawning import wait_until
from seatrial_workloads.catalogue import Unsupported


@contextmanager
def closing(bench, reader):
    try:
        yield reader
    finally:
        bench.runner.run(reader.close())


def check_selection(bench):
    bench.require_gpu()
    card = bench.devices[-1]
    index = bench.ask_nvml("place", card)["index"]
    for name in (card.uuid, card.uuid.removeprefix("GPU-"), str(index)):
        with closing(bench, Machine(only_gpus=[name], system_root=bench.system_root)) as machine:
            inventory, frame = bench.ask(machine.inventory()), bench.ask(machine.sample())
        for chosen in ([each.uuid for each in devices] for devices in (inventory.devices, frame.devices)):
            require(chosen == [card.uuid], f"{name} chose {chosen}, not {card.uuid}")
        missing = set(inventory.pci_gpus) - {card.pci, *inventory.hidden_pci_gpus}
        require(not missing, f"with {name}, {', '.join(sorted(missing))} would count as missing")
    return f"its UUID, with or without GPU-, and index {index} each choose {card.pci} alone"


def check_visibility(bench):
    """The agent inspects only cards that NVML does not give it. A sound one must show no cause for that."""
    bench.require_gpu()
    root, address = bench.system_root, bench.device.pci
    bus = read_pci_gpus(root)
    gpu = next((each for each in bus if each.address == address), None)
    if gpu is None or not (root / "proc/driver/nvidia/gpus" / address / "information").exists():
        raise Unsupported("this sandbox does not show the card on its bus, or the driver's record of it")
    with closing(bench, NvmlClient(poll_timeout_s=10, start_timeout_s=30)) as nvml:
        inspection = bench.ask(nvml.ask("inspect", system_root=str(root), addresses=[address]))[address]
    require(inspection["minor"] is not None and not inspection["off_the_bus"], f"{address}: {inspection}")
    why = visibility.why_hidden(gpu, bus, inspection, root, was_ours=False)
    require(why is None, f"{address} is in use here, yet would count as {why}")
    return f"{address} is /dev/nvidia{inspection['minor']}, answers on the bus, and is not hidden"


def check_new_child(bench):
    bench.require_gpu()
    others = set(nvml_children())
    with closing(bench, Machine(system_root=bench.system_root)) as machine:
        before = bench.ask(machine.inventory())
        (child,) = set(nvml_children()) - others
        os.kill(child.pid, signal.SIGKILL)
        # WNOWAIT leaves its status for the agent's code to collect.
        ended = os.WEXITED | os.WNOHANG | os.WNOWAIT
        died = wait_until(lambda: os.waitid(os.P_PID, child.pid, ended), bench.allow_s(10))
        require(died, "the NVML child outlived SIGKILL")
        frame, after = bench.ask(machine.sample()), bench.ask(machine.inventory())
    errors = list(filter(None, [frame.error, *(sample.error for sample in frame.devices)]))
    require(not errors, "; ".join(errors))
    cards = [[each.uuid for each in seen.devices] for seen in (before, frame, after)]
    require(cards[0] == cards[1] == cards[2], f"cards before, in the next sample, and after: {cards}")
    return "a new child gives the next sample, of the same cards"


CHECKS = {"chosen GPUs": check_selection, "visibility": check_visibility, "new NVML child": check_new_child}
