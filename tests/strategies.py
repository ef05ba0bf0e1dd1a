"""Hypothesis strategies for any of Seatrial's dataclasses."""

import dataclasses
from enum import Enum
from functools import cache
from typing import get_args, get_origin, get_type_hints

from hypothesis import strategies as st

_PLAIN = {
    bool: st.booleans(),
    int: st.integers(0, 2**32 - 1),
    float: st.integers(-4000, 4000).map(lambda quarters: quarters / 4),  # exact in 32 bits
    bytes: st.binary(max_size=4),
    str: st.text(max_size=6),
    type(None): st.none(),
}


@cache
def instances_of(hint):
    arguments = get_args(hint)
    if get_origin(hint) is tuple:
        return st.lists(instances_of(arguments[0]), max_size=2).map(tuple)
    if get_origin(hint) is dict:
        return st.dictionaries(*map(instances_of, arguments), max_size=2)
    if arguments:
        return st.one_of(*map(instances_of, arguments))
    if dataclasses.is_dataclass(hint):
        return st.builds(hint, **{name: instances_of(each) for name, each in get_type_hints(hint).items()})
    return st.sampled_from(hint) if issubclass(hint, Enum) else _PLAIN[hint]
