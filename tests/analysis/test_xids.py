from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.xid.catalogue import classify
from seatrial_analysis.xid.kernel_lines import parse_line, unix_seconds
from seatrial_analysis.xid.records import DriverMessages, slot_of
from seatrial_analysis.xid.saved import SavedLog, SavedMessage, judge_saved_logs

LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.86.15"
FALLEN = [
    "NVRM: The NVIDIA GPU 0000:1a:00.0",
    "NVRM: (PCI ID: 10de:2330) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
]


def xid(code, payload="", bus="1a"):
    return f"NVRM: Xid (PCI:0000:{bus}:00): {code}, {payload}"


def sxid(code, payload):
    return f"nvidia-nvswitch2: SXid (PCI:0000:07:00.0): {code}, {payload}"


def recovery(old, new, bus="1a"):
    return xid(154, f"GPU recovery action changed from 0x{old} (Old) to 0x{new} (New)", bus)


def judge(*texts, apart_s=0.01):
    messages = [SavedMessage(text, "log", n, at_s=n * apart_s) for n, text in enumerate(texts)]
    events, remarks = judge_saved_logs([SavedLog("log", False, messages)])
    return [event.code for event in events], remarks.findings, remarks.notes


@pytest.mark.parametrize(
    ("text", "pci", "code", "process"),
    [
        (xid(31, "pid=7, name=python3, Ch 08"), "0000:1a:00", 31, "python3"),
        (xid(13, "pid='<unknown>', name=<unknown>, Graphics Exception"), "0000:1a:00", 13, None),
        (xid(79, "pid=0, GPU has fallen off the bus."), "0000:1a:00", 79, None),
        ("NVRM: Xid (0000:03:00): 62, 0a7c(2a50)", "0000:03:00", 62, None),
        ("NVRM: Xid (0003:00): 8, Channel 01", "0000:03:00", 8, None),
        ("NVRM: Xid (PCI:0018:0B:00 GPU-I:05 GPU-CI:01): 94, pid=7, Contained", "0018:0b:00", 94, None),
        ("NVRM: GPU 0000:1a:00.0: GPU has fallen off the bus.", "0000:1a:00", 79, None),
        ("NVRM: GPU at 0000:1a:00.0 has fallen off the bus.", "0000:1a:00", 79, None),
        ("\n".join(FALLEN), "0000:1a:00", 79, None),
        (sxid("09001", "Fatal, Link 3"), "0000:07:00.0", 9001, None),
    ],
)
def test_each_shape_of_record(text, pci, code, process):
    (record,) = DriverMessages().parse(text)
    assert (record.pci, record.code, record.process) == (pci, code, process)


def test_an_address_is_the_same_in_each_spelling():
    assert {slot_of(a) for a in ("00000000:1A:00.0", "0000:1a:00.0", "1a:00")} == {"0000:1a:00"}
    assert slot_of("10000:1a:00.0") == "10000:1a:00"


@pytest.mark.parametrize(
    ("text", "origin", "state", "action"),
    [
        (xid(13), "application", None, "monitor"),
        (xid(45), "secondary", None, "monitor"),
        (xid(48), "hardware", "faulty", "reset"),
        (xid(54), "hardware", "faulty", "check_power"),
        (xid(63), "hardware", "warning", "reset"),
        (xid(64), "hardware", "faulty", "replace"),
        (xid(74, "NVLink: fatal error detected on link 2"), "hardware", "faulty", "reset"),
        (xid(94, "Contained: SM (0x1). RST: No, D-RST: No"), "hardware", "warning", "monitor"),
        (xid(94, "Contained: SM (0x1). RST: No, D-RST: Yes"), "hardware", "warning", "reset"),
        (xid(94, "Contained: SM (0x1). RST: Yes, D-RST: No"), "hardware", "faulty", "reset"),
        (xid(95, "Uncontained: LTC TAG. RST: Yes, D-RST: No"), "hardware", "faulty", "reset"),
        (xid(119), "firmware", "faulty", "reset"),
        (xid(145, "RLW_REMAP Nonfatal XC0 i0 Link 02"), "hardware", "warning", "monitor"),
        (xid(145, "RLW_RXPIPE Fatal XC0 i0 Link 02"), "hardware", "faulty", "reset"),
        (xid(145, "pid=9, name=Fatal, RLW_REMAP Nonfatal XC0"), "hardware", "warning", "monitor"),
        (xid(149, "NETIR"), "hardware", "warning", "retest"),
        (recovery(0, 1), "information", "faulty", "reset"),
        (recovery(0, 2), "information", "faulty", "reboot"),
        (recovery(0, 3), "information", "warning", "check_node"),
        (recovery(1, 0), "information", None, "monitor"),
        (xid(154, "in words to come"), "information", "warning", "check_node"),
        (xid(999), "unknown", "warning", "retest"),
        (sxid(20034, "Fatal, Link 12 LTSSM Fault Up"), "hardware", "faulty", "reset"),
        (sxid(12028, "Non-fatal, Link 32 PRIV error"), "hardware", "warning", "monitor"),
        (sxid(12028, "Severity 0 Engine instance 32"), "hardware", "warning", "monitor"),
        (sxid(24007, "Severity 1 Engine instance 12"), "hardware", "faulty", "reset"),
    ],
)
def test_lesson_7_the_payload_counts_as_well_as_the_number(text, origin, state, action):
    diagnosis = classify(*DriverMessages().parse(text))
    assert (diagnosis.origin, diagnosis.state, diagnosis.action) == (origin, state, action)


