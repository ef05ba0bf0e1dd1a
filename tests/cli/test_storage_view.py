import pytest
import typer

from seatrial_cli.output import stdout
from seatrial_cli.views import conclude
from tests.formats.storage_runs import CACHED_GB_S, stored


def printed(detail):
    with stdout.capture() as capture, pytest.raises(typer.Exit):
        conclude(detail, json=False)
    return capture.get()


def test_the_answers_come_first_and_cached_reads_last():
    text = printed(stored(simulated=True))
    assert text.index("not the storage's speed") < text.index(str(CACHED_GB_S))
    in_order = [
        *("(simulated; engine: fio)", "Cold reads reach 7.5 GB/s", "as nodes are added"),
        *("16 MiB", "mmap random", "Cached reads", "Reads from scratch", "Checkpoints"),
        *("(simulated; emulated accelerators, 100 ms a step)", "It feeds 21 GPUs."),
        *("A local cache is needed", "65.3% (64.3% to 66.3%)", "the knee", "waiting"),
    ]
    for part in in_order:
        text = text[text.index(part) :]


def test_no_table_is_folded_at_80_columns(monkeypatch):
    wide = printed(stored())
    monkeypatch.setattr(stdout, "width", 80)
    assert printed(stored()) == wide


def test_a_targets_name_stays_text():
    text = printed(stored("[red]\x1b[2J"))
    assert r"Storage [red]\x1b[2J at" in text
    assert "\x1b[2J" not in text
