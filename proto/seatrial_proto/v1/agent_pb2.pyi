from seatrial_proto.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JoinRequest(_message.Message):
    __slots__ = ("node", "token_digest")
    NODE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_DIGEST_FIELD_NUMBER: _ClassVar[int]
    node: str
    token_digest: str
    def __init__(self, node: _Optional[str] = ..., token_digest: _Optional[str] = ...) -> None: ...

class Joined(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AgentMessage(_message.Message):
    __slots__ = ("hello", "reports", "frame", "dropped_frames", "inventory", "goodbye", "reach", "processes", "health", "sent_at")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    GOODBYE_FIELD_NUMBER: _ClassVar[int]
    REACH_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    SENT_AT_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    reports: _containers.RepeatedCompositeFieldContainer[Report]
    frame: _types_pb2.Frame
    dropped_frames: int
    inventory: _types_pb2.Inventory
    goodbye: bool
    reach: ReachAnswer
    processes: Processes
    health: _types_pb2.NodeHealth
    sent_at: float
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., reports: _Optional[_Iterable[_Union[Report, _Mapping]]] = ..., frame: _Optional[_Union[_types_pb2.Frame, _Mapping]] = ..., dropped_frames: _Optional[int] = ..., inventory: _Optional[_Union[_types_pb2.Inventory, _Mapping]] = ..., goodbye: bool = ..., reach: _Optional[_Union[ReachAnswer, _Mapping]] = ..., processes: _Optional[_Union[Processes, _Mapping]] = ..., health: _Optional[_Union[_types_pb2.NodeHealth, _Mapping]] = ..., sent_at: _Optional[float] = ...) -> None: ...

