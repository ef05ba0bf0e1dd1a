"""Reads the kernel's small text files, any of which a container or an old kernel may lack."""

from pathlib import Path


def read_text(path: Path) -> str:
    """The file's content, stripped; empty where it cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
