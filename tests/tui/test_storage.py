from dataclasses import replace

from hypothesis import given, settings

from seatrial_analysis.storage.results import StorageResult, StorageTrial
from seatrial_tui.screens.storage import StorageScreen
from seatrial_tui.storage_lines import drawings, storage_lines
from tests.formats.storage_runs import stored
from tests.formats.test_reports import page
from tests.strategies import instances_of
from tests.tui.driving import drive, start_fleet

PLAN = """
targets.shared = { location = "/mnt/shared", storage_nodes = 2 }
targets.nvme = { location = "/scratch", local = true }
stages = [
    { workload = "checkpoint", parameters = { rank_mib = 64 } },
    { workload = "storage-train", parameters = { iterations = 6, warmup_seconds = 1, modes = ["mmap"] } },
]
"""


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

    def so_far(number, **changes):
        stages = tuple(replace(each, **changes) for each in detail.judgement.stages[:number])
        return replace(detail, judgement=replace(detail.judgement, stages=stages))

    async def script(top):
        await top.sees("No node has registered")
        screen = StorageScreen(top.app.screen.feed, detail.run.id)
        await top.app.push_screen(screen)
        screen._take(so_far(0))
        await top.sees("no storage so far")
        screen._take(detail)
        await top.sees("4 of 4  train  [b]fs", "simulated; emulated accelerators", "It feeds 21 GPUs.")
        await top.sees("images/s by emulated GPUs", "│ knee", "% of nvme by nodes", "o mmap - 97%", "q quit")
        await top.press("z")
        await top.sees("97.5% (96.5% to 98.5%)   not needed (unsure)", no=["│ knee"])
        await top.press("z", "right", "right")
        await top.sees("2 of 4  read  [b]fs", "engine: fio", "cold GB/s by nodes", no=["% of nvme"])
        screen._take(so_far(2, next_trials=(StorageTrial("t", ("n0",), (1,)),)))
        await top.sees("2 of 3  read", "partial: 1 trial left; simulated")
        await top.press("end")
        await top.sees("not the storage's speed", "77.77")
        await top.press("right")
        await top.sees("3 of 3  save", "32 GiB from 32 ranks", no=["by nodes"])

    drive(rig, script)


def test_from_a_starved_target_to_its_knee_on_a_simulated_fleet(rig):
    client = start_fleet(rig, 2, ("storage:shared=0.7",), PLAN, options=("--gpus", 8))
    knee = client.run(1).judgement.stages[1].storage[0].knee

    async def script(top):
        await top.sees("storage:shared", "16 ok")
        await top.press("enter")
        await top.sees("fleet > finding", "Action: expand storage")
        await top.press("3")
        await top.sees("No model has been measured")
        await top.press("2")
        await top.sees("abnormal")
        await top.press("enter")
        await top.sees("storage:shared", "t storage", "q quit")
        await top.press("o", "c")
        await top.sees(
            "2 of 2  storage-train  shared", "│ knee", "% of nvme", f"It feeds {knee.max_gpus} GPUs"
        )
        await top.press("escape", "r")
        await top.sees("is written and synced", "It feeds", no=["model:"])
        await top.press("escape", "t", "left")
        await top.sees("1 of 2  checkpoint  shared", "simulated", "write GB/s")

    drive(rig, script)
    assert page(client.run(1)).text.count("of its rate from nvme") == 2
