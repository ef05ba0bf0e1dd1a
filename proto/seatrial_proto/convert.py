"""The one conversion between Seatrial's dataclasses and the messages of the same name and fields."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from seatrial_proto.v1 import types_pb2

T = TypeVar("T")
M = TypeVar("M", bound=Message)


def to_message(value: Any, message_type: type[M]) -> M:
    return message_type(**_as_arguments(value))


def from_message(message: Message, dataclass_type: type[T]) -> T:
    """Raises ValueError for a value that its enumeration lacks."""
    readers = _readers(dataclass_type)  # type: ignore[arg-type]
    return dataclass_type(
        **{
            name: read(getattr(message, name)) if not optional or message.HasField(name) else None
            for name, optional, read in readers
        }
    )


def _as_arguments(value: Any) -> dict[str, Any]:
    """A message takes None to mean absent."""
    get_all, nested = _layout(type(value))  # type: ignore[arg-type]
    arguments = dict(zip(value.__slots__, get_all(value), strict=True))
    for name in nested:
        if item := arguments[name]:
            arguments[name] = list(map(_as_arguments, item)) if type(item) is tuple else _as_arguments(item)
    return arguments


@cache
def _layout(dataclass_type: Any) -> tuple[Callable[[Any], tuple[Any, ...]], list[str]]:
    """A getter of all its fields, and the names of those that hold dataclasses."""
    hints = get_type_hints(dataclass_type).items()
    nested = [name for name, hint in hints if any(map(is_dataclass, (hint, *get_args(hint))))]
    return attrgetter(*dataclass_type.__slots__), nested


@cache
def _readers(dataclass_type: type) -> list[tuple[str, bool, Callable[[Any], Any]]]:
    hints = get_type_hints(dataclass_type)
    descriptors = types_pb2.DESCRIPTOR.message_types_by_name[dataclass_type.__name__].fields_by_name
    readers = []
    for field in fields(dataclass_type):
        hint = hints[field.name]
        optional = type(None) in get_args(hint)
        reader = _reader(get_args(hint)[0] if optional else hint, descriptors[field.name])
        readers.append((field.name, optional, reader))
    return readers


def _reader(hint: Any, descriptor: FieldDescriptor) -> Callable[[Any], Any]:
    if get_origin(hint) is tuple:
        read = _reader(get_args(hint)[0], descriptor)
        return lambda items: tuple(map(read, items))
    if get_origin(hint) is dict:
        return lambda entries: dict(sorted(entries.items()))
    if isinstance(hint, type) and is_dataclass(hint):
        return lambda message: from_message(message, hint)
    if hint is float:
        # JSON has no NaN. And without rounding, a 32-bit 67.3 would come back as 67.30000305.
        form = ".7g" if descriptor.type == FieldDescriptor.TYPE_FLOAT else ""
        unreadable = None if descriptor.has_presence else 0.0
        return lambda value: float(format(value, form)) if math.isfinite(value) else unreadable
    return hint if issubclass(hint, Enum) else lambda value: value
