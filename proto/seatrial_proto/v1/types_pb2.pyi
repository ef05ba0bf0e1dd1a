from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Device(_message.Message):
    __slots__ = ("uuid", "kind", "model", "label", "serial", "pci", "memory_bytes", "compute_capability", "vbios", "power_limit_w", "cores", "problem", "problem_detail", "exclusive")
    UUID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    PCI_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    VBIOS_FIELD_NUMBER: _ClassVar[int]
    POWER_LIMIT_W_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_DETAIL_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    uuid: str
    kind: str
    model: str
    label: str
    serial: str
    pci: str
    memory_bytes: int
    compute_capability: str
    vbios: str
    power_limit_w: float
    cores: _containers.RepeatedScalarFieldContainer[int]
    problem: str
    problem_detail: str
    exclusive: bool
    def __init__(self, uuid: _Optional[str] = ..., kind: _Optional[str] = ..., model: _Optional[str] = ..., label: _Optional[str] = ..., serial: _Optional[str] = ..., pci: _Optional[str] = ..., memory_bytes: _Optional[int] = ..., compute_capability: _Optional[str] = ..., vbios: _Optional[str] = ..., power_limit_w: _Optional[float] = ..., cores: _Optional[_Iterable[int]] = ..., problem: _Optional[str] = ..., problem_detail: _Optional[str] = ..., exclusive: bool = ...) -> None: ...

class AdapterPort(_message.Message):
    __slots__ = ("number", "link_layer", "rate_gbit_s")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    LINK_LAYER_FIELD_NUMBER: _ClassVar[int]
    RATE_GBIT_S_FIELD_NUMBER: _ClassVar[int]
    number: int
    link_layer: str
    rate_gbit_s: float
    def __init__(self, number: _Optional[int] = ..., link_layer: _Optional[str] = ..., rate_gbit_s: _Optional[float] = ...) -> None: ...

class Adapter(_message.Message):
    __slots__ = ("name", "model", "pci", "firmware", "board_id", "guid", "ports")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PCI_FIELD_NUMBER: _ClassVar[int]
    FIRMWARE_FIELD_NUMBER: _ClassVar[int]
    BOARD_ID_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    model: str
    pci: str
    firmware: str
    board_id: str
    guid: str
    ports: _containers.RepeatedCompositeFieldContainer[AdapterPort]
    def __init__(self, name: _Optional[str] = ..., model: _Optional[str] = ..., pci: _Optional[str] = ..., firmware: _Optional[str] = ..., board_id: _Optional[str] = ..., guid: _Optional[str] = ..., ports: _Optional[_Iterable[_Union[AdapterPort, _Mapping]]] = ...) -> None: ...

class Inventory(_message.Message):
    __slots__ = ("devices", "pci_gpus", "hidden_pci_gpus", "driver_problem", "driver_problem_detail", "versions", "simulated", "rdma_ports", "memlock_bytes", "shm_bytes", "fabric_manager_missing", "rdma_adapters")
    class VersionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    PCI_GPUS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_PCI_GPUS_FIELD_NUMBER: _ClassVar[int]
    DRIVER_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    DRIVER_PROBLEM_DETAIL_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FIELD_NUMBER: _ClassVar[int]
    RDMA_PORTS_FIELD_NUMBER: _ClassVar[int]
    MEMLOCK_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHM_BYTES_FIELD_NUMBER: _ClassVar[int]
    FABRIC_MANAGER_MISSING_FIELD_NUMBER: _ClassVar[int]
    RDMA_ADAPTERS_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedCompositeFieldContainer[Device]
    pci_gpus: _containers.RepeatedScalarFieldContainer[str]
    hidden_pci_gpus: _containers.RepeatedScalarFieldContainer[str]
    driver_problem: str
    driver_problem_detail: str
    versions: _containers.ScalarMap[str, str]
    simulated: bool
    rdma_ports: _containers.RepeatedScalarFieldContainer[str]
    memlock_bytes: int
    shm_bytes: int
    fabric_manager_missing: bool
    rdma_adapters: _containers.RepeatedCompositeFieldContainer[Adapter]
    def __init__(self, devices: _Optional[_Iterable[_Union[Device, _Mapping]]] = ..., pci_gpus: _Optional[_Iterable[str]] = ..., hidden_pci_gpus: _Optional[_Iterable[str]] = ..., driver_problem: _Optional[str] = ..., driver_problem_detail: _Optional[str] = ..., versions: _Optional[_Mapping[str, str]] = ..., simulated: bool = ..., rdma_ports: _Optional[_Iterable[str]] = ..., memlock_bytes: _Optional[int] = ..., shm_bytes: _Optional[int] = ..., fabric_manager_missing: bool = ..., rdma_adapters: _Optional[_Iterable[_Union[Adapter, _Mapping]]] = ...) -> None: ...

class DeviceSample(_message.Message):
    __slots__ = ("uuid", "utilization_percent", "memory_used_bytes", "temperature_c", "memory_temperature_c", "power_w", "energy_j", "sm_clock_mhz", "memory_clock_mhz", "clock_events", "ecc_corrected", "ecc_uncorrected", "pcie_generation", "pcie_width", "pcie_replays", "process_count", "error", "memory_activity_percent", "pcie_sent_bytes", "pcie_received_bytes", "nvlink_sent_bytes", "nvlink_received_bytes")
    UUID_FIELD_NUMBER: _ClassVar[int]
    UTILIZATION_PERCENT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_C_FIELD_NUMBER: _ClassVar[int]
    MEMORY_TEMPERATURE_C_FIELD_NUMBER: _ClassVar[int]
    POWER_W_FIELD_NUMBER: _ClassVar[int]
    ENERGY_J_FIELD_NUMBER: _ClassVar[int]
    SM_CLOCK_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_CLOCK_MHZ_FIELD_NUMBER: _ClassVar[int]
    CLOCK_EVENTS_FIELD_NUMBER: _ClassVar[int]
    ECC_CORRECTED_FIELD_NUMBER: _ClassVar[int]
    ECC_UNCORRECTED_FIELD_NUMBER: _ClassVar[int]
    PCIE_GENERATION_FIELD_NUMBER: _ClassVar[int]
    PCIE_WIDTH_FIELD_NUMBER: _ClassVar[int]
    PCIE_REPLAYS_FIELD_NUMBER: _ClassVar[int]
    PROCESS_COUNT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    MEMORY_ACTIVITY_PERCENT_FIELD_NUMBER: _ClassVar[int]
    PCIE_SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    PCIE_RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    NVLINK_SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    NVLINK_RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    uuid: str
    utilization_percent: float
    memory_used_bytes: int
    temperature_c: float
    memory_temperature_c: float
    power_w: float
    energy_j: float
    sm_clock_mhz: int
    memory_clock_mhz: int
    clock_events: int
    ecc_corrected: int
    ecc_uncorrected: int
    pcie_generation: int
    pcie_width: int
    pcie_replays: int
    process_count: int
    error: str
    memory_activity_percent: float
    pcie_sent_bytes: int
    pcie_received_bytes: int
    nvlink_sent_bytes: int
    nvlink_received_bytes: int
    def __init__(self, uuid: _Optional[str] = ..., utilization_percent: _Optional[float] = ..., memory_used_bytes: _Optional[int] = ..., temperature_c: _Optional[float] = ..., memory_temperature_c: _Optional[float] = ..., power_w: _Optional[float] = ..., energy_j: _Optional[float] = ..., sm_clock_mhz: _Optional[int] = ..., memory_clock_mhz: _Optional[int] = ..., clock_events: _Optional[int] = ..., ecc_corrected: _Optional[int] = ..., ecc_uncorrected: _Optional[int] = ..., pcie_generation: _Optional[int] = ..., pcie_width: _Optional[int] = ..., pcie_replays: _Optional[int] = ..., process_count: _Optional[int] = ..., error: _Optional[str] = ..., memory_activity_percent: _Optional[float] = ..., pcie_sent_bytes: _Optional[int] = ..., pcie_received_bytes: _Optional[int] = ..., nvlink_sent_bytes: _Optional[int] = ..., nvlink_received_bytes: _Optional[int] = ...) -> None: ...

