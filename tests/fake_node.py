"""A whole pretend machine for a real agent, and every fault that can be injected beneath that."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.fake_host import UNCORRECTED_MACHINE_CHECK, FakeHost
from tests.fake_nvml import Code, FakeNvml, Link
from tests.rig import wait_for


class FakeNode:
    def __init__(self, rig, name, gpus=8, **ports):
        self.rig, self.name = rig, name
        self.nvml = FakeNvml(rig.folder / name, gpus)
        self.root = self.nvml.system_root
        self.host = FakeHost(self.root, **ports)
        self.host.write("proc/sys/kernel/random/boot_id", "11111111-first-boot")
        self._kmsg = self.root / "dev/kmsg"
        self._kmsg.write_text("")

    def start(self, *arguments, **options):
        self.agent = self.rig.agent(self.name, *arguments, fake=self.nvml, pretend=True, **options)
        return self

    def wait_watched(self, client):
        self.rig.wait_online(self.name)
        wait_for(lambda: client.alerts(nodes=[self.name]).watched_nodes, f"{self.name} to be watched")
        return self

    def wait_seen(self, client):
        """Until every probe has seen it healthy. The slowest look at every second frame."""
        frames = set()

        def enough():
            frame = client.node(self.name).status.frame
            frames.add(frame and frame.monotonic_s)
            return len(frames - {None}) >= 4

        self.wait_watched(client)
        wait_for(enough, "frames")
        return self

    def stop(self):
        self.agent.terminate()
        self.agent.wait()

    def check(self, *arguments):
        """The arguments and options with which a rig runs `seatrial check` here."""
        return ("check", "--system-root", self.root, *arguments), {"environment": self.nvml.environment}

    def log(self, text):
        sequence = self._kmsg.read_text().count("\n")
        with self._kmsg.open("a") as kmsg:
            kmsg.write(f"4,{sequence},{time.monotonic_ns() // 1000},-;{text}\n")

    def xid(self, gpu, code, text="pid=1, name=python, an error"):
        self.log(f"NVRM: Xid (PCI:{self.nvml.gpus[gpu].pci[:-2]}): {code}, {text}")

    def reboot(self):
        self._kmsg.write_text("")
        self.host.write("proc/sys/kernel/random/boot_id", "22222222-second-boot")


@dataclass(frozen=True)
class Fault:
    name: str
    part: str  # of the node: the rest of the subject
    kind: str
    state: str
    inject: Callable[[FakeNode], object]

    def subject(self, node):
        return f"{node.name}/{self.part}" if self.part else node.name


def _on_card(name, gpu, kind, state, **changes):
    return Fault(name, f"gpu{gpu}", kind, state, lambda node: node.nvml.update(gpu, **changes))


_LOAD = {"utilization_percent": 100, "power_mw": 650_000, "clock_events": 0, "sm_clock_mhz": 1700}
# Those of one group can be on one node at once, and none hides another.
FAULT_GROUPS = {
    "cards": [
        _on_card("uncorrected ECC", 0, "ecc", "faulty", ecc_uncorrected=2),
        _on_card("failed remap", 1, "row_remap", "faulty", remap_failed=True),
        _on_card("pending remap", 2, "row_remap", "warning", remap_pending=True, remapped_rows_corrected=1),
        _on_card("thermal slowdown", 3, "thermal", "faulty", clock_events=0x68, temperature_c=92),
        _on_card("power brake", 4, "power_brake", "faulty", clock_events=0x88),
        _on_card("narrow PCIe", 5, "pcie", "faulty", pcie_width=8, **_LOAD),
        _on_card("recovery action", 6, "recovery", "faulty", recovery_action=1),
        Fault("NVLinks down", "gpu7", "nvlink", "faulty", lambda n: n.nvml.set_links(7, Link.DOWN, 4, 5)),
    ],
    "more cards": [
        _on_card("slow PCIe under load", 0, "pcie", "warning", pcie_generation=3, **_LOAD),
        _on_card("PCIe replays", 1, "pcie", "warning", pcie_replays=5000),
        _on_card("corrected ECC", 2, "ecc", "warning", ecc_corrected=100_000),
        _on_card("NVLink errors", 3, "nvlink", "warning", nvlink_recoveries={4: 20}),
        _on_card("fabric", 4, "fabric", "faulty", fabric_health_summary=2),
        Fault("Xid 119", "gpu5", "xid", "faulty", lambda node: node.xid(5, 119)),
        _on_card("power limit", 6, "drift", "warning", power_limit_mw=500_000),
        Fault(
            "an error from one call",
            "gpu7",
            "device_error",
            "warning",
            lambda node: node.nvml.fail(Code.UNKNOWN, "nvmlDeviceGetPowerUsage", gpu=7),
        ),
    ],
    "lost cards": [
        Fault("lost card", "gpu1", "device_error", "faulty", lambda n: n.nvml.fail(Code.GPU_IS_LOST, gpu=1)),
        _on_card("card off the bus", 2, "device_error", "faulty", listed=False, on_bus=False),
    ],
    "ports": [
        Fault("port down", "mlx5_0", "port_down", "faulty", lambda n: n.host.take_down("mlx5_0")),
        Fault("slow port", "mlx5_1", "port_slow", "warning", lambda n: n.host.set_rate("mlx5_1", 200)),
        Fault("flapping port", "mlx5_2", "port_flapping", "warning", lambda n: n.host.flap("mlx5_2")),
        Fault("port errors", "mlx5_3", "port_errors", "warning", lambda n: n.host.add_port_errors("mlx5_3")),
        Fault("lost adapter", "mlx5_4", "port_down", "faulty", lambda n: n.host.lose_adapter("mlx5_4")),
        Fault("narrow adapter", "mlx5_5", "pcie", "warning", lambda n: n.host.set_pcie_width("mlx5_5", 8)),
        Fault("lost GID", "mlx5_8", "configuration", "warning", lambda n: n.host.lose_gid("mlx5_8")),
    ],
    "host": [
        Fault("no memory left", "", "host_memory", "warning", lambda n: n.host.set_memory(available_gib=1)),
        Fault("read-only disk", "", "disk", "faulty", lambda node: node.host.turn_read_only()),
        Fault("machine check", "", "machine_check", "faulty", lambda n: n.log(UNCORRECTED_MACHINE_CHECK)),
        Fault("stopped fan", "", "fan", "faulty", lambda node: node.host.stop_fan()),
        Fault("power supply", "", "power_supply", "faulty", lambda node: node.host.fail_power_supply()),
    ],
    "driver": [Fault("stalled driver", "", "driver", "warning", lambda node: node.nvml.fail(Code.HANG))],
}


def full_node(rig, name):
    return FakeNode(rig, name, infiniband_ports=8, roce_ports=1)


def open_findings(client, *nodes):
    return {(a.finding.subject, a.finding.kind, a.finding.state) for a in client.alerts(nodes=nodes).alerts}
