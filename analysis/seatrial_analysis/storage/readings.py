"""The names under which storage workers report, in an outcome's `details` and `figures`."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

# Details of a worker that failed.
PROBLEM = "storage_problem"


class Problem(StrEnum):
    NOT_ALLOWED = "not_allowed"  # by the agent's configuration
    MISSING = "missing"  # no such folder or bucket
    DENIED = "denied"  # permissions, a read-only mount, or credentials
    FULL = "full"  # too little space or quota, before or while it wrote
    UNREACHABLE = "unreachable"  # the object store does not answer
    IO_ERROR = "io_error"
    CORRUPT = "corrupt"  # what was read back differs


def at_endpoint(error: Exception) -> str:
    """The host of a botocore error. An address may hold a password, so one in any doubt gives nothing."""
    url = getattr(error, "kwargs", {}).get("endpoint_url")
    found = re.fullmatch(r"https?://(?:[^/?#]*@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(?:[/?#][^@]*)?", str(url))
    return f" at {found[1]}{found[2] or ''}" if found else ""


# Details of one that finished.
FILE_SYSTEM = "file_system"  # as the mount table names it, or s3
ENGINE = "engine"
HEADLINE = "headline"  # the `ReadSetting.key` of its iterations
DIRECT_REFUSED = "direct_refused"  # why, where it was
CACHED = "cached"  # why, where the reads behind its iterations could not be shown to pass the node's cache

# Figures of all. With a `ReadSetting.key` and a slash before them, those of one setting.
DATA_BYTES = "data_bytes"  # that it wrote, to read or as a checkpoint
GB_S, IOPS = "gb_s", "iops"
LATENCY_P50_S, LATENCY_P95_S, LATENCY_P99_S = "latency_p50_s", "latency_p95_s", "latency_p99_s"
UNSWEPT_SETTINGS = "unswept_settings"  # that had no time in their slots, or would not stay cached
CORE_WAIT_SHARE = "core_wait_share"  # of its readers', writers' or loaders' time: ready to run, with no core
# Of a checkpoint: the slowest rank's, from the word go until it was synced, and to read it back.
WRITE_S, READ_S = "write_s", "read_s"
# Of training, with GB_S: means over its ranks, as shares.
UTILIZATION, WAITING_SHARE, READING_SHARE = "utilization", "waiting_share", "reading_share"
HOST_BUSY_SHARE = "host_busy_share"  # of the cores that it may use


@dataclass(frozen=True, slots=True, order=True)
class ReadSetting:
    mode: str  # direct, buffered, mmap or get
    pattern: str
    block_bytes: int
    threads: int
    cached: bool = False

    @property
    def key(self) -> str:
        warmth = "cached" if self.cached else "cold"
        return f"{self.mode}/{self.pattern}/{self.block_bytes}/{self.threads}/{warmth}"

    @classmethod
    def parse(cls, key: str) -> Self:
        """Raises ValueError."""
        mode, pattern, block_bytes, threads, warmth = key.split("/")
        return cls(mode, pattern, int(block_bytes), int(threads), warmth != "cold")
