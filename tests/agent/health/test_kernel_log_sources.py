import json
import os
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from seatrial_agent.health import kmsg, text_log
from seatrial_agent.health.kmsg import open_kernel_log
from seatrial_agent.health.log_source import GAP


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def texts(records):
    return [record.text for record in records]


def record(sequence, text, priority=4):
    return f"{priority},{sequence},{sequence},-;{text}\n"


def syslog(text, ago_s=0, tag="kernel"):
    return f"{datetime.fromtimestamp(time.time() - ago_s, UTC).isoformat()} gpu01 {tag}: {text}\n"


@pytest.fixture
def device(tmp_path):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kmsg").touch()
    return tmp_path / "dev/kmsg"


@pytest.fixture
def source(tmp_path):
    source = open_kernel_log(tmp_path, None)
    yield source
    source.close()


@pytest.fixture
def log(tmp_path):
    (tmp_path / "kern.log").touch()
    return tmp_path / "kern.log"


def once(root, path, position):
    """As a process that starts, reads and ends."""
    source = open_kernel_log(root, path)
    records = source.read(position)
    source.close()
    assert json.loads(json.dumps(position)) == position
    return records


def test_every_kernel_record_comes_through_and_no_programs(device, source):
    append(
        device, record(0, "mce: [Hardware Error]") + " SUBSYSTEM=cpu\n" + record(1, "NVRM: Xid", priority=12)
    )
    append(device, record(2, "a\\x0ab \\xc3\\xa9 \\x5cx41") + "4,3,3,-;half")
    position = {}
    assert texts(source.read(position)) == ["mce: [Hardware Error]", "a\nb é \\x41"]
    append(device, " a line\n")
    assert texts(source.read(position)) == ["half a line"]
    assert source.read(position) == []


def test_a_restart_repeats_nothing(tmp_path, device):
    position = {}
    append(device, record(0, "one"))
    (first,) = once(tmp_path, None, position)
    append(device, record(1, "two"))
    assert texts(once(tmp_path, None, position)) == ["two"]
    assert once(tmp_path, None, position) == []
    assert once(tmp_path, None, {})[0].key == first.key
    (tmp_path / "proc/sys/kernel/random").mkdir(parents=True)
    (tmp_path / "proc/sys/kernel/random/boot_id").write_text("another")
    assert once(tmp_path, None, {})[0].key != first.key


def test_an_overrun_shows_as_a_gap(device, source, monkeypatch):
    position, errors, read = {}, [BrokenPipeError()], os.read
    append(device, record(0, "one"))
    source.read(position)
    append(device, record(900, "two"))

    def overrun(*arguments):
        if errors:
            raise errors.pop()
        return read(*arguments)

    monkeypatch.setattr(os, "read", overrun)
    assert texts(source.read(position)) == [GAP, "two"]


def test_a_new_record_is_young_however_the_kernels_clock_drifts(device, source):
    position, began_s = {}, time.monotonic()
    append(device, record(0, "at boot"))
    assert source.read(position)[0].age_s >= began_s
    append(device, record(1, "now"))
    assert source.read(position)[0].age_s <= time.monotonic() - began_s


def test_a_read_is_bounded_and_the_next_goes_on(device, source, monkeypatch):
    monkeypatch.setattr(kmsg, "MAX_RECORDS_PER_READ", 100)
    append(device, "".join(record(n, n) for n in range(3000)))
    position = {}
    batches = list(iter(lambda: texts(source.read(position)), []))
    assert len(batches) > 1
    assert [text for batch in batches for text in batch] == [str(n) for n in range(3000)]


def test_a_missing_device_is_tried_again(tmp_path, source):
    with pytest.raises(OSError, match=r"dev/kmsg: No such file.*container"):
        source.read({})
    (tmp_path / "dev").mkdir()
    append(tmp_path / "dev/kmsg", record(0, "one"))
    assert texts(source.read({})) == ["one"]


def test_a_masked_device_is_no_clean_log(tmp_path, device, source):
    device.unlink()
    device.symlink_to(os.devnull)
    for masked in (source, open_kernel_log(tmp_path, device)):
        with pytest.raises(OSError, match="not the kernel's log device"):
            masked.read({})


def test_this_machines_own_log():
    position = {}
    try:
        first = once(Path("/"), None, position)
    except OSError as error:
        pytest.skip(str(error))
    keys = [each.key for each in first + once(Path("/"), None, position)]
    assert len(set(keys)) == len(keys)


def test_only_this_boots_kernel_lines_count(tmp_path, log):
    before_boot_s = time.clock_gettime(time.CLOCK_BOOTTIME) + 100
    append(log, syslog("old", before_boot_s) + syslog("[99999999.000000] of a longer boot") + syslog("new"))
    append(log, syslog("NVRM: Xid", tag="user[7]") + "NVRM: Xid, in the rest of that\n")
    assert texts(once(tmp_path, log, {})) == ["new"]
    append(log, "\0\0" + syslog("Linux version 6.8") + syslog("a#012b") + syslog("c") + "    d\n")
    assert texts(once(tmp_path, log, {})) == ["Linux version 6.8", "a\nb", "c\nd"]


def test_a_line_counts_once_it_is_whole_and_repeats_have_their_own_keys(tmp_path, log):
    source, position = open_kernel_log(tmp_path, log), {}
    append(log, syslog("message repeated 3 times: [ one]")[:-1])
    assert source.read(position) == []
    append(log, "\n")
    records = source.read(position)
    assert (texts(records), len({each.key for each in records})) == (["one"] * 3, 3)
    assert source.read(position) == []


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("copied", [False, True])
def test_rotation_loses_and_repeats_nothing(tmp_path, log, copied, restarts):
    source, position, rotated = open_kernel_log(tmp_path, log), {}, tmp_path / "kern.log.1"

    def read():
        return texts(once(tmp_path, log, position) if restarts else source.read(position))

    append(log, syslog("one"))
    assert read() == ["one"]
    append(log, syslog("two"))
    (shutil.copy if copied else shutil.move)(log, rotated)
    log.write_text("")
    assert read() == ["two"]
    append(rotated, syslog("late"))
    assert read() == ["late"]
    append(log, syslog("a line that is longer than all of the old file" * 9))
    assert (len(read()), read()) == (1, [])
    assert texts(once(tmp_path, log, {}))[:3] == ["one", "two", "late"]


def test_truncation_with_regrowth(tmp_path, log):
    position = {}
    append(log, syslog("one"))
    once(tmp_path, log, position)
    log.write_text(syslog("two") + syslog("three"))
    assert texts(once(tmp_path, log, position)) == ["two", "three"]


def test_of_too_much_the_newest_is_read(tmp_path, log, monkeypatch):
    monkeypatch.setattr(text_log, "MAX_BYTES_PER_READ", 500)
    append(log, "".join(syslog(n) for n in range(100)))
    first, *_, last = texts(once(tmp_path, log, {}))
    assert (first, last) == (GAP, "99")


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, reason in (("pipe", "not a plain file"), ("absent", "No such file")):
        with pytest.raises(OSError, match=reason):
            once(tmp_path, tmp_path / name, {})
