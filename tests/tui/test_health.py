from tests.fake_node import FakeNode
from tests.tui.driving import drive


def test_a_finding_is_shown_acknowledged_and_kept_in_its_cards_history(rig):
    rig.collector("--clear-seconds", 1)
    client = rig.client()
    node = FakeNode(rig, "n1", 2).start().wait_watched(client)
    serial = node.nvml.gpus[1].serial

    async def script(top):
        await top.sees("2 ok", "No findings", "share of the power limit")
        node.xid(0, 31, "pid=7, name=[red]py\\x1b[2J, MMU Fault")
        node.nvml.update(1, clock_events=0x88)
        await top.sees("1 faulty", "1 ok", "n1/gpu1")
        await top.press("a")
        await top.sees("[acked]")
        client.acknowledge([each.id for each in client.alerts().alerts], comment="RMA [b]4471")
        await top.until(lambda: any(each.comment for each in top.app.screen.feed.picture.alerts.values()))
        await top.press("a")
        await top.sees("lose its comment?", "[b]4471")
        await top.press("n")

        await top.press("enter")
        await top.sees("Action: check power", "Acknowledged by owner", "RMA [b]4471")
        await top.press("M", "y")
        await top.sees("in maintenance since")
        node.nvml.update(1, clock_events=0x1)
        await top.sees("name=[red]py", no=["Action:"])

        node.nvml.update(1, clock_events=0x88)
        await top.press("1")
        await top.sees("[x2, maintenance]")
        await top.press("4")
        await top.sees("findings: 2", "open", "[acked]", "1 time before")
        await top.press("enter")
        await top.sees(f"history > card {serial}", "findings: 2")

    drive(rig, script, (120, 45))
    assert [period.node for period in client.alerts().maintenance] == ["n1"]
