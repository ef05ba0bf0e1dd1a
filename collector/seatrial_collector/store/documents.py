"""Dataclasses as the JSON that the store keeps."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump(value: object, exclude: set[str] | None = None) -> str:
    return _adapter(cast(type, type(value))).dump_json(value, exclude=exclude).decode()


def load(kind: type[T], document: str) -> T:
    return cast(T, _adapter(cast(type, kind)).validate_json(document))
