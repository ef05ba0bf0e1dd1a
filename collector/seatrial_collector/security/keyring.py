"""Every credential: who a caller is, and how one is issued, revoked and renewed."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import grpc

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import check_name
from seatrial_collector.fleet import MAX_NODES, NameTaken
from seatrial_collector.security.records import Credential
from seatrial_collector.store.journal import Journal
from seatrial_collector.wording import brief
from seatrial_proto.access import Role, digest_of, new_token
from seatrial_proto.channels import UNIX_PREFIX

MAX_PEOPLE = 1000
# Named after their roles.
STANDING = (Role.JOIN, Role.OPERATOR)
# Whoever can enter the private socket's folder owns the store too.
OWNER = Credential("owner", Role.OPERATOR, None, 0.0)


class Unauthenticated(InputError):
    pass


class Forbidden(InputError):
    pass


class Keyring:
    def __init__(self, journal: Journal, credentials: Iterable[Credential]) -> None:
        self.credentials = {credential.key: credential for credential in credentials}
        self.on_node_withdrawn: Callable[[str], None] = lambda name: None
        self._by_digest = {each.digest: each for each in self.credentials.values() if each.digest}
        self._journal = journal

    def admit(
        self, context: grpc.aio.ServicerContext[Any, Any], roles: Sequence[Role], to: str
    ) -> Credential:
        if context.peer().startswith(UNIX_PREFIX):
            return OWNER
        headers = (value for key, value in context.invocation_metadata() or () if key == "authorization")
        credential = self._by_digest.get(digest_of(str(next(headers, "")).rpartition(" ")[2]))
        if credential is None:
            raise Unauthenticated("the token is missing, unknown or revoked")
        if credential.role not in roles:
            needed = " or ".join(roles)
            raise Forbidden(f"the role {credential.role} cannot {to}: that takes the role {needed}")
        return credential

    def holds(self, credential: Credential) -> bool:
        return credential is OWNER or credential.digest in self._by_digest

    def ensure_standing(self) -> None:
        for role in STANDING:
            if (False, role) not in self.credentials:
                self._issue(str(role), role)

    def join(self, node: str, digest: str) -> None:
        """The node made its token itself, and sent only the digest."""
        known = self.credentials.get((True, check_name(node)))
        if known and known.digest == digest:
            return
        again = f"`seatrial access renew --nodes {node}`"
        if known and known.digest:
            raise NameTaken(
                f"another machine has joined as {node}: give this one its own --name or, "
                f"if it is that node reinstalled, have an operator run {again}"
            )
        if known:
            raise Forbidden(f"the credential of {node} was revoked: an operator can let it back with {again}")
        if len(digest) != len(digest_of("")) or digest in self._by_digest:
            raise InputError("the digest of its token is malformed")
        if len(self.credentials) >= MAX_NODES + MAX_PEOPLE:
            raise InputError(f"a collector takes at most {MAX_NODES:,} nodes")
        self._keep(Credential(node, Role.NODE, digest, time.time()))

    def add_person(self, name: str, role: Role) -> str:
        if (False, check_name(name, "credential")) in self.credentials:
            raise InputError(f"there is a credential called {name} already: renew it, or choose another name")
        if sum(not is_node for is_node, _ in self.credentials) >= MAX_PEOPLE:
            raise InputError(f"a collector takes at most {MAX_PEOPLE:,} viewers and operators")
        return self._issue(name, role)

    def named(self, name: str) -> Credential:
        if (False, name) not in self.credentials:
            hint = (
                "for a node, use --nodes"
                if (True, name) in self.credentials
                else "see `seatrial access list`"
            )
            raise InputError(f"there is no credential called {name[:128]!r}: {hint}")
        return self.credentials[False, name]

    def of_nodes(self, names: Sequence[str]) -> list[Credential]:
        if unknown := [name for name in names if (True, name) not in self.credentials]:
            raise InputError(f"no node has joined as {brief(unknown)}")
        return [self.credentials[True, name] for name in dict.fromkeys(names)]

    def revoke(self, credential: Credential) -> None:
        """The record stays, or a node could at once join again."""
        self._withdraw(credential)
        self._keep(replace(credential, digest=None, token=None))

    def renew(self, credential: Credential) -> str:
        """Returns the new token. A node makes its own, when its agent joins again."""
        self._withdraw(credential)
        return "" if credential.role is Role.NODE else self._issue(credential.name, credential.role)

    def forget_nodes(self, names: Sequence[str]) -> None:
        """Frees their names, but for those that were revoked."""
        for name in names:
            if (credential := self.credentials.get((True, name))) and credential.digest:
                self._withdraw(credential)

    def _issue(self, name: str, role: Role) -> str:
        token = new_token()
        self._keep(Credential(name, role, digest_of(token), time.time(), token if name in STANDING else None))
        return token

    def _keep(self, credential: Credential) -> None:
        self.credentials[credential.key] = credential
        if credential.digest:
            self._by_digest[credential.digest] = credential
        self._journal.save_credential(credential)

    def _withdraw(self, credential: Credential) -> None:
        del self.credentials[credential.key]
        self._by_digest.pop(credential.digest or "", None)
        self._journal.delete_credential(credential)
        if credential.role is Role.NODE:
            self.on_node_withdrawn(credential.name)
