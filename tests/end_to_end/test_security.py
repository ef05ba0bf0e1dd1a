"""A collector on a TCP port, with agents and clients that have homes of their own."""

import contextlib
import re
import socket
import stat
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from seatrial_analysis.errors import InputError
from seatrial_cli.endpoints import find_collector
from seatrial_cli.home import credentials_folder
from seatrial_proto.access import Access, Role, format_access, parse_access, write_private
from seatrial_proto.channels import Endpoint
from seatrial_proto.client import Client
from seatrial_proto.failures import ConnectionFailure
from seatrial_proto.routes import ACCESS, AGENTS, CONTROL, WATCH, stub
from seatrial_proto.v1.agent_pb2 import AgentMessage, Hello
from tests.certificates import site_options
from tests.fake_nvml import FakeNvml
from tests.rig import Rig, plan_text, wait_for

LISTEN = ("--listen", "127.0.0.1:0")


def endpoint_in(path):
    return parse_access(path.read_text()).endpoint


def elsewhere(rig, machine):
    return {"SEATRIAL_HOME": str(rig.folder / machine)}


def join(rig, name, machine=None, **options):
    home = elsewhere(rig, machine or name)
    return rig.agent(name, "--join", rig.state / "join.toml", pretend=True, environment=home, **options)


def node_endpoint(rig, name):
    (token,) = (rig.folder / name).glob("*/tokens/*")
    return replace(endpoint_in(rig.state / "join.toml"), token=token.read_text().strip())


def failure_of(endpoint):
    with pytest.raises(ConnectionFailure) as raised:
        Client(endpoint, timeout_s=3)
    return raised.value.code


def status_of(endpoint, service, route, request=b""):
    with endpoint.channel() as channel, pytest.raises(grpc.RpcError) as raised:
        call = channel.stream_stream(f"/{service.full_name}/{route}")
        list(call(iter([request]), metadata=endpoint.metadata, timeout=30))
    return raised.value.code()


