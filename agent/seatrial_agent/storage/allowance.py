"""The folders and buckets that this agent's own configuration lets workers write in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from seatrial_analysis.errors import InputError
from seatrial_workloads.storage.locations import S3, check_location, contains

_WITH_PROFILE = re.compile(r"(s3://[^?]*)\?profile=([\w.@+-]{1,128})", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Allowance:
    root: str
    profile: str = ""  # of the node's AWS configuration

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises InputError, which never repeats the text."""
        match = _WITH_PROFILE.fullmatch(text)
        try:
            return cls(check_location(match[1]), match[2]) if match else cls(check_location(text))
        except InputError as error:
            hint = "; it may end in ?profile=NAME" * (text.startswith(S3) and "?" in text)
            raise InputError(f"--allow-storage: {error}{hint}") from None


def allowance_for(location: str, allowances: Iterable[Allowance]) -> Allowance | None:
    """The narrowest that contains it; of equals, the first."""
    fitting = [each for each in allowances if contains(each.root, location)]
    return max(fitting, key=lambda each: len(each.root), default=None)
