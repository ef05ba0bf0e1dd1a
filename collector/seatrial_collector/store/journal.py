"""The changes that runs, nodes and credentials make to the store."""

from collections.abc import Callable, Iterator, Mapping

from seatrial_analysis.results import Cluster, RunSummary
from seatrial_collector.security.records import Credential, Identity
from seatrial_collector.state import Node, Run, Task
from seatrial_collector.store.documents import dump
from seatrial_collector.store.reader import MAY_CONDEMN
from seatrial_collector.store.routine import RoutineFrames
from seatrial_collector.store.schema import RUN_TABLES
from seatrial_collector.store.writer import RECLAIM_SPACE, Statement, Writer


class Journal:
    def __init__(self, writer: Writer, routine_limit_bytes: int) -> None:
        self.writer = writer
        self.routine_frames = RoutineFrames(writer, routine_limit_bytes)

    def save_identity(self, identity: Identity) -> None:
        self.writer.append("INSERT INTO identity", (dump(identity),))

    def save_credential(self, credential: Credential) -> None:
        statement = (
            "INSERT OR REPLACE INTO credentials VALUES (?, ?, ?)",
            (*credential.key, dump(credential)),
        )
        self.writer.change(("credential", credential.key), lambda: [statement])

    def delete_credential(self, credential: Credential) -> None:
        statement = ("DELETE FROM credentials WHERE of_node = ? AND name = ?", credential.key)
        self.writer.change(("credential", credential.key), lambda: [statement])

    def save_node(self, node: Node) -> None:
        statement = "INSERT OR REPLACE INTO nodes VALUES (?, ?)"
        self.writer.change(("node", node.name), lambda: [(statement, (node.name, dump(node)))])

    def delete_node(self, node: Node) -> None:
        """What may condemn a real card is kept, under a name that no node can have."""
        name = node.name
        self.writer.change(("node", name), lambda: [("DELETE FROM nodes WHERE name = ?", (name,))])
        keep = "UPDATE OR REPLACE node_results SET node = ? WHERE node = ? AND instr(document, ?)"
        statements: list[Statement] = [("DELETE FROM node_results WHERE node = ?", (name,))]
        if not node.inventory.simulated:
            statements.insert(0, (keep, (f"{name} (forgotten)", name, MAY_CONDEMN)))
        self.writer.change(object(), lambda: statements)

    def save_cluster(self, cluster: Cluster) -> None:
        statement = ("INSERT OR REPLACE INTO clusters VALUES (?, ?)", (cluster.name, dump(cluster)))
        self.writer.change(("cluster", cluster.name), lambda: [statement])

    def delete_cluster(self, name: str) -> None:
        self.writer.change(("cluster", name), lambda: [("DELETE FROM clusters WHERE name = ?", (name,))])

    def save_duration(self, key: str, seconds: float) -> None:
        self.writer.append("INSERT OR REPLACE INTO durations", (key, seconds))

    def save_sequence(self, node: str, spool: str, sequence: int) -> None:
        self.writer.append("INSERT OR REPLACE INTO spools", (node, spool, sequence))

    def save_run(self, run: Run, summarize: Callable[[Run], RunSummary]) -> None:
        def statements() -> Iterator[Statement]:
            row = (run.id, run.state.ended, dump(summarize(run)), dump(run, exclude={"nodes", "tasks"}))
            yield "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", row

        self.writer.change(("run", run.id), statements)
        self.writer.hurry()

    def add_run_nodes(self, run: Run) -> None:
        for name, record in run.nodes.items():
            self.writer.append("INSERT INTO run_nodes", (run.id, name, dump(record)))

    def save_judgement(self, run: Run, document: str) -> None:
        self.writer.append("INSERT OR REPLACE INTO judgements", (run.id, document))

    def save_node_results(self, run: Run, documents: Mapping[str, str]) -> None:
        """In place of those that the run's earlier stages gave."""
        insert = "INSERT INTO node_results VALUES (?, ?, ?)"
        statements: list[Statement] = [("DELETE FROM node_results WHERE run = ?", (run.id,))]
        statements += [(insert, (node, run.id, document)) for node, document in documents.items()]
        self.writer.change(("node results", run.id), lambda: statements)

    def add_assignments(self, run: Run, task: Task) -> None:
        for assignment in task.assignments:
            self.writer.append(
                "INSERT INTO assignments", (assignment.id, run.id, task.stage, assignment.node)
            )

    def save_task(self, run: Run, task: Task) -> None:
        statement = "INSERT OR REPLACE INTO tasks VALUES (?, ?, ?)"
        self.writer.change(
            ("task", run.id, task.number), lambda: [(statement, (run.id, task.number, dump(task)))]
        )

    def add_evidence(self, run: int, stage: int, assignment: int, iterations: bytes, frame: bytes) -> None:
        if iterations:
            self.writer.append("INSERT INTO iterations", (run, stage, assignment, iterations))
        if frame:
            self.writer.append("INSERT INTO task_frames", (run, stage, assignment, frame))

    def add_late_evidence(self, node: str, assignment: int, iterations: bytes, frame: bytes) -> None:
        """For a run that has ended. It is dropped if that was deleted, or was never this node's."""
        select = "SELECT run, stage, id, ? FROM assignments WHERE id = ? AND node = ?"
        statements = [
            (f"INSERT INTO {table} {select}", (blob, assignment, node))
            for table, blob in (("iterations", iterations), ("task_frames", frame))
            if blob
        ]
        self.writer.change(object(), lambda: statements)

    def delete_run(self, run: int) -> None:
        statements: list[Statement] = [(f"DELETE FROM {table} WHERE run = ?", (run,)) for table in RUN_TABLES]
        statements += [("DELETE FROM runs WHERE id = ?", (run,)), RECLAIM_SPACE]
        self.writer.change(("run", run), lambda: statements)
