import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_agent.health.probes.machine_check import MachineCheck
from seatrial_agent.health.probes.memory import HostMemory
from seatrial_analysis.inventory import Inventory
from tests.agent.health.host_watch import DAY_S, HOUR_S, Watch, host_fixture  # noqa: F401
from tests.fake_host import CORRECTED_MACHINE_CHECK, FATAL_PCIE_ERROR, UNCORRECTED_MACHINE_CHECK

AMD = "[Hardware Error]: CPU:4 (19:1:1) MC17_STATUS"
AER = "nvme 0000:04:00.0: PCIe Bus Error: severity={}, type=Physical Layer, (Receiver ID)"
EDAC_CORRECTED = "EDAC MC0: 25 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)"
RECOVERED = "pcieport 0000:96:00.0: AER: device recovery successful"


def apei(severity, section, *more, prefix="{1}"):
    lines = (
        f"event severity: {severity}",
        f" Error 0, type: {severity}",
        f"  section_type: {section}",
        *more,
    )
    return [f"{prefix}[Hardware Error]: {line}" for line in lines]


@pytest.fixture
def watch(tmp_path):
    return Watch(MachineCheck, tmp_path)


@pytest.mark.parametrize(
    ("log", "part", "state"),
    [
        ([UNCORRECTED_MACHINE_CHECK], "uncorrected", "faulty"),
        ([f"{AMD}[-|UE|MiscV|AddrV|-|-|-|Poison]: 0xbc00080001010135"], "uncorrected", "faulty"),
        ([f"{AMD}[-|-|MiscV|AddrV|-|Deferred|-]: 0x9c2030000000011b"], "contained", "warning"),
        (["\n".join(apei("recoverable", "ARM processor error"))], "uncorrected", "faulty"),
        (apei("recoverable", "unknown, fbcd0a77"), "contained", "warning"),
        (apei("recoverable", "PCIe error", "  device_id: 0000:c9:02.0"), "0000:c9:02.0 contained", "warning"),
        (apei("fatal", "memory error", prefix=""), "earlier boot", "warning"),
        ([FATAL_PCIE_ERROR], "0000:97:01.0 uncorrected", "faulty"),
        ([AER.format("Uncorrectable (Fatal)")], "0000:04:00.0 uncorrected", "faulty"),
        ([FATAL_PCIE_ERROR, RECOVERED], "0000:97:01.0 recovered", "warning"),
        ([AER.format("Uncorrected (Non-Fatal)"), RECOVERED], "0000:04:00.0 contained", "warning"),
        ([AER.format("Correctable")] * 100, "0000:04:00.0 corrected", "warning"),
        ([CORRECTED_MACHINE_CHECK] * 20, "corrected", "warning"),
        (apei("corrected", "memory error") * 20, "corrected", "warning"),
        ([EDAC_CORRECTED], "corrected", "warning"),
    ],
)
def test_each_kind_of_message(watch, log, part, state):
    assert watch.found(log=log) == [(part, state, "machine_check")]


def test_what_is_no_fault(watch):
    log = [
        "mce: CPU0: Thermal monitoring enabled (TM1)",
        "EDAC MC0: Giving out device to module skx_edac controller Skylake Socket#0 IMC#0",
        "pcieport 0000:00:01.0: AER: enabled with IRQ 26",
        f"NVRM: Xid (PCI:0000:38:00): 13, pid=7, name={UNCORRECTED_MACHINE_CHECK}",
        *apei("info", "unknown, 6d5244f2"),
        *apei("corrected", "memory error", prefix=""),
        *[AER.format("Corrected")] * 99,
        *[CORRECTED_MACHINE_CHECK, *apei("corrected", "memory error")] * 19,  # two reports of each
    ]

    assert watch.found(log=log) == []


