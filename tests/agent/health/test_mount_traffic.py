from seatrial_agent.health.probes.mount_traffic import MountTraffic
from tests.agent.health.host_watch import Watch, host_fixture  # noqa: F401


def counts(host):
    return {t.name: (t.received_bytes, t.sent_bytes) for t in Watch(MountTraffic, host.root).look().traffic}


def test_each_file_system_is_counted_once(host):
    host.change_mount("/data", read_bytes=4096, written_bytes=1024)
    host.change_mount("/home", read_bytes=123, written_bytes=456)
    host.mount("/d", "xfs", "/dev/nvme1n1", "259:903", folder="/export")
    host.mount("/pool", "btrfs", "/dev/sdb1", "0:970")
    host.mount("/tmp", "tmpfs", "tmpfs", "0:971")
    disks = host.root / "proc/diskstats"
    host.write(disks, disks.read_text().replace("   0     970", "   8      17"))

    assert counts(host) == {"/": (0, 0), "/data": (4096, 1024), "/home": (123, 456), "/pool": (0, 0)}


def test_nfs_is_found_in_the_agents_own_view_and_never_given_anothers_bytes(host):
    host.mount("/old", "nfs", "filer:/old", "0:954")
    (host.root / "proc/1/mountstats").unlink()
    host.write(
        "proc/self/mountstats",
        "device filer:/old mounted on /host/old with fstype nfs\n"
        "device filer:/home mounted on /host/home with fstype nfs4 statvers=1.1\n\tbytes:\t1 2 3 4 5 6 7 8 ",
    )

    assert counts(host) == {"/": (0, 0), "/data": (0, 0), "/home": (5, 6)}


def test_lustre_is_counted_only_where_it_can_be_read(host):
    host.mount("/lustre", "lustre", "10.0.0.1@o2ib:10.0.0.2@o2ib:/ai-fs/team", "0:960")
    (host.root / "proc/fs/lustre/llite/ai-fs-ffff96c77325c000").mkdir(parents=True)
    assert "/lustre" not in counts(host)

    host.write(
        "sys/kernel/debug/lustre/llite/ai-fs-ffff96c77325c000/stats",
        "snapshot_time             1700000000.5 secs.nsecs\n"
        "read_bytes                12 samples [bytes] 1 4096 9000 77\n"
        "read                      12 samples [usec] 0 24 439",
    )
    assert counts(host)["/lustre"] == (9000, 0)
