"""The result of one of `doctor`'s checks."""

from dataclasses import dataclass
from enum import StrEnum


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: CheckStatus
    detail: str  # what was found; for a failure, the cause
    code: str | None = None  # stable, such as "no-driver"
    remedy: str | None = None
    subject: str | None = None  # a node, where the check is not of this machine
