"""Choices that options offer. The modules that own them load numpy, which --help must not wait for."""

from enum import StrEnum
from typing import Annotated

import typer


class RuleChoice(StrEnum):
    ROBUST = "robust"
    SIGMA = "sigma"


RuleOption = Annotated[
    RuleChoice | None,
    typer.Option(
        case_sensitive=False, help="Judge by this rule, not the plan's. sigma is the published one."
    ),
]
