"""Posts JSON to a webhook. Its URL is a secret, so no message here repeats any of it."""

import http.client
import json
import logging
import re
import ssl
import stat
import time
import urllib.error
import urllib.request
from datetime import UTC
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from seatrial_analysis.errors import InputError
from seatrial_proto.channels import is_local
from seatrial_proto.versions import RELEASE

MAX_RETRY_AFTER_S = 3600.0
_MAX_FILE_BYTES = 8192
_TIMEOUT_S = 10.0

log = logging.getLogger(__name__)


class NotDelivered(Exception):
    def __init__(self, cause: str, retry_after_s: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s


class Receiver:
    def __init__(self, url: str) -> None:
        self._url = url
        # Built by hand, so that it has no handler for redirects, files or FTP.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())
        self._opener.add_handler(urllib.request.UnknownHandler())
        if not is_local(f"{urlsplit(url).hostname}:0"):
            self._opener.add_handler(urllib.request.ProxyHandler())

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if re.match(r"https?:/", str(path), re.IGNORECASE):
            raise InputError("--webhook-file takes a file that holds the URL, since a URL is a secret")
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_FILE_BYTES + 1)
            mode = path.stat().st_mode
        except OSError as error:
            raise InputError(f"cannot read the webhook file {path}: {error.strerror}") from None
        url = content.decode(json.detect_encoding(content), errors="replace").strip()
        if len(content) > _MAX_FILE_BYTES or not _is_web_address(url):
            raise InputError(f"the webhook file {path} must hold one http:// or https:// URL, and no more")
        if "@" in urlsplit(url).netloc:
            raise InputError(f"the URL in {path} has a user name: put its secret in the path or the query")
        if mode & stat.S_IROTH:
            log.warning("anyone on this machine can read the webhook file %s: chmod 600 it", path)
        return cls(url)

    def post(self, document: object) -> None:
        """Blocks. Raises NotDelivered."""
        headers = {"Content-Type": "application/json", "User-Agent": f"seatrial/{RELEASE}"}
        request = urllib.request.Request(self._url, json.dumps(document).encode(), headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as response:
                status, retry_after = response.status, response.headers.get("Retry-After", "")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NotDelivered(_cause_of(error)) from None
        if 300 <= status < 400:
            raise NotDelivered(f"HTTP status {status}: redirects are not followed, so give the final URL")
        if not 200 <= status < 300:
            raise NotDelivered(f"HTTP status {status}", parse_retry_after(retry_after, time.time()))


def parse_retry_after(text: str, now: float) -> float:
    """In seconds. The header is a number of them, or a date."""
    try:
        if re.fullmatch(r"\s*[0-9]+(\.[0-9]+)?\s*", text):
            seconds = float(text)
        else:
            moment = parsedate_to_datetime(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_S)


def _is_web_address(url: str) -> bool:
    if not re.fullmatch(r"[!-~]+", url):
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _cause_of(error: Exception) -> str:
    """An exception's own text may quote the URL."""
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed: {cause.reason}"
    if isinstance(cause, TimeoutError):
        return f"no answer in {_TIMEOUT_S:.0f} s"
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    return f"the request failed ({type(cause).__name__})"
