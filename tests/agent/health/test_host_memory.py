import pytest

from seatrial_agent.health.probes.memory import HostMemory
from tests.agent.health.host_watch import DAY_S, HOUR_S, Watch, host_fixture  # noqa: F401
from tests.fake_host import GIB_IN_KIB


@pytest.fixture
def watch(host):
    watch = Watch(HostMemory, host.root)
    assert watch.found() == []
    return watch


def test_exhausted_memory_warns_in_the_same_words_until_there_is_room(host, watch):
    host.set_memory(available_gib=11)
    (finding,) = watch.look().findings
    assert (finding.state, finding.part, finding.measured) == ("warning", "available", 1.0)

    host.set_memory(available_gib=30)
    assert watch.look().findings == [finding]
    host.set_memory(available_gib=50)
    assert watch.found() == []


def test_a_lost_module_is_reported_for_a_week_and_a_new_kernel_is_not(host, watch):
    host.set_memory(total_gib=1022)
    watch.reboot()
    assert watch.found() == []

    host.set_memory(total_gib=990)
    watch.reboot()
    (finding,) = watch.look().findings
    assert (finding.part, finding.measured, finding.expected) == ("total", 990, 1022)
    assert watch.look(6 * DAY_S).findings == [finding]
    assert watch.found(2 * DAY_S) == []


def test_gpu_memory_that_leaves_the_total_is_no_lost_module(host):
    for node, cpus, gib in ((0, "0-71", 928), (1, "", 96)):
        host.write(f"sys/devices/system/node/node{node}/cpulist", cpus)
        host.write(
            f"sys/devices/system/node/node{node}/meminfo", f"Node {node} MemTotal:  {gib * GIB_IN_KIB} kB"
        )
    watch = Watch(HostMemory, host.root)
    watch.look()
    host.set_memory(total_gib=928)

    assert watch.found() == []


def test_corrected_errors_count_by_their_rate(host):
    host.add_memory_errors(corrected=5000, controller=1)
    watch = Watch(HostMemory, host.root)
    watch.look()
    host.add_memory_errors(corrected=19, controller=1)
    assert watch.found() == []

    host.add_memory_errors(corrected=1, controller=1)
    (finding,) = watch.look().findings
    assert (finding.state, finding.evidence[-1]) == ("warning", "Module CPU1_DIMM_A1")
    assert watch.found(HOUR_S + 1) == []


def test_an_uncorrected_error_is_faulty_for_a_day(host, watch):
    host.add_memory_errors(uncorrected=1)
    watch.restart()

    assert watch.found() == [("mc0 uncorrected", "faulty", "host_memory")]
    assert watch.found(DAY_S) == [("mc0 uncorrected", "warning", "host_memory")]


@pytest.mark.parametrize(("uptime_s", "state"), [(HOUR_S, "faulty"), (90 * DAY_S, "warning")])
def test_an_uncorrected_error_from_before_the_first_look_may_be_as_old_as_the_boot(host, uptime_s, state):
    host.add_memory_errors(uncorrected=1)

    assert Watch(HostMemory, host.root, uptime_s).found() == [("mc0 uncorrected", state, "host_memory")]


def test_corrupted_pages_and_an_unreadable_file(host, watch):
    host.set_memory(corrupted_kib=8)
    assert watch.found() == [("corrupted pages", "warning", "host_memory")]

    host.write("proc/meminfo", "")
    assert watch.found() == [("host memory", "untested", "unchecked")]
