"""The collector's own certificate authority, or the site's certificate in its place."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from seatrial_analysis.errors import InputError

# The CA signs for one collector alone, so peers check this name, whatever address they reach it by.
OWN_NAME = "seatrial-collector"
# New machines often have no idea of the date, and nobody should have to renew a private CA.
_VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
_VALID_UNTIL = datetime(2200, 1, 1, tzinfo=UTC)
_MAX_PEM_BYTES = 1 << 20


@dataclass(frozen=True)
class KeyPair:
    certificate_pem: str  # with its chain
    key_pem: str = field(repr=False)


@dataclass(frozen=True)
class Certificate:
    pair: KeyPair
    ca_pem: str | None  # what peers are to trust; None for the public authorities
    server_name: str | None = None
    host_names: tuple[str, ...] = ()
    expires_at: float | None = None  # of a site's


@dataclass(frozen=True)
class SiteFiles:
    certificate: Path
    key: Path
    ca: Path | None = None


def make_authority() -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Seatrial CA {x509.random_serial_number() % 16**8:08x}")
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # signs certificates
    builder = _builder(name, name, key).add_extension(x509.BasicConstraints(True, 0), critical=True)
    return _pair(builder.add_extension(usage, critical=True).sign(key, hashes.SHA256()), key)


def issue(authority: KeyPair, hosts: Sequence[str]) -> Certificate:
    """`hosts` are named too, for tools that know nothing of OWN_NAME."""
    signer = serialization.load_pem_private_key(authority.key_pem.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    issuer = x509.load_pem_x509_certificate(authority.certificate_pem.encode()).subject
    key = ec.generate_private_key(ec.SECP256R1())
    names = [_general_name(host) for host in dict.fromkeys([OWN_NAME, *hosts]) if host.isascii()]
    certificate = (
        _builder(_name(OWN_NAME), issuer, key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    return Certificate(_pair(certificate, key), authority.certificate_pem, OWN_NAME)


def load_site_certificate(files: SiteFiles) -> Certificate:
    chain = _read_certificates(files.certificate)
    try:
        key = serialization.load_pem_private_key(_read(files.key), None)
    except TypeError:
        raise InputError(f"the key {files.key} has a passphrase: give a copy without one") from None
    except ValueError:
        raise InputError(f"{files.key} holds no private key in PEM form") from None
    if key.public_key() != chain[0].public_key():
        raise InputError(
            f"the key {files.key} does not belong to the first certificate in {files.certificate}"
        )
    if files.ca:
        trusted = _read_certificates(files.ca)
    else:
        trusted = [each for each in chain if each.issuer == each.subject]
    return Certificate(
        KeyPair("".join(map(_pem, chain)), _key_pem(key)),
        "".join(map(_pem, trusted)) or None,
        host_names=tuple(host for host in _hosts_of(chain[0]) if "*" not in host),
        expires_at=min(each.not_valid_after_utc for each in chain).timestamp(),
    )


def _hosts_of(certificate: x509.Certificate) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return [*names.get_values_for_type(x509.DNSName), *map(str, names.get_values_for_type(x509.IPAddress))]


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_PEM_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_PEM_BYTES:
        raise InputError(f"{path} is over {_MAX_PEM_BYTES >> 20} MiB, too large for a key or certificate")
    return data


def _read_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_read(path))
    except ValueError:
        raise InputError(f"{path} holds no certificate in PEM form, saved as ASCII or UTF-8") from None


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    public = key.public_key()
    builder = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number())
    builder = builder.not_valid_before(_VALID_FROM).not_valid_after(_VALID_UNTIL)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _pair(certificate: x509.Certificate, key: PrivateKeyTypes) -> KeyPair:
    return KeyPair(_pem(certificate), _key_pem(key))


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: PrivateKeyTypes) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()
