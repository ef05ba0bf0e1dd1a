import contextlib
import errno
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_agent.health.mounts import parse_mounts
from seatrial_agent.health.probes.disks import Disks
from tests.agent.health.host_watch import Watch, host_fixture  # noqa: F401


@pytest.fixture
def watch(host):
    watch = Watch(Disks, host.root)
    assert watch.found() == []
    return watch


def test_a_full_disk_warns_until_it_is_cleared(host, watch):
    folder = host.add_small_disk("/local scratch")
    assert watch.found() == []

    host.fill_disk("/local scratch")
    (finding,) = watch.look().findings
    assert (finding.part, finding.state, finding.action) == ("/local scratch", "warning", "free_space")
    assert (finding.measured, finding.expected) == (0, 2)

    (folder / "filler").unlink()
    assert watch.found() == []


def test_a_disk_out_of_inodes(host, watch):
    folder = host.add_small_disk()
    with contextlib.suppress(OSError):
        for number in range(100):
            (folder / str(number)).touch()

    assert "out of inodes" in watch.look().findings[0].reason


def test_another_file_system_at_the_same_path_is_not_taken_for_the_hosts(host, watch):
    host.fill_disk()
    host.change_mount("/scratch", device="259:999")

    sight = watch.look()
    assert sight.findings == []
    assert "/scratch" in sight.notes[0].text


@pytest.mark.parametrize("options", ["ro,errors=remount-ro", "rw,emergency_ro", "rw,shutdown"])
def test_a_file_system_that_the_kernel_stopped_is_faulty_once(host, options):
    host.mount("/srv", "ext4", "/dev/nvme0n1p2", "259:902", folder="/export", options=options)
    host.change_mount("/", options=options)

    assert Watch(Disks, host.root).found() == [("/", "faulty", "disk")]


def test_what_is_read_only_on_purpose_is_no_fault(host, watch):
    host.mount("/snap/core/1", "squashfs", "/dev/loop0", "7:0", flags="ro", options="ro")
    host.mount("/mnt/image", "ext4", "/dev/loop1", "7:1", options="ro")
    host.mount("/models", "ext4", "/dev/sdb", "8:916", flags="ro", options="ro")
    host.mount("/var/lib/kubelet/pods/1/volume", "ext4", "/dev/rbd0", "252:900", options="ro")
    host.change_mount("/home", options="ro")
    host.change_mount("/", flags="ro")  # ProtectSystem=strict
    host.mount("/srv", "xfs", "/dev/nvme1n1", "259:903", folder="/export", options="ro")
    host.change_mount("/data", flags="ro", options="ro")  # mount -o remount,ro

    assert watch.found() == []


def test_ext4s_errors_tell_a_failure_from_a_remount_inside_a_sandbox(host, watch):
    (host.root / "sys/dev/block").mkdir(parents=True)
    (host.root / "sys/dev/block/259:902").symlink_to("../../devices/nvme0n1/nvme0n1p2")
    host.write("sys/fs/ext4/nvme0n1p2/errors_count", 0)
    host.change_mount("/", flags="ro", options="ro")
    assert watch.found() == []

    host.write("sys/fs/ext4/nvme0n1p2/errors_count", 2)
    assert watch.found() == [("/", "faulty", "disk")]


def test_nothing_on_or_under_a_network_mount_is_touched_and_an_io_error_is_a_fault(host, watch, monkeypatch):
    host.mount("/home/cache", "xfs", "/dev/sdc", "8:932")
    host.mount("/covered", "xfs", "/dev/sdd", "8:948")
    host.mount("/covered", "lustre", "10.0.0.1@o2ib:/fs", "0:960")
    touched = []

    def stat(path, **_):
        touched.append(path)
        raise OSError(errno.EIO if path.name == "data" else errno.EACCES, "")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", stat)
        found = watch.found()

    assert touched == [host.root, host.root / "data"]
    assert found == [("/data", "faulty", "disk")]


def test_a_memory_file_system_that_another_covers_is_left_out(host, watch):
    host.mount("/dev/shm", "tmpfs", "tmpfs", "0:927")
    host.mount("/dev/shm", "tmpfs", "tmpfs", "0:931")

    assert watch.look().notes[0].text.count("/dev/shm") == 1


def test_an_unreadable_table_is_unchecked(host, watch):
    (host.root / "proc/1/mountinfo").unlink()
    (host.root / "proc/self/mountinfo").mkdir(parents=True)

    assert watch.found() == [("disks", "untested", "unchecked")]


@given(st.text(), st.text())
def test_any_path_survives_the_table_and_prints_safely(name, junk):
    escaped = "".join(f"\\{ord(c):03o}" if c in " \t\n\\" else c for c in name)
    *_, mount = parse_mounts(f"{junk}\n1 2 8:1 / /{escaped} rw shared:1 master:2 - ext4 /dev/sda1 rw\n")

    assert mount.path == "/" + name
    assert mount.name.isprintable()
