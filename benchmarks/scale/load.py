"""The load generator: load.py JOIN_FILE NAME... Simulated nodes under real agents, until its input closes.

For each line of input, a node's name, that node's first card crashes, and the moment is printed.
"""

import asyncio
import logging
import sys
import time

from seatrial_cli.daemon import collect_garbage_less_often, raise_file_limit
from seatrial_cli.endpoints import read_access
from seatrial_simulator import jobs, loop
from seatrial_simulator.faults import FaultKind
from seatrial_simulator.fleet import Design, pretend_fleet


class CrashPrinter(logging.Handler):
    def __init__(self, names_by_uuid: dict[str, str]) -> None:
        super().__init__()
        self._names = names_by_uuid

    def emit(self, record: logging.LogRecord) -> None:
        print(self._names[record.args[0]], time.monotonic(), flush=True)


async def main(join_file: str, *names: str) -> None:
    logging.getLogger("seatrial_agent").setLevel(logging.ERROR)
    raise_file_limit()
    collect_garbage_less_often()
    async with pretend_fleet(Design(names), read_access(join_file).endpoint) as nodes:
        jobs.log.setLevel(logging.DEBUG)
        jobs.log.addHandler(CrashPrinter({uuid: name for name in nodes for uuid in nodes[name].cards}))
        print("ready", flush=True)
        while name := (await asyncio.to_thread(sys.stdin.readline)).strip():
            card = next(iter(nodes[name].cards.values()))
            card.failure, card.fails_after_share = FaultKind.CRASH, 0.0


if __name__ == "__main__":
    loop.run(main(*sys.argv[1:]))
