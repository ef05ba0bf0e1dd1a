"""The one conversion between Seatrial's dataclasses and the messages of the same name and fields."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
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
    arguments = {}
    for name in value.__slots__:
        item = getattr(value, name)
        if item is None:
            continue
        if type(item) is tuple:
            item = [_as_arguments(entry) for entry in item] if item and is_dataclass(item[0]) else item
        elif hasattr(item, "__dataclass_fields__"):
            item = _as_arguments(item)
        arguments[name] = item
    return arguments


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
