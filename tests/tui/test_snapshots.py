"""Each screen as text. After a change that was meant, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
import re
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig import Rig
from tests.tui.driving import LARGE, SMALL, drive, start_fleet

SNAPSHOTS = Path(__file__).with_name("snapshots")
# The keys that lead to each screen, and what shows that it has loaded.
TOURS = {
    "fleet": [
        ((), ["46 ok", "findings: 2", "abnormal"]),
        (("down", "enter"), ["serial SIM", "power W: 7", "temperature °C: 3"]),
        (("c",), ["by iteration"]),
        (("2",), ["abnormal"]),
        (("enter",), ["X failed", "incomplete"]),
        (("3",), ["score/ideal", "models > run 1"]),
        (("n",), ["About"]),
        (("question_mark",), ["Everywhere"]),
    ],
    "empty": [
        ((), ["No node has registered", "No findings"]),
        (("2",), ["No runs yet"]),
        (("3",), ["No model"]),
        (("4",), ["found nothing yet"]),
        (("n",), ["there is no node to test"]),
    ],
}


@pytest.fixture(scope="module", params=TOURS)
def scene(request, tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("scene"), forking=True)) as rig:
        start_fleet(rig) if request.param == "fleet" else rig.collector()
        yield request.param, rig


def steady(text):
    """Without what changes from one run to the next: times of day, and live readings."""
    text = re.sub(
        r"\d\d-\d\d \d\d:\d\d|\b\d\d:\d\d:\d\d|(?<=[CW]: )\d+", lambda m: re.sub(r"\d", "0", m[0]), text
    )
    text = re.sub(r"it ran at (?:.|\n)*?°C against the peers' \d+", lambda m: re.sub(r"\d", "0", m[0]), text)
    above, title, charts = text.partition("load %")
    return above + title + re.sub(r"(?m)^│.*$", "│ (live charts)", charts)


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
def test_screens_look_as_they_did(scene, size):
    name, rig = scene
    path, screens = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt", []
    before = "" if os.environ.get("UPDATE_SNAPSHOTS") else path.read_text(encoding="utf-8")

    async def script(top):
        for keys, texts in TOURS[name]:
            await top.press(*keys)
            await top.sees(*texts, "q quit")
            # A chart is laid out some frames after its text is there.
            deadline_s = time.monotonic() + (20 if before else 2)
            while steady(top.text) not in before and time.monotonic() < deadline_s:
                await top.pilot.pause(0.05)
            screens.append(steady(top.text))

    drive(rig, script, size)
    text = "\n\n".join(screens) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
