"""`doctor`'s checks of the collector, of its nodes, and of this machine."""

import asyncio
import os
import shutil
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from seatrial_agent.membership import Membership
from seatrial_agent.probes.machine import Machine
from seatrial_agent.readiness import check_inventory, check_machine
from seatrial_analysis.checks import Check, CheckStatus
from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import fold
from seatrial_analysis.results import NodeStatus
from seatrial_analysis.wording import count
from seatrial_cli.connecting import connect
from seatrial_cli.endpoints import find_collector, find_invitation
from seatrial_cli.home import host_name, state_folder, token_file
from seatrial_cli.local import is_listening
from seatrial_proto.channels import Endpoint, split_address
from seatrial_proto.client import Client
from seatrial_proto.failures import ConnectionFailure
from seatrial_workloads.network import check_interface

_LOW_DISK_BYTES = 1 << 30
_EXPIRY_NOTICE_DAYS = 30
_PROXY_VARIABLES = ("https_proxy", "http_proxy")


def check_this_machine(system_root: Path) -> list[Check]:
    async def look() -> list[Check]:
        machine = Machine(system_root=system_root)
        try:
            return await check_machine(machine)
        finally:
            await machine.close()

    return [_check_state_folder(), *asyncio.run(look())]


def check_collector(
    collector: str | None, names: Sequence[str], cluster: str | None, interface: str
) -> list[Check]:
    if not (collector or names or cluster or is_listening()):
        return [Check("collector", CheckStatus.OK, "none is named or running: `run` starts this machine's")]
    try:
        with connect(collector) as client:
            checks = check_cluster(client, names, cluster, interface)
    except ConnectionFailure as failure:
        checks = [_failed(failure)]
    return checks + (_check_proxy(find_collector(collector)) if collector else [])


def check_cluster(client: Client, names: Sequence[str], cluster: str | None, interface: str) -> list[Check]:
    nodes = _chosen_nodes(client, names, cluster)
    return [*_check_info(client), *_check_nodes(nodes), *_check_reach(client, nodes, interface)]


def check_joining(collector: str | None, join: str) -> list[Check]:
    """The way that this node's agent takes."""
    endpoint, collector_id = find_invitation(collector, join)
    try:
        with Client(endpoint) as client:
            checks = list(_check_info(client))
        checks += _check_node_tokens(endpoint, collector_id or "")
    except ConnectionFailure as failure:
        checks = [_failed(failure)]
    return checks + _check_proxy(endpoint)


def _check_node_tokens(invitation: Endpoint, collector_id: str) -> Iterator[Check]:
    for path in sorted(token_file("_", collector_id).parent.glob(token_file("*", collector_id).name)):
        node = path.name.rpartition("@")[0]
        try:
            Client(Membership(node, lambda: invitation, path).endpoint).close()
        except ConnectionFailure as failure:
            if failure.code != "wrong-token":
                raise
            remedy = f"If it cannot join again, an operator can run `seatrial access renew --nodes {node}`."
            detail = "the collector does not accept this node's own token"
            yield Check("credential", CheckStatus.FAILED, detail, failure.code, remedy, node)
        else:
            yield Check("credential", CheckStatus.OK, "it has joined", subject=node)


def _failed(failure: ConnectionFailure) -> Check:
    remedy = f"{failure.remedy[0].upper()}{failure.remedy[1:]}."
    return Check("collector", CheckStatus.FAILED, f"{failure.address}: {failure.cause}", failure.code, remedy)


def _check_proxy(endpoint: Endpoint) -> list[Check]:
    """Names variables only: their values may hold a password."""
    names = [name for name, value in os.environ.items() if value and name.lower() in _PROXY_VARIABLES]
    if not names or endpoint.is_socket or endpoint.proxied:
        return []
    host, _ = split_address(endpoint.address)
    if urllib.request.proxy_bypass(host):
        return []
    detail = f"{min(names)} is set: Seatrial goes past it, but it is in the way of other gRPC tools"
    remedy = f"Add {host} to no_proxy. If the collector lies behind that proxy, set grpc_proxy."
    return [Check("proxy", CheckStatus.WARNING, detail, "proxy-ignored", remedy)]


