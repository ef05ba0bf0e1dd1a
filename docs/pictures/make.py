"""Makes the pictures of the dashboard, from a simulated fleet: .venv/bin/python docs/pictures/make.py"""

import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from seatrial_collector.plans import template_text
from tests.rig import Rig
from tests.tui.driving import Driver, drive, start_fleet

FAULTS = ("slow:sim0003/gpu2=0.15", "crash:sim0021/gpu5", "hang:sim0040/gpu0", "offline:sim0057")
PICTURES = {"fleet": ("1", "findings: "), "models": ("3", "score/ideal")}


async def take_pictures(top: Driver) -> None:
    for name, (key, sign) in PICTURES.items():
        await top.press(key)
        await top.sees(sign, "SIMULATED")
        await top.pilot.pause(0.5)
        svg = top.app.export_screenshot(title="seatrial top", simplify=True)
        # With no web font, the picture fetches nothing.
        Path(__file__).with_name(f"{name}.svg").write_text(
            re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Rig(folder)) as rig:
        start_fleet(rig, 64, FAULTS, template_text("llm"))
        drive(rig, take_pictures, (100, 28))
