"""What the store keeps about security."""

from dataclasses import dataclass, field

from seatrial_proto.access import Role


@dataclass(frozen=True, slots=True)
class Identity:
    """Made at the first start on a network address. A restored backup is the same collector."""

    id: str
    ca_certificate_pem: str
    ca_key_pem: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Credential:
    name: str
    role: Role
    digest: str | None  # of its token; None once revoked
    issued_at: float
    # Only of the two whose files the collector writes at each start.
    token: str | None = field(default=None, repr=False)

    @property
    def key(self) -> tuple[bool, str]:
        """Nodes and people have their names apart."""
        return self.role is Role.NODE, self.name
