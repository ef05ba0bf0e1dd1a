"""boto3, set up to measure with. The endpoint and the credentials come from the node's usual places."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from seatrial_analysis.storage.readings import Problem, at_endpoint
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
_THROTTLED, _CONFLICT = (429, 503), "ConditionalRequestConflict"
_LEAST_PAUSE_S, _LONGEST_PAUSE_S, _EASING = 0.02, 2.0, 0.9
THROTTLING_PATIENCE_S = 60.0  # with nothing served; less than the default hang timeout
_MOST_THROTTLED_ATTEMPTS = 500


class _Backoff:
    """A store that throttles is slow, not broken. A client's requests share one pause, so none starves."""

    def __init__(self) -> None:
        self._pause_s = _LEAST_PAUSE_S
        self._refused_since_s: float | None = None

    def __call__(self, response: Any, attempts: int, **_: Any) -> float | bool | None:
        """Seconds until the next attempt, False for none, or None to leave it to botocore's own rules."""
        if response is None:
            return None
        if (
            response[0].status_code not in _THROTTLED
            and response[1].get("Error", {}).get("Code") != _CONFLICT
        ):
            self._pause_s, self._refused_since_s = max(_LEAST_PAUSE_S, self._pause_s * _EASING), None
            return None
        self._refused_since_s = since_s = self._refused_since_s or time.monotonic()
        if time.monotonic() - since_s > THROTTLING_PATIENCE_S or attempts > _MOST_THROTTLED_ATTEMPTS:
            return False
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
        return random.uniform(0, self._pause_s)


def new_client(profile: str) -> Any:
    try:
        client = boto3.Session(profile_name=profile or None).client("s3", config=_CONFIG)
    except ValueError:  # its text repeats the address, which may hold a password
        raise StorageError(
            Problem.UNREACHABLE, "the endpoint in this node's AWS settings is no URL"
        ) from None
    client.meta.events.register_first("needs-retry.s3", _Backoff())
    return client


def was_retried(error: exceptions.ClientError) -> bool:
    return bool(error.response.get("ResponseMetadata", {}).get("RetryAttempts"))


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
        if status in _THROTTLED:
            return Problem.UNREACHABLE, f"{answer}, however long the pauses between attempts"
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
        return Problem.UNREACHABLE, f"the store does not answer{at_endpoint(error)} ({name})"
    return Problem.IO_ERROR, name
