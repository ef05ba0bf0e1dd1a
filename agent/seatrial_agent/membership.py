"""The node's own credential, which it gets by joining and gets again when an operator renews it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_proto.access import digest_of, is_token, new_token, write_private
from seatrial_proto.channels import Endpoint
from seatrial_proto.routes import AGENTS, stub
from seatrial_proto.v1.agent_pb2 import JoinRequest

_JOIN_TIMEOUT_S = 60.0


class Membership:
    def __init__(self, node: str, invitation: Callable[[], Endpoint], token_file: Path | None = None) -> None:
        """`invitation` reads the join file. With no `token_file`, the credential ends with the process."""
        self._node, self._invitation, self._token_file = node, invitation, token_file
        self._endpoint = invitation()
        self._token = self._read_token()

    @property
    def endpoint(self) -> Endpoint:
        return replace(self._endpoint, token=self._token or self._endpoint.token)

    @property
    def must_join(self) -> bool:
        return self._token is None and self._endpoint.token is not None

    def lost_credential(self) -> bool:
        """The collector no longer knows the token. Returns whether joining again may help."""
        had_token, self._token = self._token is not None, None
        return had_token and self.must_join

    async def join(self) -> None:
        """Raises AioRpcError. The token is saved first, so that a crash cannot leave the name taken."""
        self._endpoint = self._invitation()
        token = new_token()
        if self._token_file:
            write_private(self._token_file, f"{token}\n")
        self._token = token
        async with self._endpoint.aio_channel() as channel:
            request = JoinRequest(node=self._node, token_digest=digest_of(token))
            await stub(channel, AGENTS, "Join")(
                request, metadata=self._endpoint.metadata, timeout=_JOIN_TIMEOUT_S
            )

    def _read_token(self) -> str | None:
        try:
            token = self._token_file.read_text(errors="replace").strip() if self._token_file else ""
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(
                f"cannot read this node's credential {self._token_file}: {error.strerror}"
            ) from None
        return token if is_token(token) else None
