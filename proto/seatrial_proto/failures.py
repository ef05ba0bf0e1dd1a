"""Why a call to a collector failed: a stable code, the cause and the remedy."""

import grpc

from seatrial_analysis.errors import InputError

_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
)
_START_IT = "start `seatrial collector` there, or check the address and port"
# gRPC gives every failure to connect one status. Only its text tells them apart.
_CONNECTION_FAILURES = (
    (("connection refused",), "refused", "the connection was refused", _START_IT),
    (("no such file",), "refused", "the socket does not exist", _START_IT),
    (("permission denied",), "socket-denied", "the socket is another user's", "run as that user"),
    (
        ("dns resolution", "errors resolving", "name not found", "address lookup", "getaddrinfo"),
        "unknown-host",
        "the host name does not resolve",
        "check its spelling, or give the IP address",
    ),
    (
        ("no route", "unreachable"),
        "no-route",
        "the network has no route to it",
        "check the address, and that the host is up",
    ),
    (
        ("timed out", "timeout", "deadline"),
        "timed-out",
        "it did not answer in time",
        "check that it is running, and that no firewall drops the port",
    ),
)


class ConnectionFailure(InputError):
    def __init__(self, address: str, code: str, cause: str, remedy: str, *, passing: bool = True) -> None:
        super().__init__(f"cannot use the collector at {address}: {cause}; {remedy} [{code}]")
        self.address, self.code, self.cause, self.remedy = address, code, cause, remedy
        self.passing = passing  # trying again may help


def explain(address: str, error: grpc.RpcError | grpc.aio.AioRpcError) -> InputError:
    status, details = error.code(), error.details() or ""
    if status in _REFUSALS:
        return InputError(details)
    if status is grpc.StatusCode.UNIMPLEMENTED:
        remedy = "check the port, or upgrade the collector"
        cause = "the server there does not know this request"
        return ConnectionFailure(address, "not-a-collector", cause, remedy, passing=False)
    text = f"{status.name} {details}".lower()
    for phrases, code, cause, remedy in _CONNECTION_FAILURES:
        if any(phrase in text for phrase in phrases):
            return ConnectionFailure(address, code, cause, remedy)
    cause = f"the call failed ({status.name}: {' '.join(details.split())[:200]})"
    return ConnectionFailure(address, "call-failed", cause, "check the port, and the collector's log")
