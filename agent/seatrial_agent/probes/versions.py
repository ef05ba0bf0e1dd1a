"""The software on this node, from package metadata: importing torch would cost seconds and 200 MB."""

import contextlib
import platform
from importlib import metadata

_DISTRIBUTIONS = {
    "torch": ("torch",),
    "transformers": ("transformers",),
    "nccl": ("nvidia-nccl-cu13", "nvidia-nccl-cu12"),
    "seatrial": ("seatrial",),
}


def software_versions() -> dict[str, str]:
    """A package that is not installed has no entry."""
    versions = {"python": platform.python_version(), "kernel": platform.release()}
    for name, distributions in _DISTRIBUTIONS.items():
        for distribution in distributions:
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions.setdefault(name, metadata.version(distribution))
    return versions