def test_an_uncorrected_error_is_faulty_for_a_day_and_then_warns_until_a_reboot(watch):
    (finding,) = watch.look(log=[UNCORRECTED_MACHINE_CHECK], age_s=HOUR_S).findings
    assert finding.evidence == (UNCORRECTED_MACHINE_CHECK,)
    watch.restart()
    assert watch.look(22 * HOUR_S).findings == [finding]
    assert watch.found(HOUR_S) == [("uncorrected", "warning", "machine_check")]
    watch.reboot()
    assert watch.found() == []


def test_the_error_that_caused_a_reboot_does_not_drain_the_node_again(watch):
    watch.reboot()
    log = ["mce: [Hardware Error]: CPU 5: Machine Check: 0 Bank 5: bea0000000000108"]

    assert watch.found(100, log=log, age_s=128) == [("earlier boot", "warning", "machine_check")]
    assert watch.found(DAY_S) == []


def test_a_later_recovery_of_another_link_mends_nothing(watch):
    watch.look(log=[FATAL_PCIE_ERROR])

    assert watch.found(HOUR_S, log=[RECOVERED]) == [("0000:97:01.0 uncorrected", "faulty", "machine_check")]


def test_corrected_errors_count_by_their_rate(watch):
    assert watch.found(log=[CORRECTED_MACHINE_CHECK] * 50, age_s=2 * HOUR_S) == []
    assert [watch.found(HOUR_S / 10, log=[CORRECTED_MACHINE_CHECK]) for _ in range(40)] == [[]] * 40
    assert len(watch.found(log=[CORRECTED_MACHINE_CHECK] * 20)) == 1
    assert watch.found(HOUR_S + 1) == []


def test_corrected_errors_that_edac_counts_are_left_to_the_memory_check(host):
    assert Watch(MachineCheck, host.root).found(log=[EDAC_CORRECTED]) == []


@pytest.mark.parametrize(
    ("log", "counted"),
    [
        ([UNCORRECTED_MACHINE_CHECK, "EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0"], 1),
        ([*apei("recoverable", "memory error"), UNCORRECTED_MACHINE_CHECK], 0),
        (["mce: Uncorrected hardware memory error in user-access at 3c0d1000", UNCORRECTED_MACHINE_CHECK], 0),
    ],
)
def test_an_uncorrected_memory_error_is_told_once_and_dated_by_the_log(host, log, counted):
    watches = [Watch(MachineCheck, host.root), Watch(HostMemory, host.root)]
    host.add_memory_errors(uncorrected=counted)
    host.set_memory(corrupted_kib=4)

    (finding,) = [each for watch in watches for each in watch.look(log=log, age_s=HOUR_S).findings]
    assert (finding.state, finding.kind, finding.action) == ("faulty", "host_memory", "replace")
    assert finding.evidence[-2] in log and "4 KiB" in finding.evidence[-1]
    watches[1].restart()
    assert [each.state for watch in watches for each in watch.look(DAY_S).findings] == ["warning"]


def test_a_memory_error_hides_no_processors_error_of_another_time(watch):
    watch.look(log=[UNCORRECTED_MACHINE_CHECK])

    assert watch.found(60, log=apei("fatal", "memory error")) == [("uncorrected", "faulty", "machine_check")]


def test_the_pcie_error_of_another_jobs_card_is_a_note(watch):
    watch.inventory = Inventory(hidden_pci_gpus=("0000:04:00.0",))
    sight = watch.look(log=[AER.format("Uncorrectable (Fatal)")])

    assert (sight.findings, len(sight.notes)) == ([], 1)
    watch.inventory = Inventory()  # it has left the bus
    assert watch.found() == []


@given(st.sampled_from([UNCORRECTED_MACHINE_CHECK, FATAL_PCIE_ERROR]), st.integers(0, 110), st.text())
def test_a_damaged_message_gives_at_most_one_printable_finding(tmp_path_factory, message, cut, junk):
    findings = Watch(MachineCheck, tmp_path_factory.getbasetemp()).look(log=[message[:cut] + junk]).findings

    assert [finding.evidence[0].isprintable() for finding in findings] in ([], [True])