def test_lesson_5_every_event_is_kept_and_the_cause_is_named():
    codes, (finding,), notes = judge(xid(45), xid(62), xid(45), xid(119), xid(31))
    assert (codes, notes) == ([45, 62, 45, 119, 31], [])
    assert finding.reason.startswith("Xid 62:")
    assert [line.split(",")[0] for line in finding.evidence[2:]] == [
        "also: Xid 119",
        "also: Xid 45",
        "also: Xid 31",
    ]


def test_an_application_accuses_nothing():
    codes, findings, (note,) = judge(xid(13), xid(31, "pid=7, name=train, MMU Fault"), xid(43), xid(45))
    assert (codes, findings) == ([13, 31, 43, 45], [])
    assert "from train" in note.text


def test_an_application_error_of_another_time_is_no_evidence():
    _, (finding,), (note,) = judge(xid(31), xid(48), apart_s=3600)
    assert "Xid 31" in note.text
    assert "Xid 31" not in str(finding)


def test_the_named_action_raises_a_mild_cause():
    _, (finding,), _ = judge(xid(94, "Contained"), recovery(0, 4))
    assert (finding.state, finding.action, finding.reason[:7]) == ("faulty", "reset", "Xid 94:")
    _, (finding,), _ = judge(xid(119), recovery(0, 2))
    assert (finding.action, finding.reason[:8]) == ("reboot", "Xid 119:")


def test_a_lost_card_does_not_condemn_its_peers():
    peers = [
        xid(74, "fatal error", "2b"),
        recovery(0, 2, "2b"),
        recovery(0, 2, "3c"),
        sxid(20034, "Fatal, Link 1"),
    ]
    codes, (finding,), _ = judge(xid(119), *peers, xid(79), recovery(0, 2))
    assert (len(codes), finding.pci, finding.action, finding.measured) == (7, "0000:1a:00.0", "reboot", 1)
    assert sum(line.startswith("also on") for line in finding.evidence) == 4
    assert len(judge(xid(79), xid(48, bus="2b"))[1]) == 2
    assert len(judge(xid(79), peers[0], apart_s=3600)[1]) == 2


def test_lesson_8_a_fall_with_no_xid_is_found_in_lines_apart():
    codes, (finding,), _ = judge(FALLEN[0], "eth0: link up", *FALLEN[1:], LOADED, *FALLEN)
    assert (codes, finding.state, finding.pci) == ([79], "faulty", "0000:1a:00.0")


@pytest.mark.parametrize("order", [1, -1])
def test_a_fall_with_its_xid_is_one_event(order):
    lines = [xid(79, "GPU has fallen off the bus."), "NVRM: GPU 0000:1a:00.0: GPU has fallen off the bus."]
    codes, (finding,), _ = judge(*lines[::order])
    assert (codes, finding.measured, finding.evidence[0]) == ([79], 1, lines[0])


def test_an_unsupported_card_has_not_fallen():
    assert judge(FALLEN[0], "NVRM: installed in this system is not supported by the", LOADED) == ([], [], [])


@pytest.mark.parametrize("since", [LOADED, "Linux version 6.8.0", recovery(1, 0)])
def test_lesson_6_what_was_recovered_from_is_history(since):
    _, (past,), _ = judge(xid(95), since)
    _, (again,), _ = judge(xid(95), since, xid(95))
    _, (lasting,), _ = judge(xid(64), since)
    assert (past.state, past.action, again.state, lasting.state) == ("warning", "retest", "faulty", "faulty")
    assert past.reason.endswith(" since")


def test_a_record_that_cannot_be_read_is_no_pass():
    _, (finding,), _ = judge("NVRM: Xid (PCI:0000:1a:0")
    assert (finding.state, finding.kind) == ("untested", "unchecked")


PIECES = [
    "NVRM:",
    " Xid (PCI:0000:1a:00): ",
    "79",
    "154",
    ", ",
    "pid=1",
    "[ 1.5] ",
    "<4>",
    "4,1,2,-;",
    "\n",
    "\\x",
]
LINES = st.lists(st.sampled_from([*PIECES, *FALLEN, "Feb 30 25:61:00 h kernel: "]) | st.text(max_size=4)).map(
    "".join
)


@given(st.lists(LINES, max_size=5))
def test_any_text_gives_printable_findings(lines):
    texts = [parsed.text if (parsed := parse_line(line)) else line for line in lines]
    _, findings, notes = judge(*texts)
    assert all(f.reason.isprintable() for f in findings)
    assert all(note.text.isprintable() for note in notes)


@given(st.lists(st.tuples(st.integers(0, 175), st.sampled_from(["1a", "2b", "3c"])), max_size=12))
def test_no_record_is_lost_and_no_card_is_named_twice(records):
    codes, findings, _ = judge(*(xid(code, bus=bus) for code, bus in records))
    assert codes == [code for code, _ in records]
    assert len({finding.pci for finding in findings}) == len(findings)
    worst = {classify(*DriverMessages().parse(xid(code))).state for code in codes}
    assert ("faulty" in worst) == any(finding.state == "faulty" for finding in findings)


@given(st.integers(10**9, 4 * 10**9), st.integers(-48, 56))
def test_stamps_agree_with_the_standard_library(seconds, quarters):
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    assert unix_seconds(moment.isoformat(), now_s=0) == seconds
    assert unix_seconds(moment.ctime(), now_s=0, utc_offset_s=900 * quarters) == seconds
    yearless = moment.astimezone(UTC).ctime()[4:-5]
    assert unix_seconds(yearless, now_s=seconds + 200 * 86400) == seconds
