"""Makes the pictures of the dashboard, from a simulated fleet: .venv/bin/python docs/pictures/make.py"""

import re
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from seatrial_collector.plans import template_text
from tests.rig import Rig, plan_text
from tests.tui.driving import Driver, drive, start_fleet

FAULTS = ("slow:sim0003/gpu2=0.15", "crash:sim0021/gpu5", "hang:sim0040/gpu0", "offline:sim0057")
LINK_FAULTS = ("nvlink:sim0002/gpu3",)
# The keys that lead to each picture, and what shows that each has had its effect.
PICTURES = {"fleet": {"1": "findings: "}, "models": {"3": "score/ideal"}}
LINK_PICTURES = {"links": {"2": "abnormal", "enter": "sim0002/gpu3", "m": "Copies inside"}}
STORAGE_PICTURES = {"storage": {"2": "abnormal", "enter": "storage:shared", "t": "│ knee"}}
STORAGE_PLAN = """
targets.shared = { location = "/mnt/shared", storage_nodes = 2 }
targets.nvme = { location = "/scratch", local = true }
stages = [{ name = "training", workload = "storage-train" }]
"""


async def take_pictures(pictures: dict[str, dict[str, str]], top: Driver) -> None:
    for name, steps in pictures.items():
        for key, sign in steps.items():
            await top.press(key)
            await top.sees(sign, "SIMULATED")
        await top.pilot.pause(0.5)
        svg = top.app.export_screenshot(title="seatrial top", simplify=True)
        # With no web font, the picture fetches nothing.
        Path(__file__).with_name(f"{name}.svg").write_text(
            re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
        )


if __name__ == "__main__":
    for nodes, faults, plan, pictures, size in (
        (64, FAULTS, template_text("llm"), PICTURES, (100, 28)),
        (8, LINK_FAULTS, plan_text("collectives", iteration_seconds=0.5), LINK_PICTURES, (80, 24)),
        (8, ("storage:shared=0.7",), STORAGE_PLAN, STORAGE_PICTURES, (100, 32)),
    ):
        with tempfile.TemporaryDirectory() as folder, closing(Rig(folder)) as rig:
            start_fleet(rig, nodes, faults, plan)
            drive(rig, partial(take_pictures, pictures), size)
