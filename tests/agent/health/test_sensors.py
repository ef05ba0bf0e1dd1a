import pytest

from seatrial_agent.health.probes.sensors import Sensors
from tests.agent.health.host_watch import Watch, host_fixture  # noqa: F401

CHIP = "sys/class/hwmon/hwmon0"


@pytest.fixture
def watch(host):
    watch = Watch(Sensors, host.root)
    assert watch.found() == []  # though the empty header reads 0, with an alarm
    return watch


def test_a_stopped_fan_is_faulty_across_a_reboot_until_it_turns_or_is_retired(host, watch):
    host.stop_fan(1)
    host.stop_fan(2)
    watch.reboot()
    assert watch.found() == [("nct6779/fan1", "faulty", "fan"), ("nct6779/fan2", "faulty", "fan")]

    host.set_fan(1, 5000, alarm=1)  # some chips latch it
    host.list_as_unused("nct6779/fan2")
    assert watch.found() == []


@pytest.mark.parametrize(
    ("fan", "pwm", "states"),
    [
        ({"rpm": 300}, None, ["warning"]),
        ({"rpm": 0, "minimum": 0, "fault": 1}, None, ["faulty"]),
        ({"rpm": 0, "minimum": 0, "alarm": 1}, None, ["faulty"]),
        ({"rpm": 0, "minimum": 0}, 200, ["warning"]),
        ({"rpm": 0, "minimum": 0}, None, []),
        ({"rpm": 0, "alarm": 1}, 0, []),  # told to rest
        ({"rpm": "error"}, None, ["untested"]),
    ],
)
def test_how_a_fan_is_judged(host, watch, fan, pwm, states):
    host.set_fan(1, **fan)
    if pwm is not None:
        host.write(f"{CHIP}/pwm1", pwm)
    watch.restart()

    assert [finding.state for finding in watch.look().findings] == states


def test_a_limit_that_was_never_set_is_no_fault(host):
    host.set_fan(1, 1200, minimum=10546, alarm=1)

    assert Watch(Sensors, host.root).found() == []


def test_a_failed_supply_is_faulty_and_a_lost_feed_is_a_warning(host, watch):
    host.set_power_supply("PSU1", online=0)
    host.fail_power_supply("PSU2")

    assert watch.found() == [("PSU1", "warning", "power_supply"), ("PSU2", "faulty", "power_supply")]


def test_a_laptop_may_be_unplugged(host):
    host.set_power_supply("BAT0", kind="Battery")
    watch = Watch(Sensors, host.root)
    watch.look()
    host.set_power_supply("PSU1", online=0)

    assert watch.found() == []


def test_a_pmbus_supply_is_blamed_only_while_it_has_input(host):
    chip = "sys/class/hwmon/hwmon1"
    files = {
        "name": "crps185",
        "in1_label": "vin",
        "in1_lcrit_alarm": 0,
        "in2_label": "vout1",
        "in2_lcrit_alarm": 0,
    }
    for file, value in (files | {"fan1_input": 9000, "fan1_min": 500}).items():
        host.write(f"{chip}/{file}", value)
    (host.root / chip / "device").symlink_to("../../../3-0058")
    watch = Watch(Sensors, host.root)
    assert watch.found() == []

    host.write(f"{chip}/in2_lcrit_alarm", 1)
    assert watch.found() == [("crps185@3-0058", "faulty", "power_supply")]
    host.write(f"{chip}/in1_lcrit_alarm", 1)
    host.write(f"{chip}/fan1_input", 0)
    assert watch.found() == [("crps185@3-0058", "warning", "power_supply")]
