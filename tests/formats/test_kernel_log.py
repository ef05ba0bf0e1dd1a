import gzip
import json

import pytest

from seatrial_analysis.xid.saved import judge_saved_logs
from seatrial_formats.readers.kernel_log import read_kernel_logs

XID = "NVRM: Xid (PCI:0000:1a:00): 48, pid=7, name=python3, An uncorrectable double bit error"
FALLEN = [
    "NVRM: The NVIDIA GPU 0000:1a:00.0",
    "NVRM: (PCI ID: 10de:2330) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
]
SYSLOG = "Feb 23 16:24:18 gpu01 kernel: [ 1843.308145] "
WITHOUT_HOST = [
    "",
    "[ 1843.308145] ",
    "[ 1843.308145] [ T1234] ",
    "[ 1843.308145 <    0.000012>] ",
    "[  +0.000012] ",
    "[Feb23 16:24] ",
    "[Sun Feb 23 16:24:18 2025] ",
    "[Sun Feb 23 16:24:18 2025 <    0.000012>] ",
    "[日 2月 23 16:24:18 2025] ",
    "<4>[ 1843.308145] ",
    "kern  :warn  : [ 1843.308145] ",
    "2025-02-23T16:24:18,283302+00:00 ",
    "\x1b[32m[ 1843.308145] \x1b[0m",
    "4,3973,1843308145,-;",
    "4,3973,1843308145,-,caller=T12;",
    "> [ 1843.308145] ",
    "Feb 23 16:24:18 kernel: ",
    "a prefix | never seen | ",
]
WITH_HOST = [
    SYSLOG,
    "Feb  3 16:24:18.123456 gpu01 kernel: ",
    "févr. 23 16:24:18 gpu01 kernel: ",
    "2025-02-23T16:24:18+0100 gpu01 kernel: ",
    "2025-02-23T16:24:18.283302+01:00 gpu01 kernel: [ 1843.308145] ",
    "Sun 2025-02-23 16:24:18 UTC gpu01 kernel: ",
    "[ 1843.308145] gpu01 kernel: ",
    "1740327858.283302 gpu01 kernel: ",
    "<4>1 2025-02-23T16:24:18Z gpu01 kernel - - - ",
    "Feb 23 16:24:18 gpu01 kern.warn kernel: ",
    "gpu01: [ 1843.308145] ",
    "gpu01: ",
    f"/var/log/kern.log:{SYSLOG}",
]


@pytest.fixture
def read(tmp_path):
    def read(*files):
        paths = [tmp_path / f"log{number}" for number in range(len(files))]
        for path, lines in zip(paths, files, strict=True):
            path.write_bytes(lines if isinstance(lines, bytes) else "\n".join(lines).encode())
        logs = read_kernel_logs([str(path) for path in paths])
        events, remarks = judge_saved_logs(logs.logs)
        findings = remarks.findings + logs.remarks.findings
        subjects = [(f.subject.removeprefix(f"{tmp_path}/"), f.state) for f in findings]
        return [event.code for event in events], subjects

    return read


@pytest.mark.parametrize("prefix", WITHOUT_HOST + WITH_HOST)
def test_each_prefix(read, prefix):
    found = [("gpu01/0000:1a:00" if prefix in WITH_HOST else "0000:1a:00", "faulty")]
    assert read([prefix + XID]) == ([48], found)
    assert read([prefix + line for line in FALLEN]) == ([79], found)


@pytest.mark.parametrize("prefix", [*WITHOUT_HOST[:-1], *WITH_HOST[:-2]])
def test_a_clean_log_passes(read, prefix):
    assert read([f"{prefix}pci 0000:1a:00.0: enabling Extended Tags"]) == ([], [])


@pytest.mark.parametrize(
    "lines",
    [
        [SYSLOG + "#012".join(FALLEN)],
        [SYSLOG + FALLEN[0], *(" " * 30 + line for line in FALLEN[1:])],
        ["3,9,1843308145,-;" + "\\x0a".join(FALLEN), " SUBSYSTEM=pci"],
        [
            f"gpu01: [ 1.500000] {FALLEN[0]}",
            "gpu02: [ 1.500000] eth0: up",
            *(f"gpu01:    {x}" for x in FALLEN[1:]),
        ],
        [json.dumps({"MESSAGE": "\n".join(FALLEN), "_TRANSPORT": "kernel"})],
        [json.dumps({"MESSAGE": list("\n".join(FALLEN).encode()), "_TRANSPORT": "kernel"})],
        [json.dumps({"dmesg": [{"pri": 3, "time": 1.5, "msg": "\n".join(FALLEN)}]}, indent=3)],
    ],
)
def test_a_message_of_several_lines(read, lines):
    codes, ((_, state),) = read(lines)
    assert (codes, state) == ([79], "faulty")


def test_repeats_are_counted(read):
    folded = f"Feb 23 16:24:19 gpu01 kernel: message repeated 3 times: [ [ 1843.4] {XID}]"
    older = "Feb 23 16:24:20 gpu01 last message repeated 2 times"
    other = "Feb 23 16:24:19 gpu02 kernel: eth0: up"
    assert read([SYSLOG + XID, folded, other, older])[0] == [48] * 6


def test_hosts_are_kept_apart(read):
    other = SYSLOG.replace("gpu01", "gpu02")
    _, subjects = read([SYSLOG + XID, other + XID, other + "Linux version 6.8.0"])
    assert subjects == [("gpu01/0000:1a:00", "faulty"), ("gpu02/0000:1a:00", "warning")]


