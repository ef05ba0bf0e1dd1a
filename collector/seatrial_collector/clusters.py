"""Named sets of nodes, with the cards and switches that an operator has declared for them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import MAX_HOSTS, check_name
from seatrial_analysis.results import Cluster
from seatrial_collector.state import MAX_DEVICES_PER_NODE, Node
from seatrial_collector.store.journal import Journal
from seatrial_collector.topology import Topologies, checked


class Clusters:
    def __init__(self, journal: Journal, declared: Iterable[Cluster], nodes: Mapping[str, Node]) -> None:
        self.declared = {cluster.name: cluster for cluster in declared}
        self.topologies = Topologies(self.declared.values())
        self.revision = 0
        self._journal, self._nodes = journal, nodes

    def put(self, cluster: Cluster) -> None:
        """Switches are one part of a declaration, and the rest is the other. A part that is absent stays."""
        check_name(cluster.name, "cluster")
        if len(cluster.hosts) > MAX_HOSTS:
            raise InputError(f"a cluster has at most {MAX_HOSTS:,} hosts")
        for host in cluster.hosts:
            check_name(host)
        if cluster.gpus_per_node is not None and not 1 <= cluster.gpus_per_node <= MAX_DEVICES_PER_NODE:
            raise InputError(f"a node has 1 to {MAX_DEVICES_PER_NODE} GPUs")
        if cluster.gpu_model is not None and not 0 < len(cluster.gpu_model.strip()) <= 128:
            raise InputError("a GPU model has 1 to 128 characters")
        blank = Cluster(cluster.name)
        earlier = self.declared.get(cluster.name, blank)
        if not cluster.switches:
            cluster = replace(cluster, switches=earlier.switches)
        else:
            rest = earlier if replace(cluster, switches=()) == blank else cluster
            cluster = replace(rest, switches=checked(cluster.switches))
        self.declared[cluster.name] = cluster
        if cluster.switches != earlier.switches:
            self.topologies = Topologies(self.declared.values())
        self.revision += 1
        self._journal.save_cluster(cluster)

    def delete(self, name: str) -> None:
        if self.declared.pop(name, None) is None:
            raise InputError(f"no cluster {name[:128]!r} is declared")
        self.topologies = Topologies(self.declared.values())
        self.revision += 1
        self._journal.delete_cluster(name)

    def with_members(self) -> dict[str, Cluster]:
        """Each with its declared hosts, and the nodes whose agents name it."""
        members = {name: list(cluster.hosts) for name, cluster in self.declared.items()}
        for node in self._nodes.values():
            if node.cluster:
                members.setdefault(node.cluster, []).append(node.name)
        clusters = {}
        for name, hosts in sorted(members.items()):
            declared = self.declared.get(name, Cluster(name))
            clusters[name] = replace(declared, hosts=tuple(sorted(set(hosts))))
        return clusters

    def declarations(self, preferred: str | None = None) -> dict[str, Cluster]:
        """By node, the cluster that declares its cards, without its hosts."""
        # The preferred one comes last, and so prevails for a node that is in several.
        clusters = sorted(self.with_members().values(), key=lambda each: each.name == preferred)
        declaring = [(replace(c, hosts=()), c.hosts) for c in clusters if c.gpu_model or c.gpus_per_node]
        return {host: cluster for cluster, hosts in declaring for host in hosts}
