"""Small runs, judged by the real verdict, for the tests of retests and comparisons."""

import numpy as np

from seatrial_analysis.evidence import Attempt, Group, NodeRecord, RunEvidence, StageEvidence, Unit
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.outcomes import Ending, Scope
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run


def node(name, *cards, switches=(), model="H100"):
    """Each card is named by its serial. With none, it has two of its own."""
    devices = tuple(
        Device(f"GPU-{serial}", DeviceKind.GPU, model, f"gpu{slot}", serial, f"0000:0{slot}:00.0")
        for slot, serial in enumerate(cards or (f"{name}0", f"{name}1"))
    )
    return NodeRecord(name, Inventory(devices, versions={"driver": "570"}), switches=switches)


def judged(nodes, speeds=None, retest=None, health=()):
    """`speeds` are by serial, and else 100."""
    units = []
    for record in nodes:
        for device in record.inventory.devices if record.inventory else ():
            values = np.full(10, (speeds or {}).get(device.serial, 100), np.float32)
            units.append(Unit(record.name, device, [Attempt(Ending.FINISHED, values)]))
    group = Group("MatMul", "H100", DeviceKind.GPU, None, "", units)
    stage = StageEvidence("matmul", Scope.DEVICE, "TFLOPS", True, [group])
    records = {record.name: record for record in nodes}
    return judge_run(RunEvidence(Rule.ROBUST, records, [stage], health=health, retest=retest))