class HostSample(_message.Message):
    __slots__ = ("cpu_percent", "memory_used_bytes", "memory_total_bytes", "network_received_bytes", "network_sent_bytes")
    CPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    NETWORK_RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    NETWORK_SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    cpu_percent: float
    memory_used_bytes: int
    memory_total_bytes: int
    network_received_bytes: int
    network_sent_bytes: int
    def __init__(self, cpu_percent: _Optional[float] = ..., memory_used_bytes: _Optional[int] = ..., memory_total_bytes: _Optional[int] = ..., network_received_bytes: _Optional[int] = ..., network_sent_bytes: _Optional[int] = ...) -> None: ...

class Traffic(_message.Message):
    __slots__ = ("name", "monotonic_s", "received_bytes", "sent_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MONOTONIC_S_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    monotonic_s: float
    received_bytes: int
    sent_bytes: int
    def __init__(self, name: _Optional[str] = ..., monotonic_s: _Optional[float] = ..., received_bytes: _Optional[int] = ..., sent_bytes: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("monotonic_s", "host", "devices", "error", "traffic")
    MONOTONIC_S_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TRAFFIC_FIELD_NUMBER: _ClassVar[int]
    monotonic_s: float
    host: HostSample
    devices: _containers.RepeatedCompositeFieldContainer[DeviceSample]
    error: str
    traffic: _containers.RepeatedCompositeFieldContainer[Traffic]
    def __init__(self, monotonic_s: _Optional[float] = ..., host: _Optional[_Union[HostSample, _Mapping]] = ..., devices: _Optional[_Iterable[_Union[DeviceSample, _Mapping]]] = ..., error: _Optional[str] = ..., traffic: _Optional[_Iterable[_Union[Traffic, _Mapping]]] = ...) -> None: ...

class Conditions(_message.Message):
    __slots__ = ("samples", "thermal_samples", "power_brake_samples", "slowdown_samples", "shared_samples", "max_temperature_c", "new_ecc_corrected", "new_ecc_uncorrected", "new_pcie_replays", "power_cap_samples", "set_clock_samples", "mean_temperature_c", "mean_power_w", "mean_sm_clock_mhz", "mean_memory_clock_mhz", "pcie_generation", "pcie_width")
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    THERMAL_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    POWER_BRAKE_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SLOWDOWN_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SHARED_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    MAX_TEMPERATURE_C_FIELD_NUMBER: _ClassVar[int]
    NEW_ECC_CORRECTED_FIELD_NUMBER: _ClassVar[int]
    NEW_ECC_UNCORRECTED_FIELD_NUMBER: _ClassVar[int]
    NEW_PCIE_REPLAYS_FIELD_NUMBER: _ClassVar[int]
    POWER_CAP_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SET_CLOCK_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    MEAN_TEMPERATURE_C_FIELD_NUMBER: _ClassVar[int]
    MEAN_POWER_W_FIELD_NUMBER: _ClassVar[int]
    MEAN_SM_CLOCK_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEAN_MEMORY_CLOCK_MHZ_FIELD_NUMBER: _ClassVar[int]
    PCIE_GENERATION_FIELD_NUMBER: _ClassVar[int]
    PCIE_WIDTH_FIELD_NUMBER: _ClassVar[int]
    samples: int
    thermal_samples: int
    power_brake_samples: int
    slowdown_samples: int
    shared_samples: int
    max_temperature_c: float
    new_ecc_corrected: int
    new_ecc_uncorrected: int
    new_pcie_replays: int
    power_cap_samples: int
    set_clock_samples: int
    mean_temperature_c: float
    mean_power_w: float
    mean_sm_clock_mhz: float
    mean_memory_clock_mhz: float
    pcie_generation: int
    pcie_width: int
    def __init__(self, samples: _Optional[int] = ..., thermal_samples: _Optional[int] = ..., power_brake_samples: _Optional[int] = ..., slowdown_samples: _Optional[int] = ..., shared_samples: _Optional[int] = ..., max_temperature_c: _Optional[float] = ..., new_ecc_corrected: _Optional[int] = ..., new_ecc_uncorrected: _Optional[int] = ..., new_pcie_replays: _Optional[int] = ..., power_cap_samples: _Optional[int] = ..., set_clock_samples: _Optional[int] = ..., mean_temperature_c: _Optional[float] = ..., mean_power_w: _Optional[float] = ..., mean_sm_clock_mhz: _Optional[float] = ..., mean_memory_clock_mhz: _Optional[float] = ..., pcie_generation: _Optional[int] = ..., pcie_width: _Optional[int] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("rank", "ending", "message", "log", "details", "figures", "conditions")
    class DetailsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class FiguresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RANK_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    rank: int
    ending: str
    message: str
    log: str
    details: _containers.ScalarMap[str, str]
    figures: _containers.ScalarMap[str, float]
    conditions: Conditions
    def __init__(self, rank: _Optional[int] = ..., ending: _Optional[str] = ..., message: _Optional[str] = ..., log: _Optional[str] = ..., details: _Optional[_Mapping[str, str]] = ..., figures: _Optional[_Mapping[str, float]] = ..., conditions: _Optional[_Union[Conditions, _Mapping]] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("subject", "state", "kind", "reason", "action", "stage", "measured", "expected", "unit", "evidence", "uuid", "serial", "pci", "part", "cause")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    MEASURED_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    UUID_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    PCI_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    subject: str
    state: str
    kind: str
    reason: str
    action: str
    stage: str
    measured: float
    expected: float
    unit: str
    evidence: _containers.RepeatedScalarFieldContainer[str]
    uuid: str
    serial: str
    pci: str
    part: str
    cause: str
    def __init__(self, subject: _Optional[str] = ..., state: _Optional[str] = ..., kind: _Optional[str] = ..., reason: _Optional[str] = ..., action: _Optional[str] = ..., stage: _Optional[str] = ..., measured: _Optional[float] = ..., expected: _Optional[float] = ..., unit: _Optional[str] = ..., evidence: _Optional[_Iterable[str]] = ..., uuid: _Optional[str] = ..., serial: _Optional[str] = ..., pci: _Optional[str] = ..., part: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...

class Note(_message.Message):
    __slots__ = ("subject", "text", "stage")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    subject: str
    text: str
    stage: str
    def __init__(self, subject: _Optional[str] = ..., text: _Optional[str] = ..., stage: _Optional[str] = ...) -> None: ...

class Switch(_message.Message):
    __slots__ = ("name", "hosts", "switches")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    SWITCHES_FIELD_NUMBER: _ClassVar[int]
    name: str
    hosts: _containers.RepeatedScalarFieldContainer[str]
    switches: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., hosts: _Optional[_Iterable[str]] = ..., switches: _Optional[_Iterable[str]] = ...) -> None: ...

class Cluster(_message.Message):
    __slots__ = ("name", "hosts", "gpu_model", "gpus_per_node", "switches")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    GPUS_PER_NODE_FIELD_NUMBER: _ClassVar[int]
    SWITCHES_FIELD_NUMBER: _ClassVar[int]
    name: str
    hosts: _containers.RepeatedScalarFieldContainer[str]
    gpu_model: str
    gpus_per_node: int
    switches: _containers.RepeatedCompositeFieldContainer[Switch]
    def __init__(self, name: _Optional[str] = ..., hosts: _Optional[_Iterable[str]] = ..., gpu_model: _Optional[str] = ..., gpus_per_node: _Optional[int] = ..., switches: _Optional[_Iterable[_Union[Switch, _Mapping]]] = ...) -> None: ...

class NodeStatus(_message.Message):
    __slots__ = ("name", "online", "last_seen_at", "clusters", "run", "agent_version", "inventory", "frame", "dropped_frames")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ONLINE_FIELD_NUMBER: _ClassVar[int]
    LAST_SEEN_AT_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    AGENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    name: str
    online: bool
    last_seen_at: float
    clusters: _containers.RepeatedScalarFieldContainer[str]
    run: int
    agent_version: str
    inventory: Inventory
    frame: Frame
    dropped_frames: int
    def __init__(self, name: _Optional[str] = ..., online: bool = ..., last_seen_at: _Optional[float] = ..., clusters: _Optional[_Iterable[str]] = ..., run: _Optional[int] = ..., agent_version: _Optional[str] = ..., inventory: _Optional[_Union[Inventory, _Mapping]] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ..., dropped_frames: _Optional[int] = ...) -> None: ...

class UnitResult(_message.Message):
    __slots__ = ("subject", "median", "iterations", "state", "retest_median", "uuid", "serial", "figures")
    class FiguresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RETEST_MEDIAN_FIELD_NUMBER: _ClassVar[int]
    UUID_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    subject: str
    median: float
    iterations: int
    state: str
    retest_median: float
    uuid: str
    serial: str
    figures: _containers.ScalarMap[str, float]
    def __init__(self, subject: _Optional[str] = ..., median: _Optional[float] = ..., iterations: _Optional[int] = ..., state: _Optional[str] = ..., retest_median: _Optional[float] = ..., uuid: _Optional[str] = ..., serial: _Optional[str] = ..., figures: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Link(_message.Message):
    __slots__ = ("source", "target", "gb_s", "state", "expected_gb_s", "round", "rails_gb_s")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    GB_S_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_GB_S_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    RAILS_GB_S_FIELD_NUMBER: _ClassVar[int]
    source: str
    target: str
    gb_s: float
    state: str
    expected_gb_s: float
    round: int
    rails_gb_s: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, source: _Optional[str] = ..., target: _Optional[str] = ..., gb_s: _Optional[float] = ..., state: _Optional[str] = ..., expected_gb_s: _Optional[float] = ..., round: _Optional[int] = ..., rails_gb_s: _Optional[_Iterable[float]] = ...) -> None: ...

class LinkMatrix(_message.Message):
    __slots__ = ("title", "ends", "links", "directed", "node")
    TITLE_FIELD_NUMBER: _ClassVar[int]
    ENDS_FIELD_NUMBER: _ClassVar[int]
    LINKS_FIELD_NUMBER: _ClassVar[int]
    DIRECTED_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    title: str
    ends: _containers.RepeatedScalarFieldContainer[str]
    links: _containers.RepeatedCompositeFieldContainer[Link]
    directed: bool
    node: str
    def __init__(self, title: _Optional[str] = ..., ends: _Optional[_Iterable[str]] = ..., links: _Optional[_Iterable[_Union[Link, _Mapping]]] = ..., directed: bool = ..., node: _Optional[str] = ...) -> None: ...

class Pairing(_message.Message):
    __slots__ = ("nodes", "group", "level")
    NODES_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    group: int
    level: int
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., group: _Optional[int] = ..., level: _Optional[int] = ...) -> None: ...

class SweepPoint(_message.Message):
    __slots__ = ("collective", "size_bytes", "seconds", "algbw_gb_s", "busbw_gb_s")
    COLLECTIVE_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    ALGBW_GB_S_FIELD_NUMBER: _ClassVar[int]
    BUSBW_GB_S_FIELD_NUMBER: _ClassVar[int]
    collective: str
    size_bytes: int
    seconds: float
    algbw_gb_s: float
    busbw_gb_s: float
    def __init__(self, collective: _Optional[str] = ..., size_bytes: _Optional[int] = ..., seconds: _Optional[float] = ..., algbw_gb_s: _Optional[float] = ..., busbw_gb_s: _Optional[float] = ...) -> None: ...

class GroupResult(_message.Message):
    __slots__ = ("title", "hardware", "peers", "median", "low", "high", "floor", "units", "facts", "sweep", "links")
    TITLE_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    SWEEP_FIELD_NUMBER: _ClassVar[int]
    LINKS_FIELD_NUMBER: _ClassVar[int]
    title: str
    hardware: str
    peers: int
    median: float
    low: float
    high: float
    floor: float
    units: _containers.RepeatedCompositeFieldContainer[UnitResult]
    facts: _containers.RepeatedScalarFieldContainer[str]
    sweep: _containers.RepeatedCompositeFieldContainer[SweepPoint]
    links: _containers.RepeatedCompositeFieldContainer[LinkMatrix]
    def __init__(self, title: _Optional[str] = ..., hardware: _Optional[str] = ..., peers: _Optional[int] = ..., median: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., floor: _Optional[float] = ..., units: _Optional[_Iterable[_Union[UnitResult, _Mapping]]] = ..., facts: _Optional[_Iterable[str]] = ..., sweep: _Optional[_Iterable[_Union[SweepPoint, _Mapping]]] = ..., links: _Optional[_Iterable[_Union[LinkMatrix, _Mapping]]] = ...) -> None: ...

class Interval(_message.Message):
    __slots__ = ("value", "low", "high")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    value: float
    low: float
    high: float
    def __init__(self, value: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class ScalePoint(_message.Message):
    __slots__ = ("gpus", "task", "nodes", "throughput", "score", "ideal", "efficiency", "latency_s", "latency_p95_s", "latency_p99_s", "tokens_per_s", "mfu", "hfu", "peak_memory_bytes", "joules_per_sample", "joules_per_token", "cost_per_million_samples", "co2_kg_per_million_samples", "on_pareto_front", "transport", "straggler", "straggler_cost", "settings", "first_loss", "last_loss")
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    GPUS_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    THROUGHPUT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    IDEAL_FIELD_NUMBER: _ClassVar[int]
    EFFICIENCY_FIELD_NUMBER: _ClassVar[int]
    LATENCY_S_FIELD_NUMBER: _ClassVar[int]
    LATENCY_P95_S_FIELD_NUMBER: _ClassVar[int]
    LATENCY_P99_S_FIELD_NUMBER: _ClassVar[int]
    TOKENS_PER_S_FIELD_NUMBER: _ClassVar[int]
    MFU_FIELD_NUMBER: _ClassVar[int]
    HFU_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    JOULES_PER_SAMPLE_FIELD_NUMBER: _ClassVar[int]
    JOULES_PER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    COST_PER_MILLION_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    CO2_KG_PER_MILLION_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    ON_PARETO_FRONT_FIELD_NUMBER: _ClassVar[int]
    TRANSPORT_FIELD_NUMBER: _ClassVar[int]
    STRAGGLER_FIELD_NUMBER: _ClassVar[int]
    STRAGGLER_COST_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    FIRST_LOSS_FIELD_NUMBER: _ClassVar[int]
    LAST_LOSS_FIELD_NUMBER: _ClassVar[int]
    gpus: int
    task: int
    nodes: str
    throughput: Interval
    score: Interval
    ideal: float
    efficiency: float
    latency_s: Interval
    latency_p95_s: float
    latency_p99_s: float
    tokens_per_s: float
    mfu: Interval
    hfu: Interval
    peak_memory_bytes: int
    joules_per_sample: Interval
    joules_per_token: float
    cost_per_million_samples: Interval
    co2_kg_per_million_samples: Interval
    on_pareto_front: bool
    transport: str
    straggler: str
    straggler_cost: float
    settings: _containers.ScalarMap[str, str]
    first_loss: float
    last_loss: float
    def __init__(self, gpus: _Optional[int] = ..., task: _Optional[int] = ..., nodes: _Optional[str] = ..., throughput: _Optional[_Union[Interval, _Mapping]] = ..., score: _Optional[_Union[Interval, _Mapping]] = ..., ideal: _Optional[float] = ..., efficiency: _Optional[float] = ..., latency_s: _Optional[_Union[Interval, _Mapping]] = ..., latency_p95_s: _Optional[float] = ..., latency_p99_s: _Optional[float] = ..., tokens_per_s: _Optional[float] = ..., mfu: _Optional[_Union[Interval, _Mapping]] = ..., hfu: _Optional[_Union[Interval, _Mapping]] = ..., peak_memory_bytes: _Optional[int] = ..., joules_per_sample: _Optional[_Union[Interval, _Mapping]] = ..., joules_per_token: _Optional[float] = ..., cost_per_million_samples: _Optional[_Union[Interval, _Mapping]] = ..., co2_kg_per_million_samples: _Optional[_Union[Interval, _Mapping]] = ..., on_pareto_front: bool = ..., transport: _Optional[str] = ..., straggler: _Optional[str] = ..., straggler_cost: _Optional[float] = ..., settings: _Optional[_Mapping[str, str]] = ..., first_loss: _Optional[float] = ..., last_loss: _Optional[float] = ...) -> None: ...

class ModelResult(_message.Message):
    __slots__ = ("model", "configuration", "hardware", "parameters", "currency", "points")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    CURRENCY_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    model: str
    configuration: str
    hardware: str
    parameters: int
    currency: str
    points: _containers.RepeatedCompositeFieldContainer[ScalePoint]
    def __init__(self, model: _Optional[str] = ..., configuration: _Optional[str] = ..., hardware: _Optional[str] = ..., parameters: _Optional[int] = ..., currency: _Optional[str] = ..., points: _Optional[_Iterable[_Union[ScalePoint, _Mapping]]] = ...) -> None: ...

class StorageTrial(_message.Message):
    __slots__ = ("target", "nodes", "ranks", "mode", "sweep", "confirms")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    SWEEP_FIELD_NUMBER: _ClassVar[int]
    CONFIRMS_FIELD_NUMBER: _ClassVar[int]
    target: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    ranks: _containers.RepeatedScalarFieldContainer[int]
    mode: str
    sweep: bool
    confirms: bool
    def __init__(self, target: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., ranks: _Optional[_Iterable[int]] = ..., mode: _Optional[str] = ..., sweep: bool = ..., confirms: bool = ...) -> None: ...

class ReadPoint(_message.Message):
    __slots__ = ("mode", "pattern", "block_bytes", "threads", "cached", "nodes", "total_gb_s", "total_iops", "node_gb_s", "slowest_node_gb_s", "latency_p50_s", "latency_p95_s", "latency_p99_s")
    MODE_FIELD_NUMBER: _ClassVar[int]
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    BLOCK_BYTES_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_GB_S_FIELD_NUMBER: _ClassVar[int]
    TOTAL_IOPS_FIELD_NUMBER: _ClassVar[int]
    NODE_GB_S_FIELD_NUMBER: _ClassVar[int]
    SLOWEST_NODE_GB_S_FIELD_NUMBER: _ClassVar[int]
    LATENCY_P50_S_FIELD_NUMBER: _ClassVar[int]
    LATENCY_P95_S_FIELD_NUMBER: _ClassVar[int]
    LATENCY_P99_S_FIELD_NUMBER: _ClassVar[int]
    mode: str
    pattern: str
    block_bytes: int
    threads: int
    cached: bool
    nodes: int
    total_gb_s: float
    total_iops: float
    node_gb_s: float
    slowest_node_gb_s: float
    latency_p50_s: float
    latency_p95_s: float
    latency_p99_s: float
    def __init__(self, mode: _Optional[str] = ..., pattern: _Optional[str] = ..., block_bytes: _Optional[int] = ..., threads: _Optional[int] = ..., cached: bool = ..., nodes: _Optional[int] = ..., total_gb_s: _Optional[float] = ..., total_iops: _Optional[float] = ..., node_gb_s: _Optional[float] = ..., slowest_node_gb_s: _Optional[float] = ..., latency_p50_s: _Optional[float] = ..., latency_p95_s: _Optional[float] = ..., latency_p99_s: _Optional[float] = ...) -> None: ...

class CheckpointPoint(_message.Message):
    __slots__ = ("nodes", "ranks", "volume_bytes", "repeats", "write_s", "write_gb_s", "read_s", "read_gb_s", "slowest_write_s", "held_up_by", "others_write_s")
    NODES_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    VOLUME_BYTES_FIELD_NUMBER: _ClassVar[int]
    REPEATS_FIELD_NUMBER: _ClassVar[int]
    WRITE_S_FIELD_NUMBER: _ClassVar[int]
    WRITE_GB_S_FIELD_NUMBER: _ClassVar[int]
    READ_S_FIELD_NUMBER: _ClassVar[int]
    READ_GB_S_FIELD_NUMBER: _ClassVar[int]
    SLOWEST_WRITE_S_FIELD_NUMBER: _ClassVar[int]
    HELD_UP_BY_FIELD_NUMBER: _ClassVar[int]
    OTHERS_WRITE_S_FIELD_NUMBER: _ClassVar[int]
    nodes: int
    ranks: int
    volume_bytes: int
    repeats: int
    write_s: float
    write_gb_s: float
    read_s: float
    read_gb_s: float
    slowest_write_s: float
    held_up_by: str
    others_write_s: float
    def __init__(self, nodes: _Optional[int] = ..., ranks: _Optional[int] = ..., volume_bytes: _Optional[int] = ..., repeats: _Optional[int] = ..., write_s: _Optional[float] = ..., write_gb_s: _Optional[float] = ..., read_s: _Optional[float] = ..., read_gb_s: _Optional[float] = ..., slowest_write_s: _Optional[float] = ..., held_up_by: _Optional[str] = ..., others_write_s: _Optional[float] = ...) -> None: ...

class FeedPoint(_message.Message):
    __slots__ = ("target", "mode", "gpus", "nodes", "images_per_s", "read_gb_s", "utilization", "waiting_share", "reading_share", "cached")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    IMAGES_PER_S_FIELD_NUMBER: _ClassVar[int]
    READ_GB_S_FIELD_NUMBER: _ClassVar[int]
    UTILIZATION_FIELD_NUMBER: _ClassVar[int]
    WAITING_SHARE_FIELD_NUMBER: _ClassVar[int]
    READING_SHARE_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    target: str
    mode: str
    gpus: int
    nodes: int
    images_per_s: Interval
    read_gb_s: float
    utilization: float
    waiting_share: float
    reading_share: float
    cached: bool
    def __init__(self, target: _Optional[str] = ..., mode: _Optional[str] = ..., gpus: _Optional[int] = ..., nodes: _Optional[int] = ..., images_per_s: _Optional[_Union[Interval, _Mapping]] = ..., read_gb_s: _Optional[float] = ..., utilization: _Optional[float] = ..., waiting_share: _Optional[float] = ..., reading_share: _Optional[float] = ..., cached: bool = ...) -> None: ...

class RatioPoint(_message.Message):
    __slots__ = ("mode", "nodes", "gpus", "ratio", "cache_needed", "certain", "doubt")
    MODE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    RATIO_FIELD_NUMBER: _ClassVar[int]
    CACHE_NEEDED_FIELD_NUMBER: _ClassVar[int]
    CERTAIN_FIELD_NUMBER: _ClassVar[int]
    DOUBT_FIELD_NUMBER: _ClassVar[int]
    mode: str
    nodes: int
    gpus: int
    ratio: Interval
    cache_needed: bool
    certain: bool
    doubt: str
    def __init__(self, mode: _Optional[str] = ..., nodes: _Optional[int] = ..., gpus: _Optional[int] = ..., ratio: _Optional[_Union[Interval, _Mapping]] = ..., cache_needed: bool = ..., certain: bool = ..., doubt: _Optional[str] = ...) -> None: ...

class KneePoint(_message.Message):
    __slots__ = ("gpus", "throughput", "expected", "fed", "utilization")
    GPUS_FIELD_NUMBER: _ClassVar[int]
    THROUGHPUT_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    FED_FIELD_NUMBER: _ClassVar[int]
    UTILIZATION_FIELD_NUMBER: _ClassVar[int]
    gpus: int
    throughput: float
    expected: float
    fed: bool
    utilization: float
    def __init__(self, gpus: _Optional[int] = ..., throughput: _Optional[float] = ..., expected: _Optional[float] = ..., fed: bool = ..., utilization: _Optional[float] = ...) -> None: ...

class Knee(_message.Message):
    __slots__ = ("max_gpus", "at_least_gpus", "against", "tolerance", "summary", "points", "confirmed", "supported", "gpus_per_storage_node", "needed_gpus", "storage_nodes_needed", "sizing_withheld")
    MAX_GPUS_FIELD_NUMBER: _ClassVar[int]
    AT_LEAST_GPUS_FIELD_NUMBER: _ClassVar[int]
    AGAINST_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_FIELD_NUMBER: _ClassVar[int]
    GPUS_PER_STORAGE_NODE_FIELD_NUMBER: _ClassVar[int]
    NEEDED_GPUS_FIELD_NUMBER: _ClassVar[int]
    STORAGE_NODES_NEEDED_FIELD_NUMBER: _ClassVar[int]
    SIZING_WITHHELD_FIELD_NUMBER: _ClassVar[int]
    max_gpus: int
    at_least_gpus: int
    against: str
    tolerance: float
    summary: str
    points: _containers.RepeatedCompositeFieldContainer[KneePoint]
    confirmed: bool
    supported: bool
    gpus_per_storage_node: float
    needed_gpus: int
    storage_nodes_needed: int
    sizing_withheld: bool
    def __init__(self, max_gpus: _Optional[int] = ..., at_least_gpus: _Optional[int] = ..., against: _Optional[str] = ..., tolerance: _Optional[float] = ..., summary: _Optional[str] = ..., points: _Optional[_Iterable[_Union[KneePoint, _Mapping]]] = ..., confirmed: bool = ..., supported: bool = ..., gpus_per_storage_node: _Optional[float] = ..., needed_gpus: _Optional[int] = ..., storage_nodes_needed: _Optional[int] = ..., sizing_withheld: bool = ...) -> None: ...

class StorageResult(_message.Message):
    __slots__ = ("target", "location", "storage_nodes", "facts", "engine", "totals", "sweep", "checkpoints", "emulated_step_s", "feeding", "ratios", "knee", "measured_nodes")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    STORAGE_NODES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    SWEEP_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    EMULATED_STEP_S_FIELD_NUMBER: _ClassVar[int]
    FEEDING_FIELD_NUMBER: _ClassVar[int]
    RATIOS_FIELD_NUMBER: _ClassVar[int]
    KNEE_FIELD_NUMBER: _ClassVar[int]
    MEASURED_NODES_FIELD_NUMBER: _ClassVar[int]
    target: str
    location: str
    storage_nodes: int
    facts: _containers.RepeatedScalarFieldContainer[str]
    engine: str
    totals: _containers.RepeatedCompositeFieldContainer[ReadPoint]
    sweep: _containers.RepeatedCompositeFieldContainer[ReadPoint]
    checkpoints: _containers.RepeatedCompositeFieldContainer[CheckpointPoint]
    emulated_step_s: float
    feeding: _containers.RepeatedCompositeFieldContainer[FeedPoint]
    ratios: _containers.RepeatedCompositeFieldContainer[RatioPoint]
    knee: Knee
    measured_nodes: str
    def __init__(self, target: _Optional[str] = ..., location: _Optional[str] = ..., storage_nodes: _Optional[int] = ..., facts: _Optional[_Iterable[str]] = ..., engine: _Optional[str] = ..., totals: _Optional[_Iterable[_Union[ReadPoint, _Mapping]]] = ..., sweep: _Optional[_Iterable[_Union[ReadPoint, _Mapping]]] = ..., checkpoints: _Optional[_Iterable[_Union[CheckpointPoint, _Mapping]]] = ..., emulated_step_s: _Optional[float] = ..., feeding: _Optional[_Iterable[_Union[FeedPoint, _Mapping]]] = ..., ratios: _Optional[_Iterable[_Union[RatioPoint, _Mapping]]] = ..., knee: _Optional[_Union[Knee, _Mapping]] = ..., measured_nodes: _Optional[str] = ...) -> None: ...

class StageResult(_message.Message):
    __slots__ = ("name", "scope", "unit", "verdict", "groups", "unconfirmed_nodes", "models", "unconfirmed_tasks", "next_round", "storage", "next_trials")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    UNCONFIRMED_NODES_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    UNCONFIRMED_TASKS_FIELD_NUMBER: _ClassVar[int]
    NEXT_ROUND_FIELD_NUMBER: _ClassVar[int]
    STORAGE_FIELD_NUMBER: _ClassVar[int]
    NEXT_TRIALS_FIELD_NUMBER: _ClassVar[int]
    name: str
    scope: str
    unit: str
    verdict: str
    groups: _containers.RepeatedCompositeFieldContainer[GroupResult]
    unconfirmed_nodes: _containers.RepeatedScalarFieldContainer[str]
    models: _containers.RepeatedCompositeFieldContainer[ModelResult]
    unconfirmed_tasks: _containers.RepeatedScalarFieldContainer[int]
    next_round: _containers.RepeatedCompositeFieldContainer[Pairing]
    storage: _containers.RepeatedCompositeFieldContainer[StorageResult]
    next_trials: _containers.RepeatedCompositeFieldContainer[StorageTrial]
    def __init__(self, name: _Optional[str] = ..., scope: _Optional[str] = ..., unit: _Optional[str] = ..., verdict: _Optional[str] = ..., groups: _Optional[_Iterable[_Union[GroupResult, _Mapping]]] = ..., unconfirmed_nodes: _Optional[_Iterable[str]] = ..., models: _Optional[_Iterable[_Union[ModelResult, _Mapping]]] = ..., unconfirmed_tasks: _Optional[_Iterable[int]] = ..., next_round: _Optional[_Iterable[_Union[Pairing, _Mapping]]] = ..., storage: _Optional[_Iterable[_Union[StorageResult, _Mapping]]] = ..., next_trials: _Optional[_Iterable[_Union[StorageTrial, _Mapping]]] = ...) -> None: ...

class FollowUp(_message.Message):
    __slots__ = ("earlier", "resolution", "text")
    EARLIER_FIELD_NUMBER: _ClassVar[int]
    RESOLUTION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    earlier: Finding
    resolution: str
    text: str
    def __init__(self, earlier: _Optional[_Union[Finding, _Mapping]] = ..., resolution: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Judgement(_message.Message):
    __slots__ = ("verdict", "summary", "rule", "findings", "notes", "stages", "retest_of", "follow_ups")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    RETEST_OF_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_UPS_FIELD_NUMBER: _ClassVar[int]
    verdict: str
    summary: str
    rule: str
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    stages: _containers.RepeatedCompositeFieldContainer[StageResult]
    retest_of: int
    follow_ups: _containers.RepeatedCompositeFieldContainer[FollowUp]
    def __init__(self, verdict: _Optional[str] = ..., summary: _Optional[str] = ..., rule: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ..., stages: _Optional[_Iterable[_Union[StageResult, _Mapping]]] = ..., retest_of: _Optional[int] = ..., follow_ups: _Optional[_Iterable[_Union[FollowUp, _Mapping]]] = ...) -> None: ...

class StageProgress(_message.Message):
    __slots__ = ("name", "workload", "state", "activity", "tasks", "tasks_ended", "fraction")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    TASKS_ENDED_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    workload: str
    state: str
    activity: str
    tasks: int
    tasks_ended: int
    fraction: float
    def __init__(self, name: _Optional[str] = ..., workload: _Optional[str] = ..., state: _Optional[str] = ..., activity: _Optional[str] = ..., tasks: _Optional[int] = ..., tasks_ended: _Optional[int] = ..., fraction: _Optional[float] = ...) -> None: ...

class RunSummary(_message.Message):
    __slots__ = ("id", "plan", "state", "created_at", "started_at", "ended_at", "verdict", "cluster", "nodes", "gpus", "cpu_devices", "simulated", "waiting_for", "stages", "estimated_s", "remaining_s")
    ID_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    CPU_DEVICES_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_S_FIELD_NUMBER: _ClassVar[int]
    REMAINING_S_FIELD_NUMBER: _ClassVar[int]
    id: int
    plan: str
    state: str
    created_at: float
    started_at: float
    ended_at: float
    verdict: str
    cluster: str
    nodes: int
    gpus: int
    cpu_devices: int
    simulated: bool
    waiting_for: str
    stages: _containers.RepeatedCompositeFieldContainer[StageProgress]
    estimated_s: float
    remaining_s: float
    def __init__(self, id: _Optional[int] = ..., plan: _Optional[str] = ..., state: _Optional[str] = ..., created_at: _Optional[float] = ..., started_at: _Optional[float] = ..., ended_at: _Optional[float] = ..., verdict: _Optional[str] = ..., cluster: _Optional[str] = ..., nodes: _Optional[int] = ..., gpus: _Optional[int] = ..., cpu_devices: _Optional[int] = ..., simulated: bool = ..., waiting_for: _Optional[str] = ..., stages: _Optional[_Iterable[_Union[StageProgress, _Mapping]]] = ..., estimated_s: _Optional[float] = ..., remaining_s: _Optional[float] = ...) -> None: ...

class PlannedTasks(_message.Message):
    __slots__ = ("stage", "title", "tasks", "nodes", "devices", "seconds")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    stage: str
    title: str
    tasks: int
    nodes: int
    devices: int
    seconds: float
    def __init__(self, stage: _Optional[str] = ..., title: _Optional[str] = ..., tasks: _Optional[int] = ..., nodes: _Optional[int] = ..., devices: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class RunPreview(_message.Message):
    __slots__ = ("run", "tasks", "notes", "learned")
    RUN_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    LEARNED_FIELD_NUMBER: _ClassVar[int]
    run: RunSummary
    tasks: _containers.RepeatedCompositeFieldContainer[PlannedTasks]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    learned: bool
    def __init__(self, run: _Optional[_Union[RunSummary, _Mapping]] = ..., tasks: _Optional[_Iterable[_Union[PlannedTasks, _Mapping]]] = ..., notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ..., learned: bool = ...) -> None: ...

class RunUpdate(_message.Message):
    __slots__ = ("run", "events")
    RUN_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    run: RunSummary
    events: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, run: _Optional[_Union[RunSummary, _Mapping]] = ..., events: _Optional[_Iterable[str]] = ...) -> None: ...

class TaskStatus(_message.Message):
    __slots__ = ("number", "stage", "purpose", "state", "nodes", "started_at", "ended_at", "message", "log", "title", "devices")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    PURPOSE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    number: int
    stage: str
    purpose: str
    state: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    started_at: float
    ended_at: float
    message: str
    log: str
    title: str
    devices: int
    def __init__(self, number: _Optional[int] = ..., stage: _Optional[str] = ..., purpose: _Optional[str] = ..., state: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., started_at: _Optional[float] = ..., ended_at: _Optional[float] = ..., message: _Optional[str] = ..., log: _Optional[str] = ..., title: _Optional[str] = ..., devices: _Optional[int] = ...) -> None: ...

class RunDetail(_message.Message):
    __slots__ = ("run", "judgement", "plan_text", "tasks")
    RUN_FIELD_NUMBER: _ClassVar[int]
    JUDGEMENT_FIELD_NUMBER: _ClassVar[int]
    PLAN_TEXT_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    run: RunSummary
    judgement: Judgement
    plan_text: str
    tasks: _containers.RepeatedCompositeFieldContainer[TaskStatus]
    def __init__(self, run: _Optional[_Union[RunSummary, _Mapping]] = ..., judgement: _Optional[_Union[Judgement, _Mapping]] = ..., plan_text: _Optional[str] = ..., tasks: _Optional[_Iterable[_Union[TaskStatus, _Mapping]]] = ...) -> None: ...

class NodeView(_message.Message):
    __slots__ = ("name", "labels", "healths", "utilization_percent", "temperature_c", "power_percent", "simulated")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    HEALTHS_FIELD_NUMBER: _ClassVar[int]
    UTILIZATION_PERCENT_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_C_FIELD_NUMBER: _ClassVar[int]
    POWER_PERCENT_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FIELD_NUMBER: _ClassVar[int]
    name: str
    labels: _containers.RepeatedScalarFieldContainer[str]
    healths: bytes
    utilization_percent: bytes
    temperature_c: bytes
    power_percent: bytes
    simulated: bool
    def __init__(self, name: _Optional[str] = ..., labels: _Optional[_Iterable[str]] = ..., healths: _Optional[bytes] = ..., utilization_percent: _Optional[bytes] = ..., temperature_c: _Optional[bytes] = ..., power_percent: _Optional[bytes] = ..., simulated: bool = ...) -> None: ...

class FleetUpdate(_message.Message):
    __slots__ = ("nodes", "removed_nodes", "findings_changed", "findings", "runs", "removed_runs", "alerts", "maintenance")
    NODES_FIELD_NUMBER: _ClassVar[int]
    REMOVED_NODES_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_RUNS_FIELD_NUMBER: _ClassVar[int]
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    MAINTENANCE_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeView]
    removed_nodes: _containers.RepeatedScalarFieldContainer[str]
    findings_changed: bool
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    runs: _containers.RepeatedCompositeFieldContainer[RunSummary]
    removed_runs: _containers.RepeatedScalarFieldContainer[int]
    alerts: _containers.RepeatedCompositeFieldContainer[Alert]
    maintenance: _containers.RepeatedCompositeFieldContainer[Maintenance]
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeView, _Mapping]]] = ..., removed_nodes: _Optional[_Iterable[str]] = ..., findings_changed: bool = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., runs: _Optional[_Iterable[_Union[RunSummary, _Mapping]]] = ..., removed_runs: _Optional[_Iterable[int]] = ..., alerts: _Optional[_Iterable[_Union[Alert, _Mapping]]] = ..., maintenance: _Optional[_Iterable[_Union[Maintenance, _Mapping]]] = ...) -> None: ...

