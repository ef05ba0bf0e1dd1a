from dataclasses import replace

from hypothesis import given, settings

from seatrial_analysis.storage_results import StorageResult
from seatrial_tui.screens.storage import StorageScreen
from seatrial_tui.storage_lines import drawings, storage_lines
from tests.formats.storage_runs import stored
from tests.strategies import instances_of
from tests.tui.driving import drive


@settings(max_examples=40)
@given(instances_of(StorageResult))
def test_any_result_gives_printable_lines_and_charts_with_an_axis(result):
    run = stored().run
    assert all(each.plain.isprintable() for each in storage_lines(result, run))
    assert all(each.ticks and each.curves for each in drawings(result, run))


def test_the_storage_screen_fits_a_small_terminal_and_keeps_its_place_as_results_arrive(rig, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    rig.collector()
    detail = stored("[b]fs", simulated=True)

    def so_far(stages):
        return replace(detail, judgement=replace(detail.judgement, stages=detail.judgement.stages[:stages]))

    async def script(top):
        await top.sees("No node has registered")
        screen = StorageScreen(top.app.screen.feed, detail.run.id)
        await top.app.push_screen(screen)
        screen._take(so_far(0))
        await top.sees("no storage so far")
        screen._take(detail)
        await top.sees("4 of 4  train  [b]fs", "simulated; emulated accelerators", "It feeds 21 GPUs.")
        await top.sees("images/s by emulated GPUs", "│ knee", "% of nvme by nodes", "o mmap - 97%", "q quit")
        print(top.text)
        await top.press("z")
        await top.sees("97.5% (96.5% to 98.5%)   not needed (unsure)", no=["│ knee"])
        print(top.text)
        await top.press("z", "right", "right")
        await top.sees("2 of 4  read  [b]fs", "engine: fio", "cold GB/s by nodes", no=["% of nvme"])
        print(top.text)
        screen._take(so_far(2))
        await top.sees("2 of 3  read")
        await top.press("end")
        await top.sees("not the storage's speed", "77.77")
        await top.press("right")
        await top.sees("3 of 3  save", "32 GiB from 32 ranks", no=["by nodes"])

    drive(rig, script)
