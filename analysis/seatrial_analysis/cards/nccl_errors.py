"""NCCL's last error, in a worker's message. It names the cause, but with one process's own addresses."""

_BEFORE_CAUSE = "; NCCL's last error: "


def with_cause(message: str, cause: str) -> str:
    return f"{message}{_BEFORE_CAUSE}{cause}"


def without_cause(message: str) -> str:
    """What is equal in all the workers that one error befell."""
    return message.partition(_BEFORE_CAUSE)[0]
