"""This node's part in `doctor`'s test of whether nodes can connect to each other."""

import asyncio
import os
import socket

from seatrial_analysis.errors import InputError
from seatrial_proto.v1.agent_pb2 import Address, ReachAnswer, ReachQuestion
from seatrial_workloads.network import address_of, check_interface

_LISTEN_S = 45.0
_CONNECT_TIMEOUT_S = 5.0
_MAX_TARGETS = 32


async def answer(question: ReachQuestion) -> ReachAnswer:
    """Nothing is sent or read: a connection is opened, and closed."""
    try:
        own = address_of(question.interface) if check_interface(question.interface) else ""
        if not question.targets:
            return ReachAnswer(id=question.id, address=Address(host=own, port=await _listen(own)))
    except (InputError, OSError) as error:
        return ReachAnswer(id=question.id, failures={"": str(error)})
    names = list(question.targets)[:_MAX_TARGETS]
    causes = await asyncio.gather(*(_connect(question.targets[name]) for name in names))
    return ReachAnswer(
        id=question.id, failures={n: cause for n, cause in zip(names, causes, strict=True) if cause}
    )


async def _listen(host: str) -> int:
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family, dualstack_ipv6=both)
    server = await asyncio.start_server(lambda _, writer: writer.close(), sock=listener)
    asyncio.get_running_loop().call_later(_LISTEN_S, server.close)
    return int(listener.getsockname()[1])


async def _connect(target: Address) -> str | None:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            _, writer = await asyncio.open_connection(target.host, target.port)
    except TimeoutError:
        return "no answer"
    except (OSError, OverflowError, UnicodeError) as error:
        number = getattr(error, "errno", None)
        return os.strerror(number).lower() if number and number > 0 else str(error)
    writer.close()
    return None
