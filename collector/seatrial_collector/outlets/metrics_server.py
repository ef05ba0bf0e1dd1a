"""Serves /metrics. Threads do the talking, so a slow scraper costs the event loop nothing."""

import asyncio
import concurrent.futures
import gzip
import logging
import re
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client.exposition import gzip_accepted

from seatrial_analysis.errors import InputError
from seatrial_collector.outlets.metrics import CONTENT_TYPE, Metrics

# They come out of the collector's spare files.
MAX_CONNECTIONS = 16
_SILENCE_S = 30.0
# A page serves again for this many times as long as it took to make, which bounds what scrapers can cost.
_REUSE_FACTOR = 3
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")

log = logging.getLogger(__name__)


class MetricsServer:
    def __init__(self, address: str, metrics: Metrics) -> None:
        """Binds the address."""
        match = _ADDRESS.fullmatch(address.strip())
        if match is None or int(match[3]) > 65535:
            raise InputError(f"--metrics takes HOST:PORT, such as 127.0.0.1:9431, not {address[:80]!r}")
        try:
            found = socket.getaddrinfo(match[1] or match[2], match[3], type=socket.SOCK_STREAM)
            family, *_, place = min(found, key=lambda each: each[0])  # IPv4, where a name has both
            self._server = _Server(family, place)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "that is no host name"
            raise InputError(f"cannot serve metrics on {match[0]}: {cause}") from None
        self.url = f"http://{match[0].rpartition(':')[0]}:{self._server.server_address[1]}/metrics"
        self._metrics = metrics
        self._making = asyncio.Lock()
        self._page: list[bytes] = []
        self._good_until_s = 0.0

    async def run(self) -> None:
        loop, server = asyncio.get_running_loop(), self._server
        server.page = lambda: asyncio.run_coroutine_threadsafe(self._current_page(), loop).result()
        loop.add_reader(server.fileno(), server.handle_request)
        log.info("metrics are at %s", self.url)
        try:
            await self._metrics.follow_frames()
        finally:
            loop.remove_reader(server.fileno())
            server.server_close()

    async def _current_page(self) -> list[bytes]:
        async with self._making:
            if (began_s := time.monotonic()) >= self._good_until_s:
                self._page = await self._metrics.page()
                ended_s = time.monotonic()
                self._good_until_s = ended_s + min(_REUSE_FACTOR * (ended_s - began_s), 15.0)
            return self._page


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS
    timeout = 0
    page: Callable[[], list[bytes]]

    def __init__(self, family: socket.AddressFamily, address: Any) -> None:
        self.address_family = family
        self._places = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__(address, _Handler)
        self.socket.setblocking(False)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A scraper that hangs up, or the collector's own end, is no news.
        if not isinstance(sys.exception(), OSError | concurrent.futures.CancelledError):
            log.exception("the metrics could not be served")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = _SILENCE_S

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self.send_error(HTTPStatus.NOT_FOUND, "The metrics are at /metrics")
            return
        body = b"".join(self.server.page())
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", CONTENT_TYPE)
        if gzip_accepted(self.headers.get("Accept-Encoding", "")):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would bury the log."""