def test_files_without_a_host_are_nodes_of_their_own(read):
    assert read([XID], [XID])[1] == [("log0/0000:1a:00", "faulty"), ("log1/0000:1a:00", "faulty")]


def test_a_hosts_files_are_put_in_order_and_their_overlap_counts_once(read):
    reboot = "Feb 24 09:00:00 gpu01 kernel: Linux version 6.8.0"
    recovered = ([48], [("gpu01/0000:1a:00", "warning")])
    assert read([reboot], [SYSLOG + XID], [SYSLOG + XID]) == recovered
    assert read([reboot, SYSLOG + XID]) == recovered  # journalctl --reverse


def test_the_journals_boots(read):
    entries = [{"MESSAGE": XID, "_BOOT_ID": "a"}, {"MESSAGE": "eth0: up", "_BOOT_ID": "b"}]
    assert read(map(json.dumps, entries))[1] == [("0000:1a:00", "warning")]
    assert read([SYSLOG + XID, "-- Boot 5d9db6cd --"])[1] == [("gpu01/0000:1a:00", "warning")]


@pytest.mark.parametrize(
    "line",
    [
        f"Feb 23 16:24:18 gpu01 monitor[77]: {XID}",
        f"[ 1843.308145] gpu01 monitor[77]: {XID}",
        f"12,9,1843308145,-;{XID}",
        f"user  :warn  : [ 1843.308145] {XID}",
        json.dumps({"MESSAGE": XID, "_TRANSPORT": "syslog"}),
        "$ dmesg | grep 'NVRM: Xid'",
    ],
)
def test_a_programs_line_accuses_nothing(read, line):
    assert read([f"{SYSLOG}eth0: up", line]) == ([], [])


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["dmesg: read kernel buffer failed: Operation not permitted"],
        ["-- No entries --"],
        ["unit,value", "gpu0,701"],
        ["2025-02-23 16:24:18,123 INFO step 100", "[2025-02-23 16:24:18] loss 2.1", "[16:24:18] done"],
        ["Feb 23 16:24:18 gpu01 sshd[9]: Accepted publickey"],
        ['{"MESSAGE": '],
    ],
)
def test_what_is_no_kernel_log_is_untested(read, lines):
    assert read(lines) == ([], [("log0", "untested")])


def test_a_node_that_refused_is_untested(read):
    refusal = "gpu02: dmesg: read kernel buffer failed: Operation not permitted"
    assert read(["gpu01: [ 1.500000] eth0: up", refusal]) == ([], [("gpu02", "untested")])


def test_a_log_pasted_from_a_web_page(read):
    assert read([(SYSLOG + XID).replace(" ", "\xa0")]) == ([48], [("gpu01/0000:1a:00", "faulty")])


def test_gzip_and_utf16(read):
    assert read(gzip.compress(XID.encode()))[0] == read(f"{XID}\r\n".encode("utf-16"))[0] == [48]


MESSAGES = ["{1}[Hardware Error]: corrected", XID.replace("48", "13"), XID]
DMESG = {"dmesg": [{"pri": 4, "time": 1.5 + n, "msg": text} for n, text in enumerate(MESSAGES)]}
JOURNAL = [
    *({"_HOSTNAME": "gpu01", "MESSAGE": text} for text in MESSAGES),
    {"_HOSTNAME": "gpu02", "MESSAGE": XID, "_TRANSPORT": "stdout"},
    {"_HOSTNAME": "gpu02", "MESSAGE": list(b"eth0: up")},
]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_reads_alike_however_it_is_laid_out(read, indent):
    assert read([json.dumps(DMESG, indent=indent)]) == ([13, 48], [("0000:1a:00", "faulty")])
    found = ([13, 48], [("gpu01/0000:1a:00", "faulty")])
    assert read([json.dumps(JOURNAL, indent=indent)]) == found
    assert read([json.dumps(JOURNAL, indent=indent).replace(" ", "\xa0")]) == found
    assert read([json.dumps(entry, indent=indent) for entry in JOURNAL]) == found


@pytest.mark.parametrize("indent", [None, 2])
def test_an_xid_in_damaged_json_is_not_lost(read, indent):
    text = json.dumps(DMESG, indent=indent)
    assert read([text[: text.rindex("double")]])[0] == [13, 48]
    assert read([text[text.index('"msg"') :]])[0] == [13, 48]


@pytest.mark.parametrize("layout", ['\t"MESSAGE" : %s,', '   "msg": %s', '{"msg": %s}'])
def test_a_message_that_was_grepped_from_json_loses_its_quotes_and_escapes(tmp_path, layout):
    message = XID.replace("python3", '"python3"')
    (path := tmp_path / "log").write_text(layout % json.dumps(message) + "\n")

    assert [each.text for each in read_kernel_logs([str(path)]).logs[0].messages] == [message]


def test_a_journal_entry_keeps_its_host_and_time_whatever_its_first_key(tmp_path):
    entry = {"@timestamp": "", "__REALTIME_TIMESTAMP": "5000000", "_HOSTNAME": "gpu01", "MESSAGE": XID}
    (path := tmp_path / "log").write_text(json.dumps(entry) + "\n")
    (log,) = read_kernel_logs([str(path)]).logs

    assert (log.name, log.messages[0].time) == ("gpu01", "5.000000")


def test_an_xid_before_a_nested_object_is_not_lost(read):
    shipped = {"message": XID, "host": {"name": "gpu01"}}

    assert read([json.dumps(shipped)])[0] == read([json.dumps([shipped])])[0] == [48]
    assert read([json.dumps(shipped, indent=2)])[0] == [48]
