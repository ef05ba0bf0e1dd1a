"""Where Seatrial keeps its state on this machine."""

import hashlib
import os
import re
import socket
import stat
from pathlib import Path

from seatrial_analysis.errors import InputError

# SQLite's write-ahead log needs shared memory and true locks, which these do not give.
_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|lustre|gpfs|beegfs|wekafs|ceph|cifs|smb3|afs|panfs|glusterfs|ocfs2|gfs2"
    r"|fuse\.(sshfs|glusterfs|ceph.*|juicefs|s3fs|gcsfuse|daos|quobyte|beegfs|rclone)"
)
_MAX_SOCKET_PATH_BYTES = 100


def host_name() -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname().partition(".")[0]).lstrip("._-") or "node"


def credentials_folder() -> Path:
    """This host's own, since homes are often shared. On a shared one, it outlives a node's reinstall."""
    if named := os.environ.get("SEATRIAL_HOME"):
        home = Path(named).expanduser().absolute()
    else:
        base = Path(os.environ.get("XDG_STATE_HOME", ""))
        home = (base if base.is_absolute() else Path.home() / ".local/state") / "seatrial"
    return private_folder(home / host_name())


def state_folder() -> Path:
    """The same folder, unless that is on a network file system."""
    folder = credentials_folder()
    if network_file_system(folder):
        return private_folder(_own_folder_in(Path("/var/tmp")) / _digest(folder))
    return folder


def token_file(node: str, collector_id: str) -> Path:
    return private_folder(credentials_folder() / "tokens") / f"{node}@{collector_id[:32]}"


def default_store() -> Path:
    return state_folder() / "seatrial.db"


def socket_path() -> Path:
    path = state_folder() / "collector.sock"
    # gRPC reads the path as a URI.
    if len(bytes(path)) > _MAX_SOCKET_PATH_BYTES or not re.fullmatch(r"[\w./+-]+", str(path), re.ASCII):
        return _own_folder_in(Path("/tmp")) / f"{_digest(path)}.sock"
    return path


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        if status.st_uid != os.getuid():
            raise InputError(f"{path} belongs to another user: set SEATRIAL_HOME to a folder of your own")
        if stat.S_IMODE(status.st_mode) != 0o700:
            path.chmod(0o700)
    except OSError as error:
        raise InputError(f"cannot use the folder {path}: {error.strerror}; set SEATRIAL_HOME") from None
    return path


def network_file_system(path: Path, mounts: Path = Path("/proc/self/mounts")) -> str | None:
    """Its type, if the path lies on one."""
    try:
        lines = mounts.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return None
    path = Path(os.path.realpath(path))
    depth, kind = -1, ""
    for line in lines:
        _, escaped, mount_kind, *_ = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped))
        if path.is_relative_to(point) and len(point.parts) >= depth:
            depth, kind = len(point.parts), mount_kind
    return kind if _NETWORK_FILE_SYSTEMS.fullmatch(kind) else None


def _own_folder_in(shared: Path) -> Path:
    path = shared / f"seatrial-{os.getuid()}"
    if path.is_symlink():
        raise InputError(f"{path} is a link, which another user may have laid: remove it")
    return private_folder(path)


def _digest(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:16]
