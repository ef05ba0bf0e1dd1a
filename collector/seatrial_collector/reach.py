"""Where nodes can connect to each other, as the ranks of a job must, and whether they can."""

import asyncio
import ipaddress
import secrets
import socket
from collections.abc import Mapping, Sequence

from seatrial_collector.fleet import Fleet
from seatrial_proto.v1.agent_pb2 import Address, ReachAnswer, ReachQuestion
from seatrial_proto.v1.control_pb2 import ReachFailure, ReachReport

_ANSWER_TIMEOUT_S = 20.0
# Up to here every pair is tried. Beyond, a node tries some near and some far.
_ALL_PAIRS_UP_TO = 16


def address_of(fleet: Fleet, name: str, peers: Sequence[str]) -> str:
    """Where those peers can reach a node. One beside the collector has this machine's address."""
    hosts = [each.host if (each := fleet.connections.get(node)) else "" for node in (name, *peers)]
    remote = [host for host in hosts if host and not ipaddress.ip_address(host).is_loopback]
    if not remote or remote[0] == hosts[0]:
        return remote[0] if remote else "127.0.0.1"
    with socket.socket(socket.AF_INET6 if ":" in remote[0] else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((remote[0], 9))  # only picks a route: nothing is sent
        except OSError:
            return "127.0.0.1"
        return str(probe.getsockname()[0])


async def check_reach(fleet: Fleet, names: Sequence[str], interface: str) -> ReachReport:
    nodes = [name for name in dict.fromkeys(names) if fleet.is_online(name)]
    listening = await _ask(fleet, {name: ReachQuestion(interface=interface) for name in nodes})
    addresses = {name: answer.address for name, answer in listening.items() if not answer.failures}
    ready = list(addresses)
    steps = (
        range(1, len(ready)) if len(ready) <= _ALL_PAIRS_UP_TO else (1, 2, len(ready) // 2, len(ready) - 1)
    )
    questions = {}
    for index, source in enumerate(ready):
        targets = {
            target: Address(
                host=addresses[target].host or address_of(fleet, target, [source]),
                port=addresses[target].port,
            )
            for target in (ready[(index + step) % len(ready)] for step in steps)
        }
        if targets:
            questions[source] = ReachQuestion(interface=interface, targets=targets)
    answers = [*listening.items(), *(await _ask(fleet, questions)).items()]
    failures = [
        ReachFailure(source=source, target=target, cause=cause[:300])
        for source, answer in answers
        for target, cause in sorted(answer.failures.items())
        if not target or (source in questions and target in questions[source].targets)
    ]
    return ReachReport(pairs=sum(len(question.targets) for question in questions.values()), failures=failures)


async def _ask(fleet: Fleet, questions: Mapping[str, ReachQuestion]) -> dict[str, ReachAnswer]:
    async def ask(name: str, question: ReachQuestion) -> ReachAnswer:
        connection, question.id = fleet.connections[name], secrets.randbits(63)
        answer: asyncio.Future[ReachAnswer] = asyncio.get_running_loop().create_future()
        connection.answers[question.id] = answer
        connection.questions.append(question)
        connection.wake.set()
        try:
            return await asyncio.wait_for(answer, _ANSWER_TIMEOUT_S)
        except TimeoutError:
            return ReachAnswer(failures={"": "its agent did not answer"})
        finally:
            del connection.answers[question.id]

    return dict(zip(questions, await asyncio.gather(*map(ask, questions, questions.values())), strict=True))
