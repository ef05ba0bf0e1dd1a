import os
import socket
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from seatrial_analysis.errors import InputError
from seatrial_workloads.nccl_log import NcclLog
from seatrial_workloads.network import (
    ALLOWED_VARIABLES,
    address_of,
    check_environment,
    check_interface,
    interface_of,
)

# In the forms of public logs of NCCL 2.12 to 2.30, with other host names.
PREFIX = "gpu001:1080641:1080851 [0] "
SOCKET_LOG = f"""\
{PREFIX}NCCL INFO NET/Plugin: Could not find: libnccl-net.so. Using internal net plugin.
{PREFIX}NCCL INFO NET/IB : No device found.
{PREFIX}NCCL INFO NET/Socket : Using [0]eth0:172.17.0.2<0>
{PREFIX}NCCL INFO Using non-device net plugin version 0
{PREFIX}NCCL INFO Using network Socket
"""
IB_LOG = f"""\
{PREFIX}NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eno1np0:172.18.62.6<0>
{PREFIX}NCCL INFO Using network IB
"""
EFA_LOG = f"""\
{PREFIX}NCCL INFO NET/OFI Selected Provider is efa (found 32 nics)
{PREFIX}NCCL INFO Using network AWS Libfabric
"""
WARNING = f"[2025-09-09 23:51:24] {PREFIX}transport/shm.cc:590 NCCL WARN Cuda failure 217\n"


def test_tuning_variables_pass():
    variables = {
        "NCCL_IB_HCA": "=mlx5_0:1,mlx5_1:1",
        "NCCL_SOCKET_IFNAME": "^docker0,lo",
        "NCCL_ALGO": "ring;allreduce:tree",
        "NCCL_NET": "AWS Libfabric",
        "NCCL_IB_ADDR_RANGE": "10.1.0.0/16",
    }
    assert check_environment(variables | {"NCCL_IB_TC": 106}) == variables | {"NCCL_IB_TC": "106"}


@pytest.mark.parametrize(
    "name",
    [
        *("NCCL_NET_PLUGIN", "NCCL_TUNER_PLUGIN", "NCCL_PROFILER_PLUGIN", "NCCL_ENV_PLUGIN"),
        *("NCCL_DEBUG_FILE", "NCCL_TOPO_FILE", "NCCL_TOPO_DUMP_FILE", "NCCL_GRAPH_FILE", "NCCL_CONF_FILE"),
        *("NCCL_COMM_ID", "NCCL_RAS_ADDR", "LD_PRELOAD", "PYTHONPATH", "nccl_algo", "NCCL_ALGO\n", ""),
    ],
)
def test_other_variables_are_for_the_agents_own_environment(name):
    with pytest.raises(InputError, match=r"^.*set it in the agent's own environment$"):
        check_environment({name: "x"})


def test_nothing_allowed_names_a_file_or_a_library():
    assert not [name for name in ALLOWED_VARIABLES if name.endswith(("FILE", "PLUGIN", "PATH", "DIR", "LIB"))]


@pytest.mark.parametrize("value", ["/tmp/x.so", "$(id)", "a\n", "a\0b", "", "x" * 300, 1.5, None, ["IB"]])
def test_a_value_must_be_plain(value):
    with pytest.raises(InputError, match="NCCL_NET should be a plain value"):
        check_environment({"NCCL_NET": value})


def test_an_interface_is_one_name():
    names = ["", "ib0", "enp41s0f0np0", "bond0.100", "eth0:1"]
    assert list(map(check_interface, names)) == names
    for name in ("eth0,eth1", "^lo", "=eth0", "../x", "eth0\n", "x" * 16):
        with pytest.raises(InputError, match="should be one name"):
            check_interface(name)


def test_interfaces_are_found_by_name_and_by_address(monkeypatch):
    four, six = socket.AF_INET, socket.AF_INET6
    table = {
        "eth0": [(six, "2001:db8::5"), (four, "192.0.2.5")],
        "ib0": [(six, "fe80::1%ib0"), (six, "2001:db8::6")],
        "down0": [(psutil.AF_LINK, "02:00:00:00:00:01")],
    }
    found = {name: [SimpleNamespace(family=f, address=a) for f, a in rows] for name, rows in table.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: found)
    assert (address_of("eth0"), address_of("ib0")) == ("192.0.2.5", "2001:db8::6")
    assert list(map(interface_of, ["2001:db8::5", "fe80::1%ib0", "127.0.1.1"])) == ["eth0", "ib0", "lo"]
    with pytest.raises(InputError, match=r"no interface 'down0' with an address; it has eth0, ib0$"):
        address_of("down0")
    with pytest.raises(InputError, match=r"no interface holds 192\.0\.2\.9"):
        interface_of("192.0.2.9")


@pytest.mark.parametrize(
    ("text", "network"), [(SOCKET_LOG, "Socket"), (IB_LOG, "IB"), (EFA_LOG, "AWS Libfabric")]
)
def test_the_network_is_read_from_nccls_log_and_only_warnings_are_passed_on(text, network, capsys):
    environment = {"NCCL_DEBUG": "WARN", "NCCL_DEBUG_SUBSYS": "COLL"}
    log = NcclLog(environment)
    assert (environment["NCCL_DEBUG"], environment["NCCL_DEBUG_SUBSYS"]) == ("INFO", "INIT")
    with Path(environment["NCCL_DEBUG_FILE"]).open("w") as file:  # as NCCL opens it
        print(text[:-2], end="", file=file, flush=True)
        assert log.read() is None  # half a line
        print(text[-2:], WARNING, sep="\n", end="", file=file, flush=True)
        assert log.read() == log.read() == network
    assert capsys.readouterr().err == WARNING


def test_an_operators_own_log_settings_are_kept(tmp_path, capsys):
    pattern = f"{tmp_path}/nccl.%h.%p"
    environment = {"NCCL_DEBUG": "info", "NCCL_DEBUG_SUBSYS": "NET", "NCCL_DEBUG_FILE": pattern}
    log = NcclLog(environment)
    assert environment == {"NCCL_DEBUG": "info", "NCCL_DEBUG_SUBSYS": "NET,INIT", "NCCL_DEBUG_FILE": pattern}
    assert log.read() is None
    (tmp_path / f"nccl.{socket.gethostname().split('.')[0]}.{os.getpid()}").write_text(IB_LOG)
    assert log.read() == "IB"
    assert capsys.readouterr().err == IB_LOG


def test_a_log_that_goes_to_standard_error_is_not_copied_into_itself(capfd):
    os.write(2, WARNING.encode())
    assert NcclLog({"NCCL_DEBUG_FILE": "/dev/stderr"}).read() is None
    assert capfd.readouterr().err == WARNING
