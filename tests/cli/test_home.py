import stat
from pathlib import Path

import pytest

from seatrial_analysis.errors import InputError
from seatrial_cli import home


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/mnt/shared home/a", "nfs4"), ("/mnt/shared home/local/a", None), ("/mnt/shared homes", None)],
)
def test_the_innermost_mount_decides(tmp_path, path, kind):
    mounts = tmp_path / "mounts"
    mounts.write_text(
        "/dev/sda / ext4 rw 0 0\nfiler:/h /mnt/shared\\040home nfs4 rw 0 0\n"
        "/dev/sdb /mnt/shared\\040home/local xfs rw 0 0\n"
    )

    assert home.network_file_system(Path(path), mounts) == kind


def test_hosts_that_share_a_home_have_private_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("SEATRIAL_HOME", str(tmp_path))
    folders = set()
    for host in ("gpu1.example.org", "gpu2.example.org"):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        folders.add(home.state_folder())

    assert folders == {tmp_path / "gpu1", tmp_path / "gpu2"}
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}


def test_a_home_that_is_a_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SEATRIAL_HOME", str(tmp_path / "file"))

    with pytest.raises(InputError, match="cannot use the folder"):
        home.state_folder()


def test_a_long_or_odd_home_works(rig):
    odd = {"SEATRIAL_HOME": str(rig.folder / ("50% of ? #" + "x" * 100))}

    assert rig.json("runs", environment=odd) == {"runs": []}
