"""A certificate and its CA, as a site would bring them."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa


def site_options(folder, name="localhost", days=365):
    """The collector's options for a certificate of that name, which expires in that many days."""
    now = datetime.now(UTC)
    ca_key, key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    ca_name = x509.Name.from_rfc4514_string("CN=Site CA")

    def sign(subject, holder, extension, days):
        builder = x509.CertificateBuilder(ca_name, subject, holder.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - timedelta(30)).not_valid_after(now + timedelta(days))
        certificate = builder.add_extension(extension, critical=False).sign(ca_key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    names = x509.SubjectAlternativeName([x509.DNSName(name)])
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    files = {
        "--tls-ca": sign(ca_name, ca_key, x509.BasicConstraints(True, None), 3650),
        "--tls-cert": sign(x509.Name.from_rfc4514_string(f"CN={name}"), key, names, days),
        "--tls-key": key.private_bytes(*form, serialization.NoEncryption()),
    }
    for option, data in files.items():
        (folder / f"{option[2:]}.pem").write_bytes(data)
    return [word for option in files for word in (option, folder / f"{option[2:]}.pem")]
