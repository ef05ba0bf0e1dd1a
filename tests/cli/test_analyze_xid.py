import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from seatrial_cli.main import app


def xid(path, text=None):
    result = CliRunner().invoke(
        app, ["analyze", "xid", str(path), "--json"], input=text, catch_exceptions=False
    )
    document = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "abnormal": 1, "incomplete": 3}[document["verdict"]]
    return document


@pytest.mark.parametrize(
    ("name", "verdict", "expected"),
    [
        ("dmesg-with-xid-119.log", "abnormal", {("0000:9b:00", 119): 5}),
        ("dmesg-decode-iso-xid13.log", "pass", {("0000:38:00", 13): 16, ("0000:38:00", 43): 1}),
        ("kmsg.2.peermem.log", "pass", {}),
    ],
)
def test_real_logs(shared_data, name, verdict, expected):
    document = xid(shared_data / "kernel-logs" / name)
    assert Counter((event["pci"], event["code"]) for event in document["events"]) == expected
    assert (document["verdict"], len(document["findings"])) == (verdict, verdict == "abnormal")


def test_a_finding_names_the_card_as_the_log_does():
    uuid = "GPU-11111111-2222-3333-4444-555555555555"
    document = xid(
        "-",
        f"[ 9.000001] NVRM: GPU at PCI:0000:1a:00: {uuid}\n"
        "[ 9.000002] NVRM: GPU Board Serial Number: 1650000000001\n"
        "[ 9.000003] NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus.\n"
        "[ 900.000004] nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 12028, Non-fatal, Link 32\n",
    )
    card, switch = document["findings"]
    facts = [card[key] for key in ("subject", "state", "kind", "action", "uuid", "serial")]
    assert facts == ["0000:1a:00", "faulty", "xid", "reboot", uuid, "1650000000001"]
    assert (switch["subject"], switch["state"]) == ("0000:07:00.0", "warning")
    assert [(e["kind"], e["code"], e["line"]) for e in document["events"]] == [
        ("xid", 79, 3),
        ("sxid", 12028, 4),
    ]


def test_nothing_is_no_pass():
    assert xid("-", "")["verdict"] == "incomplete"


def test_a_huge_count_of_repeats_is_counted_and_not_listed():
    line = (
        "Feb 23 16:24:19 h kernel: message repeated 999999999 times: [ NVRM: Xid (PCI:0000:1a:00): 48, DBE]"
    )
    document = xid("-", line)
    assert (len(document["events"]), document["findings"][0]["measured"]) == (1000, 999_999_999)
    assert "999,998,999 repeats" in document["notes"][0]["text"]


def test_the_terminal_shows_counts_and_no_control_characters():
    line = "4,1,2,-;NVRM: Xid (PCI:0000:1a:00): 48, pid=1, name=\\x1b]0;[b]\\x07, DBE\n"
    shown = CliRunner().invoke(app, ["analyze", "xid", "-"], input=line * 2).stdout
    assert shown.splitlines()[1].split()[:5] == ["0000:1a:00", "xid", "48", "2", "hardware"]
    assert "name=\\x1b]0;[b]\\x07" in shown
    assert "\x1b" not in shown
