"""The software on this node, from files: importing torch would cost seconds and 200 MB."""

import contextlib
import os
import platform
import re
import sys
from functools import lru_cache
from importlib import metadata
from pathlib import Path

from seatrial_agent.probes.files import read_text

_DISTRIBUTIONS = {
    "torch": ("torch",),
    "transformers": ("transformers",),
    "nccl": ("nvidia-nccl-cu13", "nvidia-nccl-cu12"),
    "seatrial": ("seatrial",),
}
_NCCL_PLUGIN = re.compile(rb"libnccl-(?:net|tuner)[\w-]*\.so")


def software_versions() -> dict[str, str]:
    """A package that is not installed has no entry."""
    versions = {"python": platform.python_version(), "kernel": platform.release()}
    return versions | _package_versions(tuple(_changed_ns(Path(folder)) for folder in sys.path))


def network_versions(system_root: Path) -> dict[str, str]:
    """What must be alike on all nodes of a job. What the node lacks has no entry."""
    cache = system_root / "etc/ld.so.cache"
    folders = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    plugins = set(_plugins_in_cache(cache, _changed_ns(cache)))
    for folder in folders:
        with contextlib.suppress(OSError):
            plugins.update(path.name for path in folder.glob("libnccl-*.so"))
    firmware = {read_text(path) for path in system_root.glob("sys/class/infiniband/*/fw_ver")}
    versions = {
        "rdma_driver": read_text(system_root / "sys/module/mlx5_core/version"),
        "nic_firmware": ", ".join(sorted(firmware - {""})),
        "nccl_plugins": ", ".join(sorted(plugins)),
    }
    return {name: version for name, version in versions.items() if version}


def _changed_ns(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


@lru_cache(maxsize=1)
def _package_versions(_folders_changed_ns: tuple[int, ...]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for name, distributions in _DISTRIBUTIONS.items():
        for distribution in distributions:
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions.setdefault(name, metadata.version(distribution))
    return versions


@lru_cache(maxsize=1)
def _plugins_in_cache(cache: Path, _changed_ns: int) -> frozenset[str]:
    try:
        return frozenset(name.decode() for name in _NCCL_PLUGIN.findall(cache.read_bytes()))
    except OSError:
        return frozenset()
