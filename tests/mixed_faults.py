"""A simulated fleet with every fault in it, and what `acceptance` has to say of each."""

import random
from dataclasses import dataclass

from seatrial_collector.plans import template_text
from seatrial_simulator.fleet import node_names
from seatrial_simulator.network import leaf_switches
from tests.rig import fault_options

LEAST_NODES = 32
_LARGE_FLEET_NODES = 128
_NODES_PER_COPY = 160
# (The fault, the subject to be named, its kind, its cause.) A replaced card is not to be named at all.
_ON_NODES = (
    ("slow:{card}=0.15", "{card}", "slow", "unexplained"),
    ("thermal:{card}", "{card}", "thermal", "heat"),
    ("power:{card}", "{card}", "slow", "power_limit"),
    ("clocks:{card}", "{card}", "slow", "low_clocks"),
    ("pcie:{card}", "{card}", "slow", "pcie"),
    ("ecc:{card}", "{card}", "slow", "memory_errors"),
    ("busy:{card}", "{card}", "busy", "other_process"),
    ("decay:{card}", "{card}", "thermal", "heat"),  # the health checks see its slowdown, which is graver
    ("corrupt:{card}", "{card}", "corrupt", None),
    ("corrupt:{card}=steady", "{card}", "corrupt", None),
    ("memory:{card}", "{card}", "memory", None),
    ("crash:{card}", "{card}", "crash", None),
    ("hang:{card}", "{card}", "hang", None),
    ("xid:{card}", "{card}", "xid", None),
    ("offline:{node}", "{node}", "offline", None),
    ("nvlink:{card}", "{card}", "link", None),
    ("link:{node}", "{node}", "link", None),
    ("link:{card}", "{node}", "link", None),
    ("link:{node}=1", "{node}", "link", None),
    ("replaced:{card}", None, None, None),
)


@dataclass(frozen=True)
class Culprit:
    fault: str
    subject: str
    kind: str
    cause: str | None


class Mix:
    """No node has two faults, nor one of its own under a bad uplink."""

    def __init__(self, nodes, gpus, seed):
        self.nodes, self.gpus, self.seed = nodes, gpus, seed
        self.faults, self.culprits = [], []
        large = nodes >= _LARGE_FLEET_NODES
        self.nodes_per_switch = 8 if large else 4
        copies, draws = max(1, nodes // _NODES_PER_COPY), random.Random(seed)
        switches = leaf_switches(node_names(nodes), self.nodes_per_switch)
        whole = [switch for switch in switches if len(switch.hosts) == self.nodes_per_switch]
        # A small fleet has too few sound nodes to spare a second switch's.
        losses = (0.5, 1) * copies if large else (0.5,)
        bad = draws.sample(whole, len(losses))
        for switch, loss in zip(bad, losses, strict=True):
            self._add(f"link:{switch.name}={loss}", f"switch:{switch.name}", "link", None)
        others = [host for switch in switches if switch not in bad for host in switch.hosts]
        cases = _ON_NODES * copies
        for node, (fault, subject, kind, cause) in zip(draws.sample(others, len(cases)), cases, strict=True):
            place = {"node": node, "card": f"{node}/gpu{draws.randrange(gpus)}"}
            self._add(fault.format(**place), subject and subject.format(**place), kind, cause)

    def _add(self, fault, subject, kind, cause):
        self.faults.append(fault)
        if subject:
            self.culprits.append(Culprit(fault, subject, kind, cause))

    def command(self, rig, soak_minutes=None):
        plan = "acceptance"
        if soak_minutes:
            text, soak = template_text(plan), 'workload = "soak"\n'
            assert soak in text
            plan = rig.plan(text.replace(soak, f"{soak}parameters = {{ minutes = {soak_minutes} }}\n"))
        fleet = ("--nodes", self.nodes, "--gpus", self.gpus, "--nodes-per-switch", self.nodes_per_switch)
        faults = fault_options(*self.faults)
        return "simulate", *fleet, "--seed", self.seed, "--speed", 1000, "--plan", plan, *faults

    def mistakes(self, findings):
        """The misses, and the findings that no fault calls for: a line each."""
        # With faulty nodes left out, the largest model job cannot run. That accuses nobody.
        left = [f for f in findings if (f["subject"], f["kind"]) != ("fleet", "too_few_nodes")]
        misses = []
        for culprit in self.culprits:
            due = (culprit.subject, culprit.kind, culprit.cause)
            # A soak at a thousand times real time may be over before the health checks have looked.
            right = (due, (due[0], "decay", due[2])) if culprit.fault.startswith("decay") else (due,)
            if named := next((f for f in left if (f["subject"], f["kind"], f.get("cause")) in right), None):
                left.remove(named)
            else:
                misses.append(f"{culprit.fault}: expected {_label(*due)}")
        return misses, [
            f"{_label(f['subject'], f['kind'], f.get('cause'))} in {f.get('stage')}: {f['reason']}"
            for f in left
        ]


def _label(subject, kind, cause):
    return f"{subject} {kind}" + (f" ({cause})" if cause else "")
