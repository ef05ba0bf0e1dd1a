"""What a plan may say of the network, and this node's interfaces. Needs no torch."""

import ipaddress
import re
import socket
from collections.abc import Mapping

import psutil

from seatrial_analysis.errors import InputError

# Only tuning: none of these names a library, a file, or an address to connect to or listen on.
_TUNING = """
    ALGO BUFFSIZE CGA_CLUSTER_SIZE CHECK_POINTERS COLLNET_ENABLE COLLNET_NODE_THRESHOLD CROSS_NIC
    CTA_POLICY CUMEM_ENABLE CUMEM_HOST_ENABLE DEBUG DEBUG_SUBSYS DMABUF_ENABLE GDR_FLUSH_DISABLE
    GRAPH_MIXING_SUPPORT GRAPH_REGISTER IB_ADAPTIVE_ROUTING IB_ADDR_FAMILY IB_ADDR_RANGE IB_AR_THRESHOLD
    IB_DISABLE IB_ECE_ENABLE IB_FIFO_TC IB_GID_INDEX IB_HCA IB_MERGE_NICS IB_MERGE_VFS
    IB_PCI_RELAXED_ORDERING IB_PKEY IB_QPS_PER_CONNECTION IB_RETRY_CNT IB_ROCE_VERSION_NUM
    IB_ROUTABLE_FLID_GID_INDEX IB_SL IB_SPLIT_DATA_ON_QPS IB_TC IB_TIMEOUT IB_USE_INLINE
    IGNORE_CPU_AFFINITY IGNORE_DISABLED_P2P LAUNCH_MODE LL128_BUFFSIZE LL_BUFFSIZE LOCAL_REGISTER
    MAX_CTAS MAX_NCHANNELS MAX_P2P_NCHANNELS MIN_CTAS MIN_NCHANNELS MIN_P2P_NCHANNELS MNNVL_ENABLE
    NCHANNELS_PER_NET_PEER NET NET_GDR_C2C NET_GDR_LEVEL NET_GDR_READ NET_MERGE_LEVEL NET_SHARED_BUFFERS
    NET_SHARED_COMMS NSOCKS_PERTHREAD NTHREADS NVB_DISABLE NVLS_CHUNKSIZE NVLS_ENABLE
    NVLSTREE_MAX_CHUNKSIZE OOB_NET_ENABLE OOB_NET_IFNAME P2P_DIRECT_DISABLE P2P_DISABLE P2P_LEVEL
    P2P_LL_THRESHOLD P2P_NET_CHUNKSIZE P2P_NVL_CHUNKSIZE P2P_PCI_CHUNKSIZE P2P_PXN_LEVEL PROTO PXN_C2C
    PXN_DISABLE RAS_ENABLE RUNTIME_CONNECT SHM_DISABLE SOCKET_FAMILY SOCKET_IFNAME SOCKET_NTHREADS
    SOCKET_RETRY_CNT SOCKET_RETRY_SLEEP_MSEC WIN_ENABLE
"""
ALLOWED_VARIABLES = frozenset(f"NCCL_{name}" for name in _TUNING.split())
_PLAIN_VALUE = re.compile(r"[\w ,.:;=^+-]{1,256}", re.ASCII)
_ADDRESS_RANGE = re.compile(r"[0-9a-fA-F.:]{2,45}/[0-9]{1,3}")
_INTERFACE = re.compile(r"\w[\w.:-]{0,14}", re.ASCII)


def check_environment(variables: Mapping[str, object]) -> dict[str, str]:
    """The variables as text; whole numbers are taken too. Raises InputError."""
    checked = {}
    for name, value in variables.items():
        if name not in ALLOWED_VARIABLES:
            raise InputError(
                f"a plan may set only NCCL's tuning variables, and {name!r:.60} is not among them: "
                "set it in the agent's own environment"
            )
        text = str(int(value)) if isinstance(value, int) else value
        pattern = _ADDRESS_RANGE if name == "NCCL_IB_ADDR_RANGE" else _PLAIN_VALUE
        if not isinstance(text, str) or not pattern.fullmatch(text):
            raise InputError(f"{name} should be a plain value, not {value!r:.60}")
        checked[name] = text
    return checked


def check_interface(name: str) -> str:
    """Only its form: each node has its own interfaces. Empty means none. Raises InputError."""
    if name and not _INTERFACE.fullmatch(name):
        raise InputError(f"the interface should be one name, such as 'eth0' or 'ib0', not {name!r:.60}")
    return name


def interfaces() -> dict[str, list[str]]:
    """The addresses that other nodes could use, IPv4 first, of each interface that has any."""
    found = {}
    for name, entries in psutil.net_if_addrs().items():
        addresses = [each.address for each in entries if each.family == socket.AF_INET]
        # A link-local address means nothing without a zone, which differs between nodes.
        addresses += [e.address for e in entries if e.family == socket.AF_INET6 and "%" not in e.address]
        if addresses:
            found[name] = addresses
    return found


def address_of(interface: str) -> str:
    """Raises InputError."""
    known = interfaces()
    if interface not in known:
        there = ", ".join(sorted(known))
        raise InputError(f"this node has no interface {interface!r} with an address; it has {there}")
    return known[interface][0]


def interface_of(address: str) -> str:
    """The interface that holds one of this node's addresses. Raises InputError."""
    plain, _, zone = address.partition("%")
    known = interfaces()
    if name := zone or next((name for name, addresses in known.items() if plain in addresses), None):
        return name
    if ipaddress.ip_address(plain).is_loopback:
        return "lo"
    raise InputError(f"no interface holds {address}; name one of {', '.join(sorted(known))} in the plan")
