"""The health of the whole node: `seatrial check`, and an idle check under a private collector and agent."""

import os
import re
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from gpu_checks.bench import last_words, require
from seatrial_analysis.findings import State
from seatrial_analysis.inventory import DeviceKind
from seatrial_cli.local import is_listening, local_address
from seatrial_cli.spawning import wait_until
from seatrial_proto.channels import Endpoint
from seatrial_proto.client import Client
from seatrial_workloads.catalogue import Unsupported

SEATRIAL = ("-m", "seatrial_cli")
OUR_DEFECTS = ("the check failed", "is not working: it failed with")
CANNOT_SEE_ITSELF = re.compile(r"gives way: (process \d+ is on the card|the driver does not show.*)")
NODE = "gpu-check"
AT_ONCE = ("--idle-check-hours=0.0001", "--idle-minutes=0")
BASELINE_PLAN = """
[[stages]]
workload = "matmul"
ramp_seconds = 0
parameters = { iterations = 10, iteration_seconds = 0.25, warmup_seconds = 2 }
"""


@contextmanager
def private_home():
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        patch.dict(os.environ, SEATRIAL_HOME=home),
    ):
        yield Path(home)


def check_node(bench):
    """Warnings, and what a container or a user may not read, are shown but are no failure."""
    with private_home():
        _, result = bench.json_of(60, *SEATRIAL, "check", "--json", f"--system-root={bench.system_root}")
    findings = result["findings"]
    said = [f"{each['subject']}: {each['state']}, {each['reason']}" for each in findings]
    detail = "; ".join([result["summary"].rstrip("."), *said])
    require(all(each["state"] != State.FAULTY for each in findings), detail)
    require(not any(words in detail for words in OUR_DEFECTS), detail)
    require(result["gpus"] == sum(d.kind is DeviceKind.GPU for d in bench.inventory.devices), detail)
    return detail


def check_idle_check(bench):
    bench.require_gpu()
    if bench.device.exclusive:
        raise Unsupported("cards in exclusive mode get no idle checks")
    bench.require_process_list()
    with ExitStack() as stack:
        log_path = stack.enter_context(private_home()) / "daemons.log"
        log = stack.enter_context(log_path.open("a"))

        def wait_for(condition, wanted_s, what):
            came = wait_until(condition, bench.allow_s(wanted_s))
            require(came, f"no {what}; the log ends: {last_words(log_path.read_text())}")

        def results():
            return [event.text for event in client.node(NODE).events if "idle check of" in event.text]

        def gave_way():
            return CANNOT_SEE_ITSELF.findall(log_path.read_text())

        stack.enter_context(bench.python(*SEATRIAL, "collector", *AT_ONCE, log=log))
        wait_for(is_listening, 20, "collector")
        client = stack.enter_context(Client(Endpoint(local_address())))
        agent = (f"--name={NODE}", f"--gpus={bench.device.uuid}", f"--system-root={bench.system_root}")
        stack.enter_context(bench.python(*SEATRIAL, "agent", *agent, log=log))
        wait_for(lambda: any(node.online and node.inventory for node in client.nodes()), 30, "agent")
        run = client.start_run(BASELINE_PLAN).id
        wait_for(lambda: client.run(run).run.state.ended, 60, "end of the baseline's run")
        if findings := [each for each in client.run(run).judgement.findings if each.uuid]:
            detail = f"the card has no baseline: {'; '.join(each.reason for each in findings)}"
            require(all(each.state is State.WARNING for each in findings), detail)
            raise Unsupported(detail)
        wait_for(lambda: results() or gave_way(), 45, "idle check")
        if not results():
            raise Unsupported(
                f"it gave way: {gave_way()[0]}, as in a container without the host's process ids"
            )
        result = results()[0]
    require("TFLOPS" in result, result)
    return result


CHECKS = {"seatrial check": check_node, "idle check": check_idle_check}
