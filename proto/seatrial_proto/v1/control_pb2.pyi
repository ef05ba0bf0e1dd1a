from seatrial_proto.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Credential(_message.Message):
    __slots__ = ("name", "role", "issued_at", "revoked")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    ISSUED_AT_FIELD_NUMBER: _ClassVar[int]
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    name: str
    role: str
    issued_at: float
    revoked: bool
    def __init__(self, name: _Optional[str] = ..., role: _Optional[str] = ..., issued_at: _Optional[float] = ..., revoked: bool = ...) -> None: ...

class CredentialList(_message.Message):
    __slots__ = ("credentials",)
    CREDENTIALS_FIELD_NUMBER: _ClassVar[int]
    credentials: _containers.RepeatedCompositeFieldContainer[Credential]
    def __init__(self, credentials: _Optional[_Iterable[_Union[Credential, _Mapping]]] = ...) -> None: ...

class CredentialNames(_message.Message):
    __slots__ = ("name", "nodes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    name: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class AccessFile(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class Info(_message.Message):
    __slots__ = ("version", "protocol_version", "min_protocol_version", "automatic", "store_error", "addresses", "store", "certificate_expires_at")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    MIN_PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    AUTOMATIC_FIELD_NUMBER: _ClassVar[int]
    STORE_ERROR_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    version: str
    protocol_version: int
    min_protocol_version: int
    automatic: bool
    store_error: str
    addresses: _containers.RepeatedScalarFieldContainer[str]
    store: str
    certificate_expires_at: float
    def __init__(self, version: _Optional[str] = ..., protocol_version: _Optional[int] = ..., min_protocol_version: _Optional[int] = ..., automatic: bool = ..., store_error: _Optional[str] = ..., addresses: _Optional[_Iterable[str]] = ..., store: _Optional[str] = ..., certificate_expires_at: _Optional[float] = ...) -> None: ...

class NodeList(_message.Message):
    __slots__ = ("nodes",)
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[_types_pb2.NodeStatus]
    def __init__(self, nodes: _Optional[_Iterable[_Union[_types_pb2.NodeStatus, _Mapping]]] = ...) -> None: ...

class NodeNames(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class ClusterList(_message.Message):
    __slots__ = ("clusters",)
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    clusters: _containers.RepeatedCompositeFieldContainer[_types_pb2.Cluster]
    def __init__(self, clusters: _Optional[_Iterable[_Union[_types_pb2.Cluster, _Mapping]]] = ...) -> None: ...

class ClusterName(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class StartRunRequest(_message.Message):
    __slots__ = ("plan_text", "plan_name", "nodes", "cluster", "rule", "files")
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PLAN_TEXT_FIELD_NUMBER: _ClassVar[int]
    PLAN_NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    plan_text: str
    plan_name: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    cluster: str
    rule: str
    files: _containers.ScalarMap[str, str]
    def __init__(self, plan_text: _Optional[str] = ..., plan_name: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., cluster: _Optional[str] = ..., rule: _Optional[str] = ..., files: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RetestRequest(_message.Message):
    __slots__ = ("run", "nodes", "rule")
    RUN_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    run: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    rule: str
    def __init__(self, run: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., rule: _Optional[str] = ...) -> None: ...

class RunList(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[_types_pb2.RunSummary]
    def __init__(self, runs: _Optional[_Iterable[_Union[_types_pb2.RunSummary, _Mapping]]] = ...) -> None: ...

class RunName(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: str
    def __init__(self, run: _Optional[str] = ...) -> None: ...

class GetNodeRequest(_message.Message):
    __slots__ = ("node", "history")
    NODE_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    node: str
    history: bool
    def __init__(self, node: _Optional[str] = ..., history: bool = ...) -> None: ...

class GetSeriesRequest(_message.Message):
    __slots__ = ("run", "stage", "subject")
    RUN_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    run: str
    stage: str
    subject: str
    def __init__(self, run: _Optional[str] = ..., stage: _Optional[str] = ..., subject: _Optional[str] = ...) -> None: ...

class TemplateList(_message.Message):
    __slots__ = ("templates",)
    TEMPLATES_FIELD_NUMBER: _ClassVar[int]
    templates: _containers.RepeatedCompositeFieldContainer[_types_pb2.Template]
    def __init__(self, templates: _Optional[_Iterable[_Union[_types_pb2.Template, _Mapping]]] = ...) -> None: ...

class TaskName(_message.Message):
    __slots__ = ("run", "task")
    RUN_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    run: str
    task: int
    def __init__(self, run: _Optional[str] = ..., task: _Optional[int] = ...) -> None: ...

class ReachRequest(_message.Message):
    __slots__ = ("nodes", "interface")
    NODES_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    interface: str
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., interface: _Optional[str] = ...) -> None: ...

class ReachReport(_message.Message):
    __slots__ = ("pairs", "failures")
    PAIRS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    pairs: int
    failures: _containers.RepeatedCompositeFieldContainer[ReachFailure]
    def __init__(self, pairs: _Optional[int] = ..., failures: _Optional[_Iterable[_Union[ReachFailure, _Mapping]]] = ...) -> None: ...

class ReachFailure(_message.Message):
    __slots__ = ("source", "target", "cause")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    source: str
    target: str
    cause: str
    def __init__(self, source: _Optional[str] = ..., target: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...

class GetRunRequest(_message.Message):
    __slots__ = ("run", "rule")
    RUN_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    run: str
    rule: str
    def __init__(self, run: _Optional[str] = ..., rule: _Optional[str] = ...) -> None: ...

class UsageRequest(_message.Message):
    __slots__ = ("run", "stage", "nodes", "cluster", "since_at", "until_at")
    RUN_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    SINCE_AT_FIELD_NUMBER: _ClassVar[int]
    UNTIL_AT_FIELD_NUMBER: _ClassVar[int]
    run: str
    stage: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    cluster: str
    since_at: float
    until_at: float
    def __init__(self, run: _Optional[str] = ..., stage: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., cluster: _Optional[str] = ..., since_at: _Optional[float] = ..., until_at: _Optional[float] = ...) -> None: ...

class AlertQuery(_message.Message):
    __slots__ = ("history", "nodes", "card", "limit")
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    CARD_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    history: bool
    nodes: _containers.RepeatedScalarFieldContainer[str]
    card: str
    limit: int
    def __init__(self, history: bool = ..., nodes: _Optional[_Iterable[str]] = ..., card: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class AcknowledgeRequest(_message.Message):
    __slots__ = ("alerts", "comment", "undo")
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    UNDO_FIELD_NUMBER: _ClassVar[int]
    alerts: _containers.RepeatedScalarFieldContainer[int]
    comment: str
    undo: bool
    def __init__(self, alerts: _Optional[_Iterable[int]] = ..., comment: _Optional[str] = ..., undo: bool = ...) -> None: ...

class MaintenanceRequest(_message.Message):
    __slots__ = ("nodes", "reason", "seconds", "end")
    NODES_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    seconds: float
    end: bool
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ..., seconds: _Optional[float] = ..., end: bool = ...) -> None: ...
