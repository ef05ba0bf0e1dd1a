import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_agent.health.probe import Look, Memory
from seatrial_agent.health.probes.bmc import Bmc, parse_sensors
from seatrial_agent.health.turns import Turns
from seatrial_analysis.inventory import Inventory
from tests.agent.health.host_watch import Watch, host_fixture  # noqa: F401


@pytest.fixture
def watch(host, monkeypatch):
    host.add_bmc()
    monkeypatch.setenv("PATH", host.environment["PATH"])
    watch = Watch(Bmc, host.root)
    assert watch.found() == []
    return watch


@pytest.mark.parametrize(
    ("name", "status", "entity", "reading", "expected"),
    [
        ("FAN1", "lcr", "29.1", "300 RPM", "faulty fan"),
        ("FAN1", "lnr", "29.1", "0 RPM", "faulty fan"),
        ("FAN1", "lnc", "29.1", "700 RPM", "warning fan"),
        ("FAN1", "ucr", "29.1", "25500 RPM", "warning fan"),
        ("FAN1", "ns", "29.1", "No Reading", "warning fan"),
        ("FAN2", "lnr", "29.2", "0 RPM", "warning fan"),  # never seen turning
        ("Fan Redundancy", "ok", "7.1", "Redundancy Lost", "warning fan"),
        ("PS2 Status", "ok", "10.2", "Presence detected, Failure detected", "faulty power_supply"),
        ("PS2 Status", "ok", "10.2", "Presence detected, Predictive failure", "warning power_supply"),
        ("PS2 Status", "ok", "10.2", "", "warning power_supply"),
        ("PS Redundancy", "ok", "7.1", "Non-Redundant: Sufficient from Redundant", "warning power_supply"),
        ("Inlet Temp", "ucr", "7.1", "47 degrees C", "warning sensor"),
        ("CMOS Battery", "ok", "7.1", "Low", "warning sensor"),
        ("CPU1 Status", "ok", "3.1", "IERR, Presence detected", "warning sensor"),
        ("Inlet Temp", "unc", "7.1", "39 degrees C", None),
        ("PS1 Health", "ok", "10.1", "Predictive Failure Deasserted", None),
        ("Fan 3", "ok", "29.3", "23.52 percent, Transition to Running", None),
    ],
)
def test_how_a_sensor_is_judged(host, watch, name, status, entity, reading, expected):
    host.set_bmc_sensor(name, status, entity, reading)

    assert watch.found() == ([(name, *expected.split())] if expected else [])


def test_a_lost_feed_is_one_warning(host, watch):
    host.set_bmc_sensor(
        "PS2 Status", "ok", "10.2", "Presence detected, Failure detected, Power Supply AC lost"
    )
    host.set_bmc_sensor("PS2 Fan", "lcr", "10.2", "120 RPM")

    assert watch.found() == [("PS2 Status", "warning", "power_supply")]


def test_a_finding_keeps_its_words_outlasts_a_silent_bmc_and_can_be_retired(host, watch):
    turns = Turns(watch.probe, Memory())

    def findings_at(now_s):
        turns.offer(Look(now_s, 0, host.root, Inventory()))
        turns.wait(60)
        return turns.sight(now_s, patience_s=60).findings

    host.set_bmc_sensor("FAN1", "lcr", "29.1", "300 RPM")
    (finding,) = findings_at(0)
    host.set_bmc_sensor("FAN1", "lcr", "29.1", "200 RPM")
    assert findings_at(200) == [finding]

    host.add_bmc("echo 'Could not open device at /dev/ipmi0: Permission denied' >&2; exit 1")
    unchecked, kept = findings_at(400)
    assert (kept, unchecked.state) == (finding, "untested")
    assert "Permission denied" in unchecked.reason

    host.add_bmc()
    host.set_bmc_sensor("FAN1", "lcr", "29.1", "200 RPM")
    assert findings_at(600) == [finding]
    host.list_as_unused("FAN1")
    assert findings_at(800) == []
    turns.close()


def test_a_hung_tool_is_ended(host, watch):
    host.add_bmc('echo $$ > "$0.pid"; exec sleep 60')
    watch.probe.timeout_s = 1

    assert "did not answer" in watch.look().findings[0].reason
    with pytest.raises(ProcessLookupError):
        os.kill(int((host.root.parent / "bmc/ipmitool.pid").read_text()), 0)


def test_no_tool_is_a_note_and_no_bmc_is_nothing(host, watch, monkeypatch):
    monkeypatch.setenv("PATH", str(host.root))
    sight = watch.look()
    assert (sight.findings, len(sight.notes)) == ([], 1)

    (host.root / "dev/ipmi0").unlink()
    assert watch.look().notes == []


@given(st.text(st.characters(exclude_characters="\n|"), max_size=16))
def test_sensors_of_one_name_stay_apart_whatever_it_is(name):
    rows = (f"{name:<16} | 6{n}h | ok  | 10.{n} | Presence detected\n" for n in (1, 2))

    first, second = parse_sensors("".join(rows))
    assert first.part != second.part
    assert first.part.isprintable()
