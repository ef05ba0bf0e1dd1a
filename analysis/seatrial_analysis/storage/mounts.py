"""Whether all nodes have a shared target mounted. One that has not measures its own disk."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, Note, State
from seatrial_analysis.storage.clients import detail
from seatrial_analysis.storage.evidence import Target, Tried
from seatrial_analysis.storage.readings import FILE_SYSTEM
from seatrial_analysis.wording import count

_LOCAL = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "overlay", "fuse.fuse-overlayfs"}
    | {"tmpfs", "ramfs", "devtmpfs", "rootfs", "vfat", "exfat", "ntfs3", "fuseblk"}
)
_SAME = {"nfs4": "nfs", "smb3": "cifs"}
_UNKNOWN = ("", "unknown")


class Mounts:
    """A network file system is right against any number of local ones. Among those, the commonest is."""

    def __init__(self, target: Target, tried: Iterable[Tried], stage: str) -> None:
        self._target, self._stage = target, stage
        self._nodes: dict[str, set[str]] = defaultdict(set)  # by file system
        for each in tried:
            if each.trial.target == target.name and not (target.local or target.is_bucket):
                for client in each.clients:
                    if (name := detail(client, FILE_SYSTEM)) not in _UNKNOWN:
                        self._nodes[_SAME.get(name, name)].add(client.node)
        self._shared = Counter({name: len(own) for name, own in self._nodes.items() if name not in _LOCAL})

    def strays(self) -> dict[str, Finding]:
        if not self._shared:
            return {}
        usual, most = self._shared.most_common(1)[0]
        return {
            node: self._finding(node, name, usual)
            for name, nodes in self._nodes.items()
            if self._shared[name] < most
            for node in sorted(nodes)
        }

    def notes(self) -> list[Note]:
        nodes = set().union(*self._nodes.values())
        if self._shared or len(nodes) < 2:
            return []
        text = (
            f"is on a local file system ({', '.join(sorted(self._nodes))}) on all {len(nodes):,} nodes that "
            "tried it, so its totals may add up their own disks: mount it, or name it as a local target"
        )
        return [Note(STORAGE + self._target.name, text, self._stage)]

    def _finding(self, node: str, name: str, usual: str) -> Finding:
        target = self._target
        return Finding(
            node,
            State.UNTESTED,
            Kind.SETUP,
            f"on {target.name}: {target.location} is on {name}, but on {usual} on "
            f"{count(self._shared[usual], 'node')}",
            Action.FIX_CONFIGURATION,
            self._stage,
            evidence=("check that it is mounted: the trials with this node are left out",),
            part=target.name,
        )
