"""The yardstick: bare.py FOLDER. A grpc.aio server, with the same TLS, that only stores the frames."""

import asyncio
import sqlite3
import sys
import time
from pathlib import Path

import grpc

from seatrial_cli.daemon import collect_garbage_less_often, raise_file_limit
from seatrial_collector.security.certificates import issue, make_authority
from seatrial_proto import routes
from seatrial_proto.access import Access, Role, format_access, write_private
from seatrial_proto.channels import Endpoint
from seatrial_proto.v1.agent_pb2 import CollectorMessage, Joined, Welcome


async def main(folder: Path) -> None:
    raise_file_limit()
    collect_garbage_less_often()
    db = sqlite3.connect(folder / "bare.db", check_same_thread=False)
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE frames (node, received_at, frame)")
    rows = []

    async def join(request, context):
        return Joined()

    async def connect(_, context):
        node = (await context.read()).hello.node
        await context.write(CollectorMessage(welcome=Welcome(lease_s=1e6, telemetry_interval_s=1)))
        while (message := await context.read()) is not grpc.aio.EOF:
            rows.append((node, time.time(), message.frame.SerializeToString()))

    def store(batch):
        with db:
            db.executemany("INSERT INTO frames VALUES (?, ?, ?)", batch)

    handler = routes.handler(routes.AGENTS, lambda route: {"Join": join, "Connect": connect}[route.name])
    server = grpc.aio.server(handlers=[handler], options=[("grpc.http2.bdp_probe", 0)])
    certificate = issue(make_authority(), [])
    pair = certificate.pair.key_pem.encode(), certificate.pair.certificate_pem.encode()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    await server.start()
    endpoint = Endpoint(f"127.0.0.1:{port}", "any", True, certificate.ca_pem, certificate.server_name)
    write_private(folder / "bare.toml", format_access(Access(endpoint, Role.JOIN, "bare")))
    print("ready", flush=True)
    while True:
        await asyncio.sleep(1)
        batch, rows[:] = rows[:], []
        await asyncio.to_thread(store, batch)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