class Processes(_message.Message):
    __slots__ = ("by_uuid",)
    class ByUuidEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    BY_UUID_FIELD_NUMBER: _ClassVar[int]
    by_uuid: _containers.ScalarMap[str, str]
    def __init__(self, by_uuid: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_version", "min_protocol_version", "agent_version", "node", "session", "spool", "cluster", "inventory", "automatic")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    MIN_PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    AGENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SPOOL_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    AUTOMATIC_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    min_protocol_version: int
    agent_version: str
    node: str
    session: str
    spool: str
    cluster: str
    inventory: _types_pb2.Inventory
    automatic: bool
    def __init__(self, protocol_version: _Optional[int] = ..., min_protocol_version: _Optional[int] = ..., agent_version: _Optional[str] = ..., node: _Optional[str] = ..., session: _Optional[str] = ..., spool: _Optional[str] = ..., cluster: _Optional[str] = ..., inventory: _Optional[_Union[_types_pb2.Inventory, _Mapping]] = ..., automatic: bool = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("sequence", "assignment", "frame", "iterations", "warm", "outcomes", "ended", "ready", "log_events", "idle_results", "began_at")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    WARM_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    LOG_EVENTS_FIELD_NUMBER: _ClassVar[int]
    IDLE_RESULTS_FIELD_NUMBER: _ClassVar[int]
    BEGAN_AT_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    assignment: int
    frame: _types_pb2.Frame
    iterations: bytes
    warm: Warm
    outcomes: _containers.RepeatedCompositeFieldContainer[_types_pb2.Outcome]
    ended: bool
    ready: Address
    log_events: _containers.RepeatedCompositeFieldContainer[_types_pb2.LogEvent]
    idle_results: _containers.RepeatedCompositeFieldContainer[IdleResult]
    began_at: float
    def __init__(self, sequence: _Optional[int] = ..., assignment: _Optional[int] = ..., frame: _Optional[_Union[_types_pb2.Frame, _Mapping]] = ..., iterations: _Optional[bytes] = ..., warm: _Optional[_Union[Warm, _Mapping]] = ..., outcomes: _Optional[_Iterable[_Union[_types_pb2.Outcome, _Mapping]]] = ..., ended: bool = ..., ready: _Optional[_Union[Address, _Mapping]] = ..., log_events: _Optional[_Iterable[_Union[_types_pb2.LogEvent, _Mapping]]] = ..., idle_results: _Optional[_Iterable[_Union[IdleResult, _Mapping]]] = ..., began_at: _Optional[float] = ...) -> None: ...

class IdleResult(_message.Message):
    __slots__ = ("device_uuid", "ending", "message", "value", "order")
    DEVICE_UUID_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    device_uuid: str
    ending: str
    message: str
    value: float
    order: int
    def __init__(self, device_uuid: _Optional[str] = ..., ending: _Optional[str] = ..., message: _Optional[str] = ..., value: _Optional[float] = ..., order: _Optional[int] = ...) -> None: ...

class Address(_message.Message):
    __slots__ = ("host", "port")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    host: str
    port: int
    def __init__(self, host: _Optional[str] = ..., port: _Optional[int] = ...) -> None: ...

class ReachQuestion(_message.Message):
    __slots__ = ("id", "interface", "targets")
    class TargetsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Address
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Address, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    id: int
    interface: str
    targets: _containers.MessageMap[str, Address]
    def __init__(self, id: _Optional[int] = ..., interface: _Optional[str] = ..., targets: _Optional[_Mapping[str, Address]] = ...) -> None: ...

class ReachAnswer(_message.Message):
    __slots__ = ("id", "address", "failures")
    class FailuresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    id: int
    address: Address
    failures: _containers.ScalarMap[str, str]
    def __init__(self, id: _Optional[int] = ..., address: _Optional[_Union[Address, _Mapping]] = ..., failures: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Warm(_message.Message):
    __slots__ = ("step_seconds_by_rank",)
    class StepSecondsByRankEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: float
        def __init__(self, key: _Optional[int] = ..., value: _Optional[float] = ...) -> None: ...
    STEP_SECONDS_BY_RANK_FIELD_NUMBER: _ClassVar[int]
    step_seconds_by_rank: _containers.ScalarMap[int, float]
    def __init__(self, step_seconds_by_rank: _Optional[_Mapping[int, float]] = ...) -> None: ...

class CollectorMessage(_message.Message):
    __slots__ = ("welcome", "work", "acknowledged", "reach", "wants_processes", "idle_checks")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    REACH_FIELD_NUMBER: _ClassVar[int]
    WANTS_PROCESSES_FIELD_NUMBER: _ClassVar[int]
    IDLE_CHECKS_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    work: Work
    acknowledged: int
    reach: ReachQuestion
    wants_processes: bool
    idle_checks: IdleChecks
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., work: _Optional[_Union[Work, _Mapping]] = ..., acknowledged: _Optional[int] = ..., reach: _Optional[_Union[ReachQuestion, _Mapping]] = ..., wants_processes: bool = ..., idle_checks: _Optional[_Union[IdleChecks, _Mapping]] = ...) -> None: ...

class IdleChecks(_message.Message):
    __slots__ = ("workload", "idle_s", "orders")
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    IDLE_S_FIELD_NUMBER: _ClassVar[int]
    ORDERS_FIELD_NUMBER: _ClassVar[int]
    workload: str
    idle_s: float
    orders: _containers.RepeatedCompositeFieldContainer[IdleOrder]
    def __init__(self, workload: _Optional[str] = ..., idle_s: _Optional[float] = ..., orders: _Optional[_Iterable[_Union[IdleOrder, _Mapping]]] = ...) -> None: ...

class IdleOrder(_message.Message):
    __slots__ = ("id", "device_uuid", "settings_json")
    ID_FIELD_NUMBER: _ClassVar[int]
    DEVICE_UUID_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    id: int
    device_uuid: str
    settings_json: str
    def __init__(self, id: _Optional[int] = ..., device_uuid: _Optional[str] = ..., settings_json: _Optional[str] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("protocol_version", "collector_version", "lease_s", "telemetry_interval_s")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    COLLECTOR_VERSION_FIELD_NUMBER: _ClassVar[int]
    LEASE_S_FIELD_NUMBER: _ClassVar[int]
    TELEMETRY_INTERVAL_S_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    collector_version: str
    lease_s: float
    telemetry_interval_s: float
    def __init__(self, protocol_version: _Optional[int] = ..., collector_version: _Optional[str] = ..., lease_s: _Optional[float] = ..., telemetry_interval_s: _Optional[float] = ...) -> None: ...

class Work(_message.Message):
    __slots__ = ("assignments",)
    ASSIGNMENTS_FIELD_NUMBER: _ClassVar[int]
    assignments: _containers.RepeatedCompositeFieldContainer[Assignment]
    def __init__(self, assignments: _Optional[_Iterable[_Union[Assignment, _Mapping]]] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ("id", "session", "workload", "workers", "start_delay_s", "hang_timeout_s", "go", "world_size", "meeting", "interface", "environment", "stop", "abort", "hold")
    class EnvironmentEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    START_DELAY_S_FIELD_NUMBER: _ClassVar[int]
    HANG_TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    GO_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    MEETING_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    ABORT_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    id: int
    session: str
    workload: str
    workers: _containers.RepeatedCompositeFieldContainer[Worker]
    start_delay_s: float
    hang_timeout_s: float
    go: bool
    world_size: int
    meeting: Address
    interface: str
    environment: _containers.ScalarMap[str, str]
    stop: bool
    abort: bool
    hold: bool
    def __init__(self, id: _Optional[int] = ..., session: _Optional[str] = ..., workload: _Optional[str] = ..., workers: _Optional[_Iterable[_Union[Worker, _Mapping]]] = ..., start_delay_s: _Optional[float] = ..., hang_timeout_s: _Optional[float] = ..., go: bool = ..., world_size: _Optional[int] = ..., meeting: _Optional[_Union[Address, _Mapping]] = ..., interface: _Optional[str] = ..., environment: _Optional[_Mapping[str, str]] = ..., stop: bool = ..., abort: bool = ..., hold: bool = ...) -> None: ...

class Worker(_message.Message):
    __slots__ = ("rank", "device_uuid", "settings_json", "steps_per_iteration")
    RANK_FIELD_NUMBER: _ClassVar[int]
    DEVICE_UUID_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    STEPS_PER_ITERATION_FIELD_NUMBER: _ClassVar[int]
    rank: int
    device_uuid: str
    settings_json: str
    steps_per_iteration: int
    def __init__(self, rank: _Optional[int] = ..., device_uuid: _Optional[str] = ..., settings_json: _Optional[str] = ..., steps_per_iteration: _Optional[int] = ...) -> None: ...
