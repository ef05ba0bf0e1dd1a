"""boto3, set up to measure with. The endpoint and the credentials come from the node's usual places."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from seatrial_analysis.storage_readings import Problem
from seatrial_workloads.storage.store import StorageError

_CONFIG = Config(
    max_pool_connections=1024,  # 256 ranks, each with several parts under way; opened only as needed
    # All attempts end within the default hang timeout, so a dead server is told as that.
    connect_timeout=10,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Hashing would measure this node's cores, and many stores refuse the newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    s3={"payload_signing_enabled": False},
)
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
)
_BAD_CREDENTIALS = ("ExpiredToken", "InvalidToken", "AuthorizationHeaderMalformed")


def new_client(profile: str) -> Any:
    try:
        return boto3.Session(profile_name=profile or None).client("s3", config=_CONFIG)
    except ValueError:  # its text repeats the address, which may hold a password
        raise StorageError(
            Problem.UNREACHABLE, "the endpoint in this node's AWS settings is no URL"
        ) from None


def status_of(error: exceptions.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


@contextmanager
def s3_errors(what: str) -> Iterator[None]:
    """The library's own messages may hold an address's password or a program's output, so none is kept."""
    try:
        yield
    except (exceptions.ClientError, exceptions.BotoCoreError) as error:
        problem, cause = _explain(error)
        raise StorageError(problem, f"{what}: {cause}") from None


def _explain(error: Exception) -> tuple[Problem, str]:
    name = type(error).__name__
    if isinstance(error, exceptions.ClientError):
        status, code = status_of(error), str(error.response.get("Error", {}).get("Code", ""))
        answer = f"the store answered {status} {ascii(code[:60])[1:-1]}"
        if status == 507 or any(word in code for word in ("Quota", "StorageFull", "InsufficientCapacity")):
            return Problem.FULL, answer
        if status in (401, 403) or code in _BAD_CREDENTIALS:
            return Problem.DENIED, answer
        return {404: Problem.MISSING, 502: Problem.UNREACHABLE}.get(status, Problem.IO_ERROR), answer
    if isinstance(error, _NO_CREDENTIALS):
        return Problem.DENIED, f"the agent's user has no AWS credentials on this node ({name})"
    if isinstance(error, exceptions.ProfileNotFound):
        return Problem.DENIED, f"the agent's user has no AWS profile {error.kwargs['profile']!r} on this node"
    if isinstance(error, exceptions.ConfigParseError):
        return Problem.DENIED, f"the AWS settings in {error.kwargs['path']} cannot be parsed"
    if isinstance(error, exceptions.SSLError):
        return Problem.UNREACHABLE, "TLS failed; AWS_CA_BUNDLE names a private certificate authority"
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return Problem.UNREACHABLE, f"the store does not answer ({name})"
    return Problem.IO_ERROR, name
