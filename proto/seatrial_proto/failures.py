"""Why a call to a collector failed: a stable code, the cause and the remedy."""

import re
import socket
import ssl

import grpc

from seatrial_analysis.errors import InputError
from seatrial_proto.channels import Endpoint, split_address

_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.PERMISSION_DENIED,
)
_START_IT = "start `seatrial collector --listen` there, or check the address and port"
_COPY_IT = "copy the collector's current file again"
_CAUSES = {
    "refused": ("the connection was refused", _START_IT),
    "no-socket": ("nothing listens on its socket", "start `seatrial collector` on this machine"),
    "socket-denied": ("the socket is another user's", "run as that user, or ask for an access file"),
    "unknown-host": ("the host name does not resolve", "check its spelling, or give the IP address"),
    "no-route": ("the network has no route to it", "check the address, and that the host is up"),
    "timed-out": (
        "it did not answer in time",
        "check that it is running, and that no firewall drops the port",
    ),
    "not-a-collector": ("the server there does not know this request", "check the port, or upgrade it"),
    "no-credentials": (
        "it admits only those with a credential",
        "give an agent --join FILE, and a command --collector FILE (see `seatrial access add`)",
    ),
    "wrong-token": ("it does not know this token, which may have been revoked or renewed", _COPY_IT),
    "wrong-ca": ("its certificate is not from the CA in the file, so it is another collector", _COPY_IT),
    "unknown-ca": (
        "its certificate is not from a public CA, and the file names no other",
        f"start the collector with --tls-ca, and {_COPY_IT}",
    ),
    "certificate-expired": ("its certificate has expired", "renew it, or set this machine's clock"),
    "certificate-not-yet-valid": ("its certificate is not yet valid", "set this machine's clock"),
    "name-mismatch": (
        "its certificate does not name this address",
        "start the collector with --advertise and a name that the certificate has",
    ),
    "tls-mismatch": ("one side uses TLS and the other does not", f"check the port, and {_COPY_IT}"),
    "dropped": ("it closed the connection at once", "see whether it is at its --max-connections"),
    "connection-lost": ("the connection broke", "check that the collector is running"),
    "proxy": ("grpc_proxy sends the connection to a proxy that does not pass it on", "unset grpc_proxy"),
}
# gRPC gives every failure to connect one status. Only its text tells them apart.
_PHRASES = {
    "refused": "connection refused|no such file",
    "socket-denied": "permission denied",
    "unknown-host": "dns resolution|errors resolving|name not found|address lookup|getaddrinfo",
    "no-route": "no route|unreachable",
    "timed-out": "timed out|timeout|deadline",
}
_VERIFY_CODES = {
    9: "certificate-not-yet-valid",
    10: "certificate-expired",
    62: "name-mismatch",
    64: "name-mismatch",
}
# Waiting mends none of these.
_LASTING = {
    "not-a-collector",
    "no-credentials",
    "wrong-token",
    "wrong-ca",
    "unknown-ca",
    "name-mismatch",
    "version-mismatch",
}
_HANDSHAKE_TIMEOUT_S = 3.0


class ConnectionFailure(InputError):
    def __init__(self, address: str, code: str, cause: str, remedy: str) -> None:
        super().__init__(f"cannot use the collector at {address}: {cause}; {remedy} [{code}]")
        self.address, self.code, self.cause, self.remedy = address, code, cause, remedy

    @property
    def passing(self) -> bool:
        """Whether trying again may help."""
        return self.code not in _LASTING


def explain(endpoint: Endpoint, error: grpc.RpcError | grpc.aio.AioRpcError) -> InputError:
    """May block for a few seconds, to try a TLS handshake."""
    status, details = error.code(), error.details() or ""
    if status in _REFUSALS:
        return InputError(details)
    if code := _code_of(endpoint, status, details):
        causes = _CAUSES["no-socket" if code == "refused" and endpoint.is_socket else code]
        return ConnectionFailure(endpoint.address, code, *causes)
    cause = f"the call failed ({status.name}: {' '.join(details.split())[:200]})"
    return ConnectionFailure(
        endpoint.address, "call-failed", cause, "check the port, and the collector's log"
    )


def _code_of(endpoint: Endpoint, status: grpc.StatusCode, details: str) -> str | None:
    if status is grpc.StatusCode.UNIMPLEMENTED:
        return "not-a-collector"
    if status is grpc.StatusCode.UNAUTHENTICATED:
        return "wrong-token" if endpoint.token else "no-credentials"
    text = f"{status.name} {details}".lower()
    code = next((code for code, phrases in _PHRASES.items() if re.search(phrases, text)), None)
    connecting = "failed to connect" in text
    if endpoint.proxied and (code or (connecting and "proxy" in text)):
        return "proxy"
    # Of several addresses, gRPC reports the last, while the one that matters is any that answers.
    if connecting and not endpoint.is_socket and (code is None or "," in endpoint.address):
        tried = (_try_handshake(endpoint, address) for address in endpoint.address.split(","))
        return next(filter(None, tried), code)
    return code or ("connection-lost" if status is grpc.StatusCode.UNAVAILABLE else None)


def _try_handshake(endpoint: Endpoint, address: str) -> str | None:
    """gRPC does not say why a certificate failed, and Python's own TLS does. No token is sent."""
    host, port = split_address(address)
    try:
        with socket.create_connection((host, port), _HANDSHAKE_TIMEOUT_S) as connection:
            context = ssl.create_default_context(cadata=endpoint.ca_pem)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as gRPC verifies
            context.set_alpn_protocols(["h2"])
            context.wrap_socket(connection, server_hostname=endpoint.server_name or host).close()
    except ssl.SSLCertVerificationError as error:
        if not endpoint.tls:
            return "tls-mismatch"
        untrusted = "wrong-ca" if endpoint.ca_pem else "unknown-ca"
        return _VERIFY_CODES.get(error.verify_code, untrusted) if endpoint.token else "no-credentials"
    except (ssl.SSLEOFError, ConnectionResetError):
        return "dropped"
    except ssl.SSLError:
        return "tls-mismatch" if endpoint.token else "no-credentials"
    except (OSError, ValueError):
        return None
    return None if endpoint.tls else "tls-mismatch"
