"""An agent that joins properly, takes its work, and answers with nonsense: rogue.py JOIN_FILE STORE SEED

It looks up the other nodes' assignments in the store, as no real node could, to report on them.
"""

import math
import queue
import random
import sqlite3
import sys
from dataclasses import replace
from pathlib import Path

import grpc

from seatrial_proto import iterations
from seatrial_proto.access import digest_of, parse_access
from seatrial_proto.routes import AGENTS, stub
from seatrial_proto.v1 import types_pb2 as types
from seatrial_proto.v1.agent_pb2 import AgentMessage, CollectorMessage, Hello, JoinRequest, Report, Warm

NAME = "rogue"
TOKEN = "a-token-of-its-own"
OTHERS = f"SELECT id FROM assignments WHERE run = (SELECT max(run) FROM assignments) AND node != '{NAME}'"


def nonsense(draws, own, others):
    """Messages that a collector may take, then one that it must refuse."""
    crash = types.Outcome(rank=0, ending="crashed", message="\x1b[2J[bold]forged")
    slow = b"".join(iterations.pack(0, index, 1.0, 1.0, None, 0.0) for index in range(20))
    forged = [Report(assignment=other, iterations=slow, outcomes=[crash], ended=True) for other in others]
    forged.append(Report(assignment=own, iterations=draws.randbytes(iterations.RECORD_BYTES * 5)))
    malformed = draws.choice(
        [
            Report(assignment=own, iterations=b"odd"),
            Report(assignment=own, iterations=slow * 500),
            Report(assignment=own, outcomes=[types.Outcome(rank=99, ending="finished")]),
            Report(assignment=own, outcomes=[types.Outcome(ending="exploded")]),
            Report(assignment=own, outcomes=[types.Outcome(ending="hung", log="x" * 10**6)]),
            Report(assignment=own, warm=Warm(step_seconds_by_rank={0: -math.inf})),
            Report(assignment=2**64 - 1),
            b"\xff" * 100,
            bytes(9 << 20),
        ]
    )
    yield AgentMessage(
        frame=types.Frame(devices=[types.DeviceSample(power_w=math.nan)]), dropped_frames=2**64 - 1
    )
    for sequence, report in enumerate([*forged, malformed], 1):
        if isinstance(report, Report):
            report.sequence = sequence
        yield AgentMessage(reports=[report]) if isinstance(report, Report) else report


def main(join_file, store, seed):
    invitation = parse_access(Path(join_file).read_text()).endpoint
    hello = Hello(node=NAME, protocol_version=1, min_protocol_version=1, session=seed, spool=seed)
    for index in range(2):
        hello.inventory.devices.add(uuid=f"GPU-rogue-{index}", kind="gpu", model="NVIDIA H100 80GB HBM3")
    outbox = queue.Queue()
    outbox.put(AgentMessage(hello=hello))

    def messages():
        while True:
            try:
                message = outbox.get(timeout=0.2)
            except queue.Empty:
                message = AgentMessage()
            yield message if isinstance(message, bytes) else message.SerializeToString()

    with invitation.channel() as channel:
        request = JoinRequest(node=NAME, token_digest=digest_of(TOKEN))
        stub(channel, AGENTS, "Join")(request, metadata=invitation.metadata)
        connect = channel.stream_stream(f"/{AGENTS.full_name}/Connect")
        replies = connect(messages(), metadata=replace(invitation, token=TOKEN).metadata, timeout=120)
        try:
            for reply in map(CollectorMessage.FromString, replies):
                if reply.work.assignments:
                    others = [row[0] for row in sqlite3.connect(store).execute(OTHERS)]
                    for message in nonsense(random.Random(seed), reply.work.assignments[0].id, others):
                        outbox.put(message)
        except grpc.RpcError as error:
            print("refused:", error.code().name)


if __name__ == "__main__":
    main(*sys.argv[1:])
