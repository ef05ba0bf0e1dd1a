"""The typed client of a collector. Every method raises InputError with a message for the user."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import grpc
from google.protobuf.message import Message

from seatrial_analysis.comparison.records import RunRecord
from seatrial_analysis.errors import InputError
from seatrial_analysis.health.records import AlertList
from seatrial_analysis.live import FleetUpdate, NodeDetail, Series, Template
from seatrial_analysis.parts import PartList
from seatrial_analysis.profile.usage import Usage
from seatrial_analysis.results import Cluster, NodeStatus, RunDetail, RunPreview, RunSummary, RunUpdate
from seatrial_proto.channels import Endpoint
from seatrial_proto.convert import from_message, to_message
from seatrial_proto.failures import ConnectionFailure, explain
from seatrial_proto.routes import ACCESS, CONTROL, HEALTH, WATCH, stub
from seatrial_proto.v1 import control_pb2 as control
from seatrial_proto.v1 import types_pb2
from seatrial_proto.versions import incompatibility

CONNECT_TIMEOUT_S = 8.0
_CALL_TIMEOUT_S = 300.0
T = TypeVar("T")


class Client:
    def __init__(self, endpoint: Endpoint, *, timeout_s: float = CONNECT_TIMEOUT_S) -> None:
        """Connects, and checks that the two releases can work together."""
        self.endpoint = endpoint
        self._channel = endpoint.channel()
        try:
            self.info: control.Info = self._call("GetInfo", control.Empty(), timeout_s)
            info = self.info
            if cause := incompatibility(
                "collector", info.version, info.protocol_version, info.min_protocol_version
            ):
                remedy = "install the same release on both"
                raise ConnectionFailure(endpoint.address, "version-mismatch", cause, remedy)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def nodes(self) -> list[NodeStatus]:
        return [_read(node, NodeStatus) for node in self._call("ListNodes", control.Empty()).nodes]

    def forget_nodes(self, names: Sequence[str]) -> None:
        self._call("ForgetNodes", control.NodeNames(names=names))

    def clusters(self) -> list[Cluster]:
        return [_read(each, Cluster) for each in self._call("ListClusters", control.Empty()).clusters]

    def put_cluster(self, cluster: Cluster) -> None:
        self._call("PutCluster", to_message(cluster, types_pb2.Cluster))

    def delete_cluster(self, name: str) -> None:
        self._call("DeleteCluster", control.ClusterName(name=name))

    def start_run(
        self,
        plan_text: str,
        *,
        plan_name: str = "custom",
        nodes: Sequence[str] = (),
        cluster: str | None = None,
        rule: str | None = None,
        files: Mapping[str, str] | None = None,
    ) -> RunSummary:
        """`files` holds the text of each config.json that the plan names."""
        request = control.StartRunRequest(
            plan_text=plan_text, plan_name=plan_name, nodes=nodes, cluster=cluster, rule=rule, files=files
        )
        return _read(self._call("StartRun", request), RunSummary)

    def preview_run(
        self,
        plan_text: str,
        *,
        plan_name: str = "custom",
        nodes: Sequence[str] = (),
        cluster: str | None = None,
        files: Mapping[str, str] | None = None,
    ) -> RunPreview:
        request = control.StartRunRequest(
            plan_text=plan_text, plan_name=plan_name, nodes=nodes, cluster=cluster, files=files
        )
        return _read(self._call("PreviewRun", request), RunPreview)

    def start_retest(
        self, run: int | str, *, nodes: Sequence[str] = (), rule: str | None = None
    ) -> RunSummary:
        request = control.RetestRequest(run=str(run), nodes=nodes, rule=rule)
        return _read(self._call("StartRetest", request), RunSummary)

    def preview_retest(self, run: int | str, *, nodes: Sequence[str] = ()) -> RunPreview:
        return _read(
            self._call("PreviewRetest", control.RetestRequest(run=str(run), nodes=nodes)), RunPreview
        )

    def runs(self) -> list[RunSummary]:
        return [_read(run, RunSummary) for run in self._call("ListRuns", control.Empty()).runs]

    def run(self, run: int | str, *, rule: str | None = None) -> RunDetail:
        return _read(self._call("GetRun", control.GetRunRequest(run=str(run), rule=rule)), RunDetail)

    def run_record(self, run: int | str) -> RunRecord:
        return _read(self._call("GetRunRecord", control.GetRunRequest(run=str(run))), RunRecord)

    def parts(self, run: int | str, *, rule: str | None = None) -> PartList:
        return _read(self._call("GetParts", control.GetRunRequest(run=str(run), rule=rule)), PartList)

    def usage(
        self,
        *,
        run: int | str | None = None,
        stage: str | None = None,
        nodes: Sequence[str] = (),
        cluster: str | None = None,
        since_at: float | None = None,
        until_at: float | None = None,
    ) -> Usage:
        """Of an ended run, or else of nodes: by default all, from their first stored reading until now."""
        request = control.UsageRequest(
            run=None if run is None else str(run),
            stage=stage,
            nodes=nodes,
            cluster=cluster,
            since_at=since_at,
            until_at=until_at,
        )
        return _read(self._call("GetUsage", request), Usage)

    def watch(self, run: int | str) -> Iterator[RunUpdate]:
        """Updates until the run has ended."""
        return self._stream("WatchRun", control.RunName(run=str(run)), RunUpdate)

    def watch_fleet(self) -> Iterator[FleetUpdate]:
        return self._stream("WatchFleet", control.Empty(), FleetUpdate)

    def node(self, name: str, *, history: bool = False) -> NodeDetail:
        return _read(self._call("GetNode", control.GetNodeRequest(node=name, history=history)), NodeDetail)

    def series(self, run: int | str, stage: str, subject: str) -> Series:
        return _read(
            self._call("GetSeries", control.GetSeriesRequest(run=str(run), stage=stage, subject=subject)),
            Series,
        )

    def templates(self) -> list[Template]:
        return [_read(each, Template) for each in self._call("ListTemplates", control.Empty()).templates]

    def alerts(
        self, *, history: bool = False, nodes: Sequence[str] = (), card: str = "", limit: int = 0
    ) -> AlertList:
        """`card` is a serial number or a UUID."""
        query = control.AlertQuery(history=history, nodes=nodes, card=card, limit=limit)
        return _read(self._call("ListAlerts", query), AlertList)

    def acknowledge(self, alerts: Sequence[int], comment: str = "", *, undo: bool = False) -> None:
        self._call("Acknowledge", control.AcknowledgeRequest(alerts=alerts, comment=comment, undo=undo))

    def start_maintenance(self, nodes: Sequence[str], reason: str = "", seconds: float | None = None) -> None:
        self._call("SetMaintenance", control.MaintenanceRequest(nodes=nodes, reason=reason, seconds=seconds))

    def end_maintenance(self, nodes: Sequence[str]) -> None:
        self._call("SetMaintenance", control.MaintenanceRequest(nodes=nodes, end=True))

    def stop_run(self, run: int | str) -> RunSummary:
        return _read(self._call("StopRun", control.RunName(run=str(run))), RunSummary)

    def delete_run(self, run: int | str) -> RunSummary:
        return _read(self._call("DeleteRun", control.RunName(run=str(run))), RunSummary)

    def stop_task(self, run: int | str, task: int) -> None:
        self._call("StopTask", control.TaskName(run=str(run), task=task))

    def delete_task(self, run: int | str, task: int) -> None:
        self._call("DeleteTask", control.TaskName(run=str(run), task=task))

    def check_reach(self, nodes: Sequence[str], interface: str = "") -> control.ReachReport:
        report: control.ReachReport = self._call(
            "CheckReach", control.ReachRequest(nodes=nodes, interface=interface)
        )
        return report

    def credentials(self) -> list[control.Credential]:
        return list(self._call("ListCredentials", control.Empty()).credentials)

    def add_credential(self, name: str, role: str) -> str:
        """Returns the text of its access file."""
        return str(self._call("AddCredential", control.Credential(name=name, role=role)).text)

    def revoke_credentials(self, *, name: str = "", nodes: Sequence[str] = ()) -> None:
        self._call("RevokeCredentials", control.CredentialNames(name=name, nodes=nodes))

    def renew_credentials(self, *, name: str = "", nodes: Sequence[str] = ()) -> str:
        """Returns the text of the new access file, or nothing for nodes."""
        return str(self._call("RenewCredentials", control.CredentialNames(name=name, nodes=nodes)).text)

    def retire(self) -> None:
        self._call("Retire", control.Empty())

    def _call(self, method: str, request: Message, timeout_s: float = _CALL_TIMEOUT_S) -> Any:
        try:
            return self._stub(method)(request, timeout=timeout_s, metadata=self.endpoint.metadata)
        except grpc.RpcError as error:
            raise explain(self.endpoint, error) from None

    def _stream(self, method: str, request: Message, kind: type[T]) -> Iterator[T]:
        call = self._stub(method)(request, metadata=self.endpoint.metadata)
        try:
            for message in call:
                yield _read(message, kind)
        except grpc.RpcError as error:
            raise explain(self.endpoint, error) from None
        finally:
            call.cancel()

    def _stub(self, method: str) -> Any:
        service = next(each for each in (CONTROL, WATCH, HEALTH, ACCESS) if method in each.methods_by_name)
        return stub(self._channel, service, method)


def _read(message: Message, kind: type[T]) -> T:
    try:
        return from_message(message, kind)
    except ValueError as error:
        raise InputError(f"the collector's answer is from a newer release ({error}): upgrade") from None
