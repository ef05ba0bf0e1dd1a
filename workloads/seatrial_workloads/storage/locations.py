"""How a target is named: a folder's absolute path, or s3://BUCKET[/PREFIX]. Nothing here touches one."""

import re

from seatrial_analysis.errors import InputError

S3 = "s3://"
MAX_LOCATION_BYTES = 768  # an object's key has 1,024, with our subfolder and its name
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]{1,253}[A-Za-z0-9]", re.ASCII)
_FORMS = "a folder's absolute path, or s3://BUCKET[/PREFIX]"


def check_location(text: str) -> str:
    """Its one spelling. Raises InputError, which never repeats the text: it may hold a secret."""
    if len(text.encode(errors="replace")) > MAX_LOCATION_BYTES:
        raise InputError(f"a storage location has at most {MAX_LOCATION_BYTES} bytes")
    if not text.isprintable():
        raise InputError("a storage location cannot hold control characters")
    in_bucket = text[: len(S3)].lower() == S3
    if not in_bucket and not text.startswith("/"):
        if "://" in text:
            raise InputError(
                f"a storage location is {_FORMS}; an endpoint goes in each node's AWS configuration"
            )
        raise InputError(f"a storage location is {_FORMS}, not a relative path")
    parts = [part for part in text[len(S3) * in_bucket :].split("/") if part not in ("", ".")]
    if ".." in parts:
        raise InputError("a storage location cannot hold '..'")
    if not in_bucket:
        return "/" + "/".join(parts)
    if re.search(r"[@?#]", text) or (parts and ":" in parts[0]):
        raise InputError(
            "an s3:// location names only a bucket and a prefix: credentials, "
            "the endpoint and other options go in each node's AWS configuration"
        )
    if not parts or text[len(S3)] == "/" or not _BUCKET.fullmatch(parts[0]):
        raise InputError("an s3:// location needs a bucket's name: 3 or more letters, digits, dots or dashes")
    return S3 + "/".join(parts)


def contains(root: str, location: str) -> bool:
    """By whole parts, so /data does not contain /database. Both are as `check_location` gives them."""
    return f"{location}/".startswith(f"{root.rstrip('/')}/")


def bucket_and_prefix(location: str) -> tuple[str, str]:
    """The prefix ends in a slash, unless it is empty."""
    bucket, _, prefix = f"{location.removeprefix(S3)}/".partition("/")
    return bucket, prefix
