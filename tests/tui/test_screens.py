import pytest
from rich.color import ColorType

from seatrial_proto.channels import Endpoint
from seatrial_proto.routes import WATCH, stub
from seatrial_proto.v1.control_pb2 import Empty
from tests.fake_nvml import FakeNvml
from tests.rig import kill, model_plan, plan_text, wait_ended, wait_for, wait_measuring, workers_of
from tests.tui.driving import drive, start_fleet


def test_from_trouble_to_the_card_its_cause_and_its_action(rig):
    start_fleet(rig)

    async def script(top):
        await top.sees("X 1 faulty", "! 1 warning", "46 ok", "SIMULATED")
        await top.press("down", "enter")
        await top.sees("sim0001/gpu2", "below the median", "Action: retest", "serial SIM", "temperature °C: ")
        await top.press("c")
        await top.sees("normal range", "TFLOPS by iteration", "o retest")
        await top.press("escape", "escape", "slash", *"sim0003", "enter")
        await top.sees("findings: 1", no=["sim0001"])
        await top.press("escape", "exclamation_mark")
        await top.sees("findings: 2", no=["sim0000"])
        await top.press("escape", "tab", "m", "m", "down")
        await top.sees("temperature", "sim0001/gpu0: ok")
        await top.press("right", "enter")
        await top.sees("fleet > sim0001", "─ sim0001/gpu1")
        await top.press("2", "enter")
        await top.sees("X failed", "sim0003/gpu5")
        await top.press("enter")
        await top.sees("Action: retest")
        await top.press("tab", "enter")
        await top.sees("a simulated worker has no output")
        await top.press("3")
        await top.sees("Swin-B", "score/ideal", "/2.00", "MFU")
        colours = {
            c.type for s in top.strips for g in s if g.style for c in (g.style.color, g.style.bgcolor) if c
        }
        assert colours <= {ColorType.DEFAULT, ColorType.STANDARD}
        await top.press("question_mark")
        await top.sees("Quit. Runs go on")

    drive(rig, script)


def test_a_run_is_customised_started_stopped_and_deleted_and_each_asks_first(rig):
    client = start_fleet(rig, nodes=2, faults=(), plan=plan_text("matmul"))

    async def script(top):
        await top.press("n")
        await top.sees("About", "ResNet-50")
        await top.press("tab", "tab", "down", "t")
        await top.sees("2 of 2 nodes online and ready")
        await top.press("e")
        await top.sees("edit the plan")
        top.app.screen.query_one("TextArea").text = "[[stages"
        await top.press("escape")
        await top.sees("not valid TOML")
        await top.press("e")
        await top.sees("edit the plan")
        top.app.screen.query_one("TextArea").text = model_plan("swin", gpus=[8, 16], iterations=50_000)
        await top.press("escape")
        await top.sees("Swin-B", no=["not valid"])
        await top.press("s")
        await top.sees("runs > 2", "1    > running", "2    · pending")
        assert client.runs()[1].cluster == "sim"

        await top.press("tab", "s")
        await top.sees("Stop task 1")
        await top.press("enter", "n", "s", "y")
        await top.until(lambda: [task.state for task in client.run(2).tasks] == ["stopped", "running"])
        await top.sees("- stopped")
        await top.press("end", "d")
        await top.sees("Delete task 1")
        await top.press("y", "2", "d")
        await top.sees("stop it first")
        await top.press("s", "y")
        await top.sees("? incomplete")
        assert [task.number for task in client.run(2).tasks] == [2]
        await top.press("d", "escape")
        assert len(client.runs()) == 2
        await top.press("d", "y")
        await top.sees("▪ pass", no=["incomplete"])

    drive(rig, script)


def test_it_says_when_the_collector_is_gone_recovers_and_quitting_stops_nothing(rig):
    client = start_fleet(rig, nodes=1, faults=(), plan=plan_text("matmul"))
    run = client.start_run(plan_text("matmul", iterations=100_000, iteration_seconds=1), cluster="sim").id

    async def script(top):
        await top.sees("run 2")
        kill(rig.running_collector)
        await top.sees("NO COLLECTOR", "s ago", "8 GPUs")
        rig.collector()
        await top.sees("8 ok", no=["NO COLLECTOR"])
        await top.press("q")

    drive(rig, script)
    assert rig.client().run(run).run.state == "running"


def test_a_real_agents_readings_show_and_its_text_stays_text(rig, tmp_path):
    hostile = "[red]\x1b[2J[/]"
    fake = FakeNvml(tmp_path / "a", gpus=2)
    fake.update(0, temperature_c=91, clock_events=0x44, compute_processes={77: 1 << 30}, model=hostile)
    fake.name_process(77, "[b]job")
    rig.collector()
    rig.agent("a", fake=fake, pretend=True)
    rig.wait_online("a")
    client = rig.client()
    wait_ended(client, client.start_run(plan_text("matmul"), plan_name="[blink]plan").id)

    async def script(top):
        await top.sees("91 °C", "[blink]plan", "77 ([b]job)")
        await top.press("enter")
        await top.sees(r"[red]\x1b[2J[/]", "power cap, ! hardware thermal", "processes in use by process 77")
        assert "\x1b" not in top.text

    drive(rig, script, size=(100, 50))


def test_no_color_leaves_the_terminals_own_colours(rig, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    rig.collector()

    async def script(top):
        await top.sees("No findings", "q quit")
        styles = [segment.style for strip in top.strips for segment in strip if segment.style]
        assert {c.type for style in styles for c in (style.color, style.bgcolor) if c} <= {ColorType.DEFAULT}

    drive(rig, script)


@pytest.mark.parametrize("size", [(20, 6), (40, 12)])
def test_a_tiny_terminal_breaks_nothing(rig, size):
    start_fleet(rig)

    async def script(top):
        await top.until(lambda: top.app.screen.feed.picture.findings)
        for key in ("enter", "c", "2", "enter", "3", "n", "question_mark", "1", "tab", "down", "enter"):
            await top.press(key)
            await top.sees("seatrial")

    drive(rig, script, size)


def test_watchers_get_a_snapshot_then_changes_and_one_that_never_reads_holds_nobody_up(rig, tmp_path):
    rig.collector()
    agents = {name: rig.agent(name, fake=FakeNvml(tmp_path / name, gpus=2), pretend=True) for name in "ab"}
    rig.wait_online("a", "b")
    client = rig.client()
    run = client.start_run(plan_text("matmul", iterations=10_000)).id
    wait_measuring(client, run)
    with Endpoint(rig.addresses[0]).channel() as channel:
        unread = stub(channel, WATCH, "WatchFleet")(Empty())
        updates = client.watch_fleet()

        assert [node.name for node in next(updates).nodes] == ["a", "b"]
        workers_of(agents["b"])[1].kill()
        change = wait_for(lambda: (update := next(updates)).findings and update)
        assert [(node.name, node.healths) for node in change.nodes] == [("b", bytes([4, 0]))]
        assert unread.cancel()