@pytest.mark.cold
def test_nodes_join_and_run_over_tls_and_no_secret_leaks(rig, tmp_path):
    collector = rig.collector(*LISTEN)
    for name in "ab":
        join(rig, name, fake=FakeNvml(tmp_path / f"{name}-cards", gpus=2))
    rig.wait_online("a", "b")
    rig.seatrial("access", "add", "lead", "--role", "operator")

    plan = rig.plan(plan_text("matmul"))
    result = rig.json("run", "--plan", plan, "--collector", "lead.toml", environment=elsewhere(rig, "laptop"))

    assert (result["verdict"], result["run"]["gpus"]) == ("pass", 4)
    files = [rig.state / "join.toml", rig.state / "operator.toml", rig.folder / "lead.toml"]
    tokens = {endpoint_in(path).token for path in files} | {node_endpoint(rig, name).token for name in "ab"}
    rig.seatrial("access", "list", "--json")
    said = "".join(path.read_text() for path in [*rig.folder.glob("*.log"), *rig.folder.glob("*.out")])
    said += " ".join(word for process in rig.processes() for word in process.cmdline())
    assert len(tokens) == 5 and not any(token in said for token in tokens)
    private = [*files, rig.state / "seatrial.db", *rig.folder.glob("*/*/tokens/*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}

    collector.terminate()
    collector.wait()
    rig.collector("--listen", rig.addresses[0])
    rig.wait_online("a", "b")
    assert {endpoint_in(path).token for path in files} <= tokens


def test_every_route_is_closed_to_strangers_and_changes_to_viewers(rig):
    rig.collector(*LISTEN)
    viewer = parse_access(rig.client().add_credential("guest", "viewer")).endpoint
    joiner, stranger = endpoint_in(rig.state / "join.toml"), replace(viewer, token=None)
    reads = {"GetInfo", "ListNodes", "ListClusters", "ListRuns", "PreviewRun", "GetRun", "WatchRun"}
    reads |= {"PreviewRetest", "GetRunRecord", "GetParts", "GetUsage"}

    for service in (AGENTS, CONTROL, WATCH, ACCESS):
        for route in service.methods_by_name:
            assert status_of(stranger, service, route) is grpc.StatusCode.UNAUTHENTICATED, route
            if route not in reads and service is not WATCH:
                assert status_of(viewer, service, route) is grpc.StatusCode.PERMISSION_DENIED, route
            if route not in ("GetInfo", "Join"):
                assert status_of(joiner, service, route) is grpc.StatusCode.PERMISSION_DENIED, route
    with Client(viewer) as client:
        assert client.runs() == []
        rig.seatrial("access", "revoke", "guest")
        with pytest.raises(InputError, match="wrong-token"):
            client.runs()
    rig.seatrial("access", "renew", "guest")
    assert rig.json("runs", "--collector", "guest.toml") == {"runs": []}


def test_loopback_serves_its_own_user_and_no_other(rig):
    rig.collector(*LISTEN)
    address = rig.addresses[0]

    assert rig.json("runs", "--collector", address) == {"runs": []}
    assert "[no-credentials]" in rig.refused(
        "runs", "--collector", address, environment=elsewhere(rig, "other")
    )
    assert stat.S_IMODE(rig.state.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("own", "typed", "shown"),
    [
        ({"server_name": "seatrial-collector"}, "head.b.test", True),
        ({}, "head.b.test", False),
        ({"tls": False}, "head.b.test", False),
        ({"tls": False}, "127.0.0.1:9", False),
        ({"tls": False}, "head", True),
        ({}, "head.a.test", True),
        ({}, "gpu1", False),
    ],
)
def test_ones_own_token_is_not_shown_to_a_namesake(monkeypatch, tmp_path, own, typed, shown):
    monkeypatch.setenv("SEATRIAL_HOME", str(tmp_path))
    monkeypatch.setattr(socket, "gethostname", lambda: "head")
    access = Access(Endpoint("head.a.test:7431", "secret", **own), Role.OPERATOR, "id")
    write_private(credentials_folder() / "operator.toml", format_access(access))

    assert find_collector(typed).token == ("secret" if shown else None)


def test_slips_in_addresses_and_paths_are_refused(rig):
    for address in ("0.0.0.0", "/run/x"):
        result = rig.seatrial("collector", *LISTEN, "--advertise", address)
        assert result.returncode == 2 and "--advertise takes" in result.stderr
    assert "does not know" in rig.refused("runs", "--collector", "~no-such-user/lead.toml")


def test_a_node_speaks_for_itself_alone_until_revoked_and_returns_when_renewed(rig):
    rig.collector(*LISTEN)
    agent = join(rig, "a")
    rig.wait_online("a")
    first = node_endpoint(rig, "a")
    as_b = AgentMessage(hello=Hello(node="b", protocol_version=1, min_protocol_version=1)).SerializeToString()

    assert status_of(first, AGENTS, "Connect", as_b) is grpc.StatusCode.PERMISSION_DENIED
    assert status_of(first, CONTROL, "ListNodes") is grpc.StatusCode.PERMISSION_DENIED
    twin = join(rig, "a", machine="twin")
    assert twin.wait(60) == 2 and "another machine has joined as a" in twin.log.read_text()

    rig.seatrial("access", "renew", "--nodes", "a")
    wait_for(lambda: agent.log.read_text().count("connected to") == 2, "the agent to join again")
    assert failure_of(first) == "wrong-token"

    rig.seatrial("access", "revoke", "--nodes", "a")
    assert agent.wait(60) == 2 and "was revoked" in agent.log.read_text()
    rig.seatrial("access", "renew", "--nodes", "a")
    join(rig, "a")
    rig.wait_online("a")


def test_doctor_tells_the_failures_apart(rig, tmp_path):
    (tmp_path / "other").mkdir()
    with contextlib.closing(Rig(tmp_path / "other", forking=True)) as other:
        other.collector(*LISTEN)
    rig.collector(*LISTEN)
    good, foreign = endpoint_in(rig.state / "join.toml"), endpoint_in(other.state / "join.toml")

    assert failure_of(replace(good, token=foreign.token)) == "wrong-token"
    assert failure_of(replace(good, ca_pem=foreign.ca_pem)) == "wrong-ca"
    assert failure_of(replace(good, server_name="head.example.org")) == "name-mismatch"
    assert failure_of(replace(good, tls=False)) == "tls-mismatch"
    assert failure_of(foreign) == "refused"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert failure_of(replace(good, address=f"127.0.0.1:{mute.getsockname()[1]}")) == "timed-out"
    with Client(replace(good, address=f"{foreign.address},{good.address}")) as client:
        assert client.info.addresses == [good.address]

    def codes(**variables):
        quiet = {"no_proxy": "", "NO_PROXY": "", "no_grpc_proxy": ""}
        arguments = ("doctor", "--nodes", "a", "--collector", rig.state / "operator.toml")
        return [check["code"] for check in rig.json(*arguments, environment=quiet | variables)["checks"]]

    assert codes(https_proxy=f"http://{foreign.address}") == [None, "node-absent", "proxy-ignored"]
    assert codes(grpc_proxy=f"http://{foreign.address}") == ["proxy"]


@pytest.mark.parametrize(
    ("days", "options", "code"),
    [(365, (), None), (-1, (), "certificate-expired"), (365, ("--advertise", "127.0.0.1"), "name-mismatch")],
)
def test_a_sites_own_certificate(rig, days, options, code):
    rig.collector(*LISTEN, *site_options(rig.folder, days=days), *options)

    if code:
        assert failure_of(endpoint_in(rig.state / "join.toml")) == code
    else:
        join(rig, "a")
        rig.wait_online("a")
        assert endpoint_in(rig.state / "join.toml").address.startswith("localhost:")
        assert rig.json("runs", "--collector", rig.addresses[0]) == {"runs": []}
        assert failure_of(replace(endpoint_in(rig.state / "join.toml"), ca_pem=None)) == "unknown-ca"


def test_plain_text_takes_a_flag_and_still_takes_a_token(rig):
    rig.collector(*LISTEN, "--plaintext")
    operator = endpoint_in(rig.state / "operator.toml")

    with Client(operator) as client:
        assert not operator.tls and client.runs() == []
    assert failure_of(Endpoint(operator.address, tls=False)) == "no-credentials"


def test_health_and_reflection(rig):
    rig.collector(*LISTEN)

    with endpoint_in(rig.state / "join.toml").channel() as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        services = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert {AGENTS.full_name, CONTROL.full_name} <= set(services)


def test_input_past_a_limit_is_refused(rig):
    rig.collector(*LISTEN, "--max-connections", 2)
    operator = endpoint_in(rig.state / "operator.toml")

    with Client(operator) as client, Client(operator):
        assert failure_of(operator) == "dropped"
        assert rig.client().runs() == []
        with pytest.raises(InputError, match="at most 256 KiB"):
            client.start_run("#" * 300_000)
        with pytest.raises(InputError, match="larger than max"):
            client.start_run("#" * (9 << 20))
        with pytest.raises(InputError, match="at most 128 characters"):
            client.add_credential("x" * 129, "viewer")


@pytest.mark.parametrize(("newest", "oldest", "welcome"), [(9, 1, True), (9, 5, False)])
def test_a_later_agent_is_met_at_a_common_protocol_or_told_why_not(rig, newest, oldest, welcome):
    rig.collector()
    hello = Hello(node="a", agent_version="9.0", protocol_version=newest, min_protocol_version=oldest)
    hello.MergeFromString(b"\xf8\x07\x01")  # a field that this release does not know

    with Endpoint(rig.addresses[0]).channel() as channel:
        replies = stub(channel, AGENTS, "Connect")(iter([AgentMessage(hello=hello)]))
        if welcome:
            assert next(replies).welcome.protocol_version == 1
        else:
            with pytest.raises(grpc.RpcError) as raised:
                next(replies)
            assert re.search(r"release 9\.0.*upgrade.*version-mismatch", raised.value.details())


def test_a_detached_agent_reports_how_it_fared_and_can_be_stopped(rig):
    rig.collector(*LISTEN)
    start = ("agent", "--name", "a", "--join", rig.state / "join.toml", "--detach")

    assert "has registered" in rig.seatrial(*start).stdout
    assert "already running" in rig.seatrial(*start).stdout
    assert "--stop it first" in rig.refused(*start, "--collector", "127.0.0.1:9")
    assert "has joined as a" in rig.refused(*start, environment=elsewhere(rig, "twin"))
    assert "has stopped" in rig.seatrial("agent", "--name", "a", "--stop").stdout
    assert not rig.client().nodes()[0].online