def _check_state_folder() -> Check:
    folder = state_folder()
    free_bytes = shutil.disk_usage(folder).free
    detail = f"{folder}, with {free_bytes / 2**30:,.1f} GiB free"
    if free_bytes < _LOW_DISK_BYTES:
        return Check("state", CheckStatus.WARNING, detail, "disk-low", "Free space, or set SEATRIAL_HOME.")
    return Check("state", CheckStatus.OK, detail)


def _check_info(client: Client) -> Iterator[Check]:
    info, endpoint = client.info, client.endpoint
    yield Check("collector", CheckStatus.OK, f"{endpoint.address}, release {info.version}")
    if info.HasField("store_error"):
        detail = f"it cannot write its store: {info.store_error}"
        yield Check("collector", CheckStatus.FAILED, detail, "store-unwritable", "Free space on its disk.")
    if not (endpoint.tls or endpoint.is_socket):
        remedy = "Start the collector without --plaintext."
        yield Check("collector", CheckStatus.WARNING, "TLS is off", "plaintext", remedy)
    days = (info.certificate_expires_at - time.time()) / 86_400
    if info.HasField("certificate_expires_at") and days < _EXPIRY_NOTICE_DAYS:
        remedy = "Renew it, and restart the collector."
        if days < 0:
            detail = "its certificate has expired"
            yield Check("collector", CheckStatus.FAILED, detail, "certificate-expired", remedy)
        else:
            detail = f"its certificate expires in {days:.0f} days"
            yield Check("collector", CheckStatus.WARNING, detail, "certificate-expiring", remedy)


def _chosen_nodes(client: Client, names: Sequence[str], cluster: str | None) -> list[NodeStatus]:
    nodes = {node.name: node for node in client.nodes()}
    if cluster is not None and cluster not in {each.name for each in client.clusters()}:
        raise InputError(f"unknown cluster {cluster[:128]!r}: `seatrial cluster list` lists them")
    if names:
        return [nodes.get(name, NodeStatus(name, online=False)) for name in names]
    if cluster is not None:
        return [node for node in nodes.values() if cluster in node.clusters]
    # An automatic collector's own agent comes and goes.
    return [
        node
        for node in nodes.values()
        if node.online or not (client.info.automatic and node.name == host_name())
    ]


def _check_nodes(nodes: Sequence[NodeStatus]) -> Iterator[Check]:
    """Nodes with the same trouble share a line."""
    troubles: dict[Check, list[str]] = defaultdict(list)
    remedy = "Start `seatrial agent` there; if it is running, run `seatrial doctor` there."
    for node in nodes:
        if node.online and node.inventory:
            checks = check_inventory(node.inventory)
        elif node.last_seen_at:
            checks = [Check("nodes", CheckStatus.FAILED, "its agent is offline", "node-offline", remedy)]
        else:
            checks = [Check("nodes", CheckStatus.FAILED, "no agent has registered", "node-absent", remedy)]
        for check in checks:
            if check.status is not CheckStatus.OK:
                troubles[check].append(node.name)
    if ready := len(nodes) - len({name for names in troubles.values() for name in names}):
        yield Check("nodes", CheckStatus.OK, f"{ready:,} of {count(len(nodes), 'node')} online and ready")
    for check, names in troubles.items():
        yield replace(check, subject=fold(names))


def _check_reach(client: Client, nodes: Sequence[NodeStatus], interface: str) -> Iterator[Check]:
    names = [node.name for node in nodes if node.online and node.inventory and not node.inventory.simulated]
    if len(names) < 2:
        return
    check_interface(interface)
    try:
        report = client.check_reach(names, interface)
    except ConnectionFailure:
        raise
    except InputError as refusal:
        yield Check(
            "network", CheckStatus.WARNING, str(refusal), "reach-unchecked", "Ask an operator to run it."
        )
        return
    sources: dict[tuple[str, str], list[str]] = defaultdict(list)
    for failure in report.failures:
        sources[failure.target, failure.cause].append(failure.source)
    targets: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (target, cause), each in sources.items():
        targets[fold(each), cause].append(target)
    remedy = "Let the nodes connect to each other on all TCP ports, or name another interface in the plan."
    for (source, cause), each in targets.items():
        detail = f"cannot connect to {fold(each)}: {cause}" if all(each) else cause
        yield Check("network", CheckStatus.FAILED, detail, "nodes-unreachable", remedy, source)
    if not report.failures:
        yield Check(
            "network", CheckStatus.OK, f"the nodes reach each other ({count(report.pairs, 'pair')} tried)"
        )
