"""The door that every client's call goes through: who may make it, and how a refusal is told."""

import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor

from seatrial_analysis.errors import InputError
from seatrial_collector.fleet import NameTaken
from seatrial_collector.security.keyring import Forbidden, Keyring, Unauthenticated
from seatrial_collector.security.records import Credential
from seatrial_proto.access import Role
from seatrial_proto.routes import WATCH

MAX_CALLS = 1000
_READERS = (Role.VIEWER, Role.OPERATOR)
# A route that is not here, nor of the Watch service, is for operators.
_OPEN_TO = {"GetInfo": tuple(Role)} | dict.fromkeys(
    (
        *("ListNodes", "ListClusters", "ListRuns", "ListAlerts", "PreviewRun", "PreviewRetest"),
        *("GetRun", "GetRunRecord", "GetParts", "GetUsage", "WatchRun"),
    ),
    _READERS,
)
_STATUSES = {
    Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    NameTaken: grpc.StatusCode.ALREADY_EXISTS,
}
# A status travels in a header, of at most 8 KiB, at up to twelve bytes a character.
_MAX_REFUSAL_CHARS = 600

CALLER: ContextVar[Credential] = ContextVar("caller")
Context = grpc.aio.ServicerContext[Any, Any]


async def refuse(context: Context, error: InputError, preface: str = "") -> NoReturn:
    status = _STATUSES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT)
    await context.abort(status, f"{preface}{error}"[:_MAX_REFUSAL_CHARS])


class Calls:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._open = 0
        self._last_s = time.monotonic()

    @property
    def idle_s(self) -> float:
        return 0.0 if self._open else time.monotonic() - self._last_s

    def behavior(self, service: object, route: MethodDescriptor) -> Callable[[Any, Context], Awaitable[Any]]:
        words = re.sub(r"(?<!^)(?=[A-Z])", " ", route.name).lower()
        method = getattr(service, words.replace(" ", "_"))
        roles = _READERS if route.containing_service is WATCH else _OPEN_TO.get(route.name, (Role.OPERATOR,))

        async def call(request: Any, context: Context) -> Any:
            self._open += 1
            try:
                caller = self._keyring.admit(context, roles, f"call {route.name}")
                CALLER.set(caller)
                if self._open > MAX_CALLS and caller.role is not Role.OPERATOR:
                    raise InputError(f"the collector serves at most {MAX_CALLS:,} calls and watchers at once")
                if route.server_streaming:
                    return await self._stream(method(request), caller, context)
                return await method(request)
            except InputError as error:
                await refuse(context, error)
            finally:
                self._open -= 1
                self._last_s = time.monotonic()

        return call

    async def _stream(self, replies: AsyncGenerator[Any, None], caller: Credential, context: Context) -> None:
        async with aclosing(replies):
            async for reply in replies:
                if not self._keyring.holds(caller):
                    raise Unauthenticated("the token was revoked")
                await context.write(reply)
