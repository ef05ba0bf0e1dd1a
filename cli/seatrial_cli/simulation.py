"""Keeps a pretend fleet up in a thread, beside the command that uses it."""

import asyncio
import contextlib
import logging
import signal
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Self

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import fold
from seatrial_analysis.results import Cluster
from seatrial_analysis.wording import count
from seatrial_cli.daemon import collect_garbage_less_often, raise_file_limit, start_log
from seatrial_cli.output import tell
from seatrial_proto.channels import Endpoint
from seatrial_proto.client import Client
from seatrial_simulator import loop
from seatrial_simulator.fleet import CLUSTER, Design, pretend_fleet
from seatrial_simulator.network import are_leaves

_SPARE_FILES = 100


class Simulation:
    def __init__(self, design: Design, client: Client, invitation: Endpoint) -> None:
        self._design, self._endpoint, self._invitation = design, client.endpoint, invitation
        self._up: Future[None] = Future()
        self._leave: Future[None] = Future()
        self._ended: Future[None] = Future()
        self._declared_before: Cluster | None = None  # to be put back

    def __enter__(self) -> Self:
        nodes = len(self._design.nodes)
        if (limit := raise_file_limit()) < nodes + _SPARE_FILES:
            raise InputError(f"{nodes:,} nodes need a connection each, but `ulimit -Hn` is {limit:,}")
        if online := set(self._forget_earlier_nodes()).intersection(self._design.nodes):
            raise InputError(f"another simulation is running as {fold(online)}: stop it first")
        self._declare_switches()
        start_log(logging.ERROR)
        collect_garbage_less_often()
        # Pretend nodes end with this process, so their run has to be stopped, as by Ctrl-C.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        threading.Thread(target=self._run, name="fleet", daemon=True).start()
        wait([self._up, self._ended], return_when=FIRST_COMPLETED)
        if self._ended.done():
            self._withdraw_switches()
            self._ended.result()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(InputError):
            self._stop_runs()
        self._withdraw_switches()
        self._leave.set_result(None)
        self._ended.result()
        with contextlib.suppress(InputError):
            self._forget_earlier_nodes()

    def stay_up(self) -> None:
        nodes = self._design.nodes
        tell(f"Simulating {count(len(nodes), 'node')}, {fold(nodes)}, until Ctrl-C.")
        tell(f"From another terminal: seatrial run --cluster {CLUSTER}")
        with contextlib.suppress(KeyboardInterrupt):
            wait([self._ended])

    def _declare_switches(self) -> None:
        with Client(self._endpoint) as client:
            before = next((each for each in client.clusters() if each.name == CLUSTER), Cluster(CLUSTER))
            if are_leaves(before.switches):  # of a simulation that was killed
                before = replace(before, switches=())
                _declare_only(client, before)
            if self._design.switches:
                client.put_cluster(Cluster(CLUSTER, switches=tuple(self._design.switches)))
                self._declared_before = before

    def _withdraw_switches(self) -> None:
        if self._declared_before:
            with contextlib.suppress(InputError), Client(self._endpoint) as client:
                _declare_only(client, self._declared_before)

    def _stop_runs(self) -> None:
        """Those on these pretend nodes, which are about to vanish."""
        with Client(self._endpoint) as client:
            names = set(self._design.nodes)
            for run in {node.run for node in client.nodes() if node.run and node.name in names}:
                if client.run(run).run.simulated:
                    client.stop_run(run)
                    list(client.watch(run))

    def _forget_earlier_nodes(self) -> list[str]:
        """Returns the pretend nodes that are still online. Those of a simulation that is up all stay."""
        with Client(self._endpoint) as client:
            pretend = [node for node in client.nodes() if node.inventory and node.inventory.simulated]
            online = [node.name for node in pretend if node.online]
            if pretend and not online:
                client.forget_nodes([node.name for node in pretend])
        return online

    def _run(self) -> None:
        async def serve() -> None:
            async with pretend_fleet(self._design, self._invitation):
                self._up.set_result(None)
                await asyncio.shield(asyncio.wrap_future(self._leave))

        try:
            loop.run(serve())
        except BaseException as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)


def _declare_only(client: Client, cluster: Cluster) -> None:
    """A declaration without switches would leave the earlier ones in place."""
    client.delete_cluster(cluster.name)
    if cluster != Cluster(cluster.name):
        client.put_cluster(cluster)
