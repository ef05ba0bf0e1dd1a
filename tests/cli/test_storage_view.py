from dataclasses import replace

import pytest
import typer

from seatrial_cli.output import stdout
from seatrial_cli.views import conclude
from tests.formats.runs import run_of
from tests.formats.storage_runs import CACHED_GB_S, stage_of, stored, training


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


def test_the_output_ends_with_each_targets_answers():
    end = " ".join(printed(stored()).rpartition("Storage scratch at")[2].split())
    for part in (
        "read: Cold reads",
        "save: A checkpoint",
        "train (warning;",
        "It feeds",
        "cache is",
        "Verdict",
    ):
        end = end[end.index(part) :]


def test_real_training_on_cpu_devices_is_said_to_say_nothing_about_gpus():
    stage = stage_of("train", "images/s", replace(training(), emulated_step_s=None))
    assert "says nothing about GPUs" in printed(run_of(stage, gpus=0, cpu_devices=2))
    assert "says nothing about GPUs" not in printed(run_of(stage))
