import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_simulator.faults import STEADY, Fault, FaultKind, parse_fault

NODES = [f"sim{number:04}" for number in range(4)]


def parse(text):
    return parse_fault(text, NODES, 8, ["leaf00", "leaf01"])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("slow:sim0003/gpu2=0.1", Fault(FaultKind.SLOW, "sim0003", gpu=2, amount=0.1)),
        (" SLOW:sim0003/GPU0=10% ", Fault(FaultKind.SLOW, "sim0003", gpu=0, amount=0.1)),
        ("slow:sim0000", Fault(FaultKind.SLOW, "sim0000", amount=0.2)),
        ("crash:sim0001/gpu7", Fault(FaultKind.CRASH, "sim0001", gpu=7)),
        ("hang:sim0001", Fault(FaultKind.HANG, "sim0001")),
        ("offline:sim0002", Fault(FaultKind.OFFLINE, "sim0002")),
        ("corrupt:sim0002/gpu1", Fault(FaultKind.CORRUPT, "sim0002", gpu=1)),
        ("corrupt:sim0002/gpu1=Steady", Fault(FaultKind.CORRUPT, "sim0002", gpu=1, amount=STEADY)),
        ("link:sim0002", Fault(FaultKind.LINK, "sim0002", amount=0.5)),
        ("link:sim0002/gpu3=1", Fault(FaultKind.LINK, "sim0002", gpu=3, amount=1)),
        ("link:leaf01=25%", Fault(FaultKind.LINK, "switch:leaf01", amount=0.25)),
        ("link:switch:leaf01", Fault(FaultKind.LINK, "switch:leaf01", amount=0.5)),
        ("pcie:sim0002/gpu1", Fault(FaultKind.PCIE, "sim0002", gpu=1, amount=8)),
        ("pcie:sim0002/gpu1=x4", Fault(FaultKind.PCIE, "sim0002", gpu=1, amount=4)),
    ],
)
def test_reads(text, fault):
    assert parse(text) == [fault]


def test_a_host_list_gives_a_fault_for_each_node():
    assert [(f.node, f.gpu) for f in parse("hang:sim[0001-0002]/gpu3")] == [("sim0001", 3), ("sim0002", 3)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slow", "KIND:NODE"),
        ("slow:sim0000/cpu0", "KIND:NODE"),
        ("melt:sim0000", "the kinds are slow"),
        ("slow:sim3", "no node sim3; the fleet is sim[0000-0003]"),
        ("slow:sim0000/gpu8", "gpu0 to gpu7"),
        ("offline:sim0000/gpu0", "a whole node"),
        ("crash:sim0000=0.5", "takes no amount"),
        ("corrupt:sim0000=0.5", "or =steady"),
        ("pcie:sim0000=0.5", "lanes"),
        ("link:sim0000=1.5", "up to 1"),
        ("nvlink:sim0000=1", "between 0 and 1"),
        ("link:leaf02", "no switch leaf02; there are leaf[00-01]"),
        ("link:switch:sim0000", "no switch sim0000"),
        ("link:leaf00/gpu0", "only its uplink"),
        ("slow:leaf00", "only its uplink"),
        *(
            (f"slow:sim0000={amount}", "between 0 and 1")
            for amount in ("0", "1", "10", "-0.1", "nan", "0,1", "")
        ),
    ],
)
def test_refuses_with_the_fault_and_the_cause(text, cause):
    with pytest.raises(InputError) as caught:
        parse(text)
    assert repr(text) in str(caught.value)
    assert cause in str(caught.value)


def test_a_switchs_fault_needs_switches():
    with pytest.raises(InputError, match="--nodes-per-switch"):
        parse_fault("link:leaf00", NODES, 8)


def part(*likely):
    return st.sampled_from(likely) | st.text(max_size=4)


@settings(max_examples=300)
@given(
    part("slow:", "hang:", "link:", "corrupt:"),
    part("sim0001", "sim[0000-0009]", "leaf01", "switch:"),
    part("", "/gpu1", "/gpu9"),
    part("", "=.5", "=inf", "=1"),
)
def test_any_text_gives_faults_that_fit_the_fleet_or_one_line(kind, nodes, gpu, amount):
    try:
        faults = parse(kind + nodes + gpu + amount)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert faults
        assert all(f.node in (*NODES, "switch:leaf01") and f.gpu in (None, *range(8)) for f in faults)
        assert all(0 <= f.amount < 1 or (f.kind, f.amount) == (FaultKind.LINK, 1) for f in faults)
