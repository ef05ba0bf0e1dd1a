"""A collector and its agents, each on a pretend machine of its own, and what must hold after any fault."""

import socket
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing, suppress

import numpy as np

from seatrial_cli.home import host_name
from seatrial_proto.iterations import RECORD_FIELDS
from tests.fake_nvml import FakeNvml
from tests.faults.network import Namespaces, SmallDisk
from tests.pretend_worker import TYPICAL_VALUE, VALUE_PER_ITERATION
from tests.rig import PRETENDING, Rig, is_worker, kill, plan_text, wait_for, workers_of

HEAD = "head"
NODES = ("n1", "n2", "n3")
SLOW_CARD = "n2/gpu1"
LEASE_S = 4
ITERATIONS = 40
ITERATION_S = 0.05


class Site:
    def __init__(self, folder, *, forking=False):
        self.rig = rig = Rig(folder, forking=forking)
        self.network = Namespaces([HEAD, *NODES])
        self.disks = {HEAD: SmallDisk(rig.home)} | {node: SmallDisk(folder / node) for node in NODES}
        self.clocks = {machine: folder / f"{machine}.clock" for machine in self.disks}
        self.cards = {node: FakeNvml(folder / f"{node}-cards", gpus=2) for node in NODES}
        self.store = rig.state / "seatrial.db"
        self.processes = {}
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self._listen = "0.0.0.0" if self.network.real else f"127.0.0.1:{spare.getsockname()[1]}"

    def open(self):
        for machine, clock in self.clocks.items():
            clock.write_text("0")
            self.start(machine)
        self.rig.wait_online(*NODES)

    def close(self):
        self.rig.close()
        self.network.close()
        for disk in self.disks.values():
            disk.close()

    def start(self, machine):
        environment = {
            "SEATRIAL_HOME": str(self.disks[machine].folder),
            "PRETEND_CLOCK": str(self.clocks[machine]),
        }
        options = {"prefix": self.network.prefix(machine), "environment": environment}
        if machine == HEAD:
            timing = ("--lease-seconds", LEASE_S, "--telemetry-seconds", 0.25, "--telemetry-limit-mb", 4)
            process = self.rig.collector("--listen", self._listen, *timing, command=PRETENDING, **options)
        else:
            environment["PRETEND_SLOW"] = self.cards["n2"].gpus[1].uuid
            join = ("--join", self.rig.state / "join.toml")
            process = self.rig.agent(machine, *join, fake=self.cards[machine], pretend=True, **options)
        self.processes[machine] = process

    def kill(self, machine):
        kill(self.processes[machine])

    def start_run(self, nodes, iterations=ITERATIONS):
        self.rig.wait_online(*nodes)
        with self.rig.client() as client:
            plan = plan_text("matmul", iterations=iterations, iteration_seconds=ITERATION_S)
            return client.start_run(plan, nodes=nodes).id

    def workers(self, *nodes):
        return [worker for node in nodes for worker in workers_of(self.processes[node])]

    def stored_iterations(self, run):
        """How often each was stored, by node, assignment, rank, index and value."""
        query = (
            "SELECT node, id, records FROM iterations i JOIN assignments ON id = assignment WHERE i.run = ?"
        )
        with closing(sqlite3.connect(f"file:{self.store}?mode=ro", uri=True)) as db:
            return Counter(
                (node, assignment, rank, index, value)
                for node, assignment, records in db.execute(query, (run,))
                for rank, index, value, *_ in np.frombuffer(records, RECORD_FIELDS).tolist()
                if node in NODES
            )

    def verify(self, detail, excused, stored_before):
        """Returns whether every card was tested. Only the `excused` nodes may have been left untested."""
        findings = {(finding.subject, finding.state) for finding in detail.judgement.findings}
        untested = {subject.partition("/")[0] for subject, state in findings if state == "untested"}
        accused = {finding for finding in findings if finding[1] != "untested"}
        assert untested <= set(excused), detail.judgement.findings
        assert accused == {(SLOW_CARD, "warning")} or (not accused and "n2" in untested), accused
        units = [unit for group in detail.judgement.stages[0].groups for unit in group.units]
        assert all(unit.iterations >= ITERATIONS for unit in units if unit.state != "untested"), units

        self.rig.wait_online(*NODES)
        wait_for(lambda: not any(map(self._spooled, NODES)), "the spools to drain")
        self._verify_iterations(self.stored_iterations(detail.run.id), stored_before)
        wait_for(lambda: not any(map(is_worker, self.rig.processes())), "no workers", 30)
        assert all(process.poll() is None for process in self.processes.values())
        return not untested.intersection(NODES)

    def spool(self, node):
        return self.disks[node].folder / host_name() / "agents" / node / "spool.db"

    def truncate_log(self, database):
        with closing(sqlite3.connect(database, timeout=0.2)) as db, suppress(sqlite3.OperationalError):
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _spooled(self, node):
        with closing(sqlite3.connect(self.spool(node))) as db:
            return db.execute("SELECT count(*) FROM reports").fetchone()[0]

    def _verify_iterations(self, stored, stored_before):
        assert set(stored.values()) <= {1}, "a result was doubled"
        assert not stored_before - stored, "a committed result was lost"
        indices = defaultdict(list)
        for node, assignment, rank, index, value in stored:
            speed = 0.7 if f"{node}/gpu{rank}" == SLOW_CARD else 1
            assert value == np.float32(TYPICAL_VALUE * speed + VALUE_PER_ITERATION * index), (
                "a result was altered"
            )
            indices[assignment, rank].append(index)
        assert all(sorted(each) == list(range(len(each))) for each in indices.values()), "a result is missing"
