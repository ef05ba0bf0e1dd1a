"""The gRPC service that manages credentials. Each method is named after its route."""

from seatrial_analysis.errors import InputError
from seatrial_collector.security.keyring import Keyring
from seatrial_collector.security.listener import Listener
from seatrial_collector.security.records import Credential
from seatrial_collector.store.writer import Writer
from seatrial_proto.access import Role
from seatrial_proto.v1 import control_pb2 as control


class AccessService:
    def __init__(self, keyring: Keyring, writer: Writer) -> None:
        self.listener: Listener | None = None
        self._keyring, self._writer = keyring, writer

    async def list_credentials(self, _: control.Empty) -> control.CredentialList:
        return control.CredentialList(
            credentials=[
                control.Credential(name=c.name, role=c.role, issued_at=c.issued_at, revoked=c.digest is None)
                for _, c in sorted(self._keyring.credentials.items())
            ]
        )

    async def add_credential(self, request: control.Credential) -> control.AccessFile:
        if request.role not in (Role.VIEWER, Role.OPERATOR):
            raise InputError("the role is viewer or operator")
        listener, role = self._require_listener(), Role(request.role)
        self._writer.require_writable()
        token = self._keyring.add_person(request.name, role)
        await self._writer.saved()
        return control.AccessFile(text=listener.access_text(role, token))

    async def revoke_credentials(self, request: control.CredentialNames) -> control.Empty:
        # It takes effect at once, also on a full disk.
        for credential in self._chosen(request):
            self._keyring.revoke(credential)
        await self._publish()
        return control.Empty()

    async def renew_credentials(self, request: control.CredentialNames) -> control.AccessFile:
        listener, chosen = self._require_listener(), self._chosen(request)
        self._writer.require_writable()
        tokens = [self._keyring.renew(credential) for credential in chosen]
        await self._publish()
        return control.AccessFile(
            text=listener.access_text(chosen[0].role, tokens[0]) if request.name else ""
        )

    def _chosen(self, request: control.CredentialNames) -> list[Credential]:
        if bool(request.name) == bool(request.nodes):
            raise InputError("name either one credential or some nodes")
        return [self._keyring.named(request.name)] if request.name else self._keyring.of_nodes(request.nodes)

    async def _publish(self) -> None:
        await self._writer.saved()
        if self.listener:
            self.listener.write_files(self._keyring)

    def _require_listener(self) -> Listener:
        if self.listener is None:
            raise InputError("this collector is not on the network: start `seatrial collector --listen HOST`")
        return self.listener