class PastResult(_message.Message):
    __slots__ = ("subject", "stage", "title", "value", "peers_value", "unit", "state", "uuid")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PEERS_VALUE_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    UUID_FIELD_NUMBER: _ClassVar[int]
    subject: str
    stage: str
    title: str
    value: float
    peers_value: float
    unit: str
    state: str
    uuid: str
    def __init__(self, subject: _Optional[str] = ..., stage: _Optional[str] = ..., title: _Optional[str] = ..., value: _Optional[float] = ..., peers_value: _Optional[float] = ..., unit: _Optional[str] = ..., state: _Optional[str] = ..., uuid: _Optional[str] = ...) -> None: ...

class NodeResult(_message.Message):
    __slots__ = ("run", "judged_at", "results", "findings", "uuids")
    RUN_FIELD_NUMBER: _ClassVar[int]
    JUDGED_AT_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    UUIDS_FIELD_NUMBER: _ClassVar[int]
    run: int
    judged_at: float
    results: _containers.RepeatedCompositeFieldContainer[PastResult]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    uuids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, run: _Optional[int] = ..., judged_at: _Optional[float] = ..., results: _Optional[_Iterable[_Union[PastResult, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., uuids: _Optional[_Iterable[str]] = ...) -> None: ...

class NodeEvent(_message.Message):
    __slots__ = ("at", "text")
    AT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    at: float
    text: str
    def __init__(self, at: _Optional[float] = ..., text: _Optional[str] = ...) -> None: ...

class NodeDetail(_message.Message):
    __slots__ = ("status", "events", "processes", "results", "history", "notes", "log_events")
    class ProcessesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    LOG_EVENTS_FIELD_NUMBER: _ClassVar[int]
    status: NodeStatus
    events: _containers.RepeatedCompositeFieldContainer[NodeEvent]
    processes: _containers.ScalarMap[str, str]
    results: _containers.RepeatedCompositeFieldContainer[NodeResult]
    history: _containers.RepeatedCompositeFieldContainer[Frame]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    log_events: _containers.RepeatedCompositeFieldContainer[LogEvent]
    def __init__(self, status: _Optional[_Union[NodeStatus, _Mapping]] = ..., events: _Optional[_Iterable[_Union[NodeEvent, _Mapping]]] = ..., processes: _Optional[_Mapping[str, str]] = ..., results: _Optional[_Iterable[_Union[NodeResult, _Mapping]]] = ..., history: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ..., notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ..., log_events: _Optional[_Iterable[_Union[LogEvent, _Mapping]]] = ...) -> None: ...

class Series(_message.Message):
    __slots__ = ("unit", "values", "retest", "medians", "lows", "highs", "floor")
    UNIT_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    RETEST_FIELD_NUMBER: _ClassVar[int]
    MEDIANS_FIELD_NUMBER: _ClassVar[int]
    LOWS_FIELD_NUMBER: _ClassVar[int]
    HIGHS_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    unit: str
    values: _containers.RepeatedScalarFieldContainer[float]
    retest: _containers.RepeatedScalarFieldContainer[float]
    medians: _containers.RepeatedScalarFieldContainer[float]
    lows: _containers.RepeatedScalarFieldContainer[float]
    highs: _containers.RepeatedScalarFieldContainer[float]
    floor: float
    def __init__(self, unit: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ..., retest: _Optional[_Iterable[float]] = ..., medians: _Optional[_Iterable[float]] = ..., lows: _Optional[_Iterable[float]] = ..., highs: _Optional[_Iterable[float]] = ..., floor: _Optional[float] = ...) -> None: ...

class Template(_message.Message):
    __slots__ = ("name", "description", "text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    text: str
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Port(_message.Message):
    __slots__ = ("name", "link_layer", "active", "state", "rate_gbit_s", "excused")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LINK_LAYER_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RATE_GBIT_S_FIELD_NUMBER: _ClassVar[int]
    EXCUSED_FIELD_NUMBER: _ClassVar[int]
    name: str
    link_layer: str
    active: bool
    state: str
    rate_gbit_s: float
    excused: bool
    def __init__(self, name: _Optional[str] = ..., link_layer: _Optional[str] = ..., active: bool = ..., state: _Optional[str] = ..., rate_gbit_s: _Optional[float] = ..., excused: bool = ...) -> None: ...

class LogEvent(_message.Message):
    __slots__ = ("key", "at", "kind", "code", "pci", "origin", "text")
    KEY_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    PCI_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    key: str
    at: float
    kind: str
    code: int
    pci: str
    origin: str
    text: str
    def __init__(self, key: _Optional[str] = ..., at: _Optional[float] = ..., kind: _Optional[str] = ..., code: _Optional[int] = ..., pci: _Optional[str] = ..., origin: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class NodeHealth(_message.Message):
    __slots__ = ("findings", "notes", "ports", "ports_unread")
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    PORTS_UNREAD_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    ports: _containers.RepeatedCompositeFieldContainer[Port]
    ports_unread: bool
    def __init__(self, findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ..., ports: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., ports_unread: bool = ...) -> None: ...

class Alert(_message.Message):
    __slots__ = ("id", "node", "finding", "opened_at", "cleared_at", "acknowledged_at", "acknowledged_by", "comment", "earlier", "simulated")
    ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    OPENED_AT_FIELD_NUMBER: _ClassVar[int]
    CLEARED_AT_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_AT_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_BY_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FIELD_NUMBER: _ClassVar[int]
    id: int
    node: str
    finding: Finding
    opened_at: float
    cleared_at: float
    acknowledged_at: float
    acknowledged_by: str
    comment: str
    earlier: int
    simulated: bool
    def __init__(self, id: _Optional[int] = ..., node: _Optional[str] = ..., finding: _Optional[_Union[Finding, _Mapping]] = ..., opened_at: _Optional[float] = ..., cleared_at: _Optional[float] = ..., acknowledged_at: _Optional[float] = ..., acknowledged_by: _Optional[str] = ..., comment: _Optional[str] = ..., earlier: _Optional[int] = ..., simulated: bool = ...) -> None: ...

class Maintenance(_message.Message):
    __slots__ = ("node", "since", "until", "by", "reason")
    NODE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    node: str
    since: float
    until: float
    by: str
    reason: str
    def __init__(self, node: _Optional[str] = ..., since: _Optional[float] = ..., until: _Optional[float] = ..., by: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class AlertList(_message.Message):
    __slots__ = ("alerts", "maintenance", "more", "watched_nodes", "known_nodes")
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    MAINTENANCE_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    WATCHED_NODES_FIELD_NUMBER: _ClassVar[int]
    KNOWN_NODES_FIELD_NUMBER: _ClassVar[int]
    alerts: _containers.RepeatedCompositeFieldContainer[Alert]
    maintenance: _containers.RepeatedCompositeFieldContainer[Maintenance]
    more: bool
    watched_nodes: int
    known_nodes: int
    def __init__(self, alerts: _Optional[_Iterable[_Union[Alert, _Mapping]]] = ..., maintenance: _Optional[_Iterable[_Union[Maintenance, _Mapping]]] = ..., more: bool = ..., watched_nodes: _Optional[int] = ..., known_nodes: _Optional[int] = ...) -> None: ...

class RecordedNode(_message.Message):
    __slots__ = ("name", "inventory")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    name: str
    inventory: Inventory
    def __init__(self, name: _Optional[str] = ..., inventory: _Optional[_Union[Inventory, _Mapping]] = ...) -> None: ...

class GroupSetup(_message.Message):
    __slots__ = ("title", "hardware", "device_kind", "settings", "tasks")
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TITLE_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_KIND_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    title: str
    hardware: str
    device_kind: str
    settings: _containers.ScalarMap[str, str]
    tasks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, title: _Optional[str] = ..., hardware: _Optional[str] = ..., device_kind: _Optional[str] = ..., settings: _Optional[_Mapping[str, str]] = ..., tasks: _Optional[_Iterable[int]] = ...) -> None: ...

class StageSetup(_message.Message):
    __slots__ = ("name", "workload", "options", "groups", "noise")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class NoiseEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    name: str
    workload: str
    options: _containers.ScalarMap[str, str]
    groups: _containers.RepeatedCompositeFieldContainer[GroupSetup]
    noise: _containers.ScalarMap[str, float]
    def __init__(self, name: _Optional[str] = ..., workload: _Optional[str] = ..., options: _Optional[_Mapping[str, str]] = ..., groups: _Optional[_Iterable[_Union[GroupSetup, _Mapping]]] = ..., noise: _Optional[_Mapping[str, float]] = ...) -> None: ...

class RunRecord(_message.Message):
    __slots__ = ("run", "judgement", "nodes", "stages", "network")
    class NetworkEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RUN_FIELD_NUMBER: _ClassVar[int]
    JUDGEMENT_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    run: RunSummary
    judgement: Judgement
    nodes: _containers.RepeatedCompositeFieldContainer[RecordedNode]
    stages: _containers.RepeatedCompositeFieldContainer[StageSetup]
    network: _containers.ScalarMap[str, str]
    def __init__(self, run: _Optional[_Union[RunSummary, _Mapping]] = ..., judgement: _Optional[_Union[Judgement, _Mapping]] = ..., nodes: _Optional[_Iterable[_Union[RecordedNode, _Mapping]]] = ..., stages: _Optional[_Iterable[_Union[StageSetup, _Mapping]]] = ..., network: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Trial(_message.Message):
    __slots__ = ("stage", "task", "purpose", "subject", "unit", "outcome", "iterations", "indices", "values", "ended_at_s", "readings", "frames")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    PURPOSE_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_S_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    stage: str
    task: int
    purpose: str
    subject: str
    unit: str
    outcome: Outcome
    iterations: int
    indices: _containers.RepeatedScalarFieldContainer[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    ended_at_s: _containers.RepeatedScalarFieldContainer[float]
    readings: int
    frames: _containers.RepeatedCompositeFieldContainer[Frame]
    def __init__(self, stage: _Optional[str] = ..., task: _Optional[int] = ..., purpose: _Optional[str] = ..., subject: _Optional[str] = ..., unit: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ..., iterations: _Optional[int] = ..., indices: _Optional[_Iterable[int]] = ..., values: _Optional[_Iterable[float]] = ..., ended_at_s: _Optional[_Iterable[float]] = ..., readings: _Optional[int] = ..., frames: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("subject", "findings", "devices", "versions", "plan_text", "nodes", "cluster", "trials", "log_events", "alerts", "seen", "adapters", "hosts", "topology")
    class VersionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    PLAN_TEXT_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    LOG_EVENTS_FIELD_NUMBER: _ClassVar[int]
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    ADAPTERS_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
    subject: str
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    devices: _containers.RepeatedCompositeFieldContainer[Device]
    versions: _containers.ScalarMap[str, str]
    plan_text: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    cluster: str
    trials: _containers.RepeatedCompositeFieldContainer[Trial]
    log_events: _containers.RepeatedCompositeFieldContainer[LogEvent]
    alerts: _containers.RepeatedCompositeFieldContainer[Alert]
    seen: _containers.RepeatedCompositeFieldContainer[Finding]
    adapters: _containers.RepeatedCompositeFieldContainer[Adapter]
    hosts: _containers.RepeatedScalarFieldContainer[str]
    topology: _containers.RepeatedCompositeFieldContainer[Switch]
    def __init__(self, subject: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., devices: _Optional[_Iterable[_Union[Device, _Mapping]]] = ..., versions: _Optional[_Mapping[str, str]] = ..., plan_text: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., cluster: _Optional[str] = ..., trials: _Optional[_Iterable[_Union[Trial, _Mapping]]] = ..., log_events: _Optional[_Iterable[_Union[LogEvent, _Mapping]]] = ..., alerts: _Optional[_Iterable[_Union[Alert, _Mapping]]] = ..., seen: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., adapters: _Optional[_Iterable[_Union[Adapter, _Mapping]]] = ..., hosts: _Optional[_Iterable[str]] = ..., topology: _Optional[_Iterable[_Union[Switch, _Mapping]]] = ...) -> None: ...

class PartList(_message.Message):
    __slots__ = ("run", "parts", "others")
    RUN_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    run: RunSummary
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    others: _containers.RepeatedCompositeFieldContainer[Finding]
    def __init__(self, run: _Optional[_Union[RunSummary, _Mapping]] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., others: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ...) -> None: ...

class Spread(_message.Message):
    __slots__ = ("mean", "p50", "p95", "most")
    MEAN_FIELD_NUMBER: _ClassVar[int]
    P50_FIELD_NUMBER: _ClassVar[int]
    P95_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    mean: float
    p50: float
    p95: float
    most: float
    def __init__(self, mean: _Optional[float] = ..., p50: _Optional[float] = ..., p95: _Optional[float] = ..., most: _Optional[float] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("source", "nodes", "gpus", "cpu_devices", "seconds", "covered_share", "simulated", "gpu_model", "utilization", "idle_share", "memory_used", "memory_activity", "host_cpu", "host_memory", "power_w", "pcie_to_device_b_s", "pcie_to_host_b_s", "nvlink_sent_b_s", "energy_j", "rdma_sent_b_s", "network_sent_b_s", "storage_read_b_s", "storage_written_b_s", "remarks", "stages")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    CPU_DEVICES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    COVERED_SHARE_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    UTILIZATION_FIELD_NUMBER: _ClassVar[int]
    IDLE_SHARE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    HOST_CPU_FIELD_NUMBER: _ClassVar[int]
    HOST_MEMORY_FIELD_NUMBER: _ClassVar[int]
    POWER_W_FIELD_NUMBER: _ClassVar[int]
    PCIE_TO_DEVICE_B_S_FIELD_NUMBER: _ClassVar[int]
    PCIE_TO_HOST_B_S_FIELD_NUMBER: _ClassVar[int]
    NVLINK_SENT_B_S_FIELD_NUMBER: _ClassVar[int]
    ENERGY_J_FIELD_NUMBER: _ClassVar[int]
    RDMA_SENT_B_S_FIELD_NUMBER: _ClassVar[int]
    NETWORK_SENT_B_S_FIELD_NUMBER: _ClassVar[int]
    STORAGE_READ_B_S_FIELD_NUMBER: _ClassVar[int]
    STORAGE_WRITTEN_B_S_FIELD_NUMBER: _ClassVar[int]
    REMARKS_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    source: str
    nodes: int
    gpus: int
    cpu_devices: int
    seconds: float
    covered_share: float
    simulated: bool
    gpu_model: str
    utilization: Spread
    idle_share: float
    memory_used: Spread
    memory_activity: Spread
    host_cpu: Spread
    host_memory: Spread
    power_w: Spread
    pcie_to_device_b_s: float
    pcie_to_host_b_s: float
    nvlink_sent_b_s: float
    energy_j: float
    rdma_sent_b_s: float
    network_sent_b_s: float
    storage_read_b_s: float
    storage_written_b_s: float
    remarks: _containers.RepeatedScalarFieldContainer[str]
    stages: _containers.RepeatedCompositeFieldContainer[StageResult]
    def __init__(self, source: _Optional[str] = ..., nodes: _Optional[int] = ..., gpus: _Optional[int] = ..., cpu_devices: _Optional[int] = ..., seconds: _Optional[float] = ..., covered_share: _Optional[float] = ..., simulated: bool = ..., gpu_model: _Optional[str] = ..., utilization: _Optional[_Union[Spread, _Mapping]] = ..., idle_share: _Optional[float] = ..., memory_used: _Optional[_Union[Spread, _Mapping]] = ..., memory_activity: _Optional[_Union[Spread, _Mapping]] = ..., host_cpu: _Optional[_Union[Spread, _Mapping]] = ..., host_memory: _Optional[_Union[Spread, _Mapping]] = ..., power_w: _Optional[_Union[Spread, _Mapping]] = ..., pcie_to_device_b_s: _Optional[float] = ..., pcie_to_host_b_s: _Optional[float] = ..., nvlink_sent_b_s: _Optional[float] = ..., energy_j: _Optional[float] = ..., rdma_sent_b_s: _Optional[float] = ..., network_sent_b_s: _Optional[float] = ..., storage_read_b_s: _Optional[float] = ..., storage_written_b_s: _Optional[float] = ..., remarks: _Optional[_Iterable[str]] = ..., stages: _Optional[_Iterable[_Union[StageResult, _Mapping]]] = ...) -> None: ...
