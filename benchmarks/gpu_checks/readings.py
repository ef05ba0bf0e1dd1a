"""What the agent reads of the cards through NVML, and what `doctor` finds."""

import time
from dataclasses import asdict

from gpu_checks.bench import nvml_children, require
from seatrial_agent.health.card_probe import CardProbe
from seatrial_agent.health.catalogue import PROBES
from seatrial_agent.health.probe import Look, Memory
from seatrial_agent.readiness import check_machine
from seatrial_analysis.checks import CheckStatus
from seatrial_analysis.gpus import find_gpu
from seatrial_workloads.catalogue import Unsupported
from seatrial_workloads.protocol import Alive


def check_inventory(bench):
    problems = [f"{d.uuid}: {d.problem}" for d in bench.inventory.devices if d.problem]
    require(not problems, ", ".join(problems))
    device, versions = bench.device, bench.inventory.versions
    detail = f"{len(bench.devices)} x {device.model}, torch {versions.get('torch')}"
    if not bench.on_gpu:
        return detail
    absent = [name for name in ("pci", "memory_bytes", "compute_capability") if not getattr(device, name)]
    require(not absent, f"{detail}: no {', '.join(absent)}")
    catalogued = "catalogued" if find_gpu(device.model) else "not catalogued"
    return f"{detail}, driver {versions.get('driver')}, {catalogued}"


def check_doctor(bench):
    checks = bench.runner.run(check_machine(bench.machine, torch_timeout_s=bench.allow_s(60)))
    failed = [check.detail for check in checks if check.status is CheckStatus.FAILED]
    require(not failed, "; ".join(failed))
    return "; ".join(check.detail for check in checks if check.name == "torch")


def check_busy_probe(bench):
    before = bench.ask(bench.machine.busy_devices()).get(bench.device.uuid)
    require(before is None, f"busy before any load: {before}")
    with bench.load():
        reason = bench.ask(bench.machine.busy_devices()).get(bench.device.uuid)
    if not bench.on_gpu:
        require(reason is None, f"a CPU device was called busy: {reason}")
        return "CPU devices are shared, and never busy"
    require(reason, "a loaded card was not seen as busy")
    return reason


def check_idle_signs(bench):
    """An idle check starts on a card that shows no process and no use, and must then see its own worker."""
    bench.require_gpu()
    bench.require_process_list()
    with bench.load() as worker:
        listed = bench.ask(bench.machine.processes()).get(bench.device.uuid)
    require(listed is not None, "the card's processes cannot be listed")
    # The driver lists a process for a moment after it has gone.
    until_s = time.monotonic() + bench.allow_s(10)
    while (sample := bench.sample()).process_count != 0 or sample.utilization_percent:
        detail = (
            f"{sample.process_count} processes and {sample.utilization_percent}% use after the load ended"
        )
        require(time.monotonic() < until_s, detail)
        time.sleep(0.5)
    if listed != [worker.process.pid]:
        raise Unsupported(
            f"the driver lists {listed} for worker {worker.process.pid}, as in a container without the "
            "host's process ids: idle checks would always give way"
        )
    return "the driver lists our worker, and then shows the card idle"


def check_telemetry(bench):
    with bench.load() as worker:
        bench.ask(bench.machine.sample())  # some readings are differences, or averages over a second
        worker.until(Alive)
        sample = bench.sample()
    require((sample.utilization_percent or 0) > 50, f"{sample.utilization_percent}% used under load")
    if not bench.on_gpu:
        return f"{sample.utilization_percent:.0f}% used under load"
    require(sample.temperature_c and sample.power_w and sample.sm_clock_mhz, f"incomplete: {sample}")
    return (
        f"{sample.utilization_percent:.0f}% used, {sample.power_w:.0f} W, {sample.temperature_c:.0f} C, "
        f"{sample.sm_clock_mhz} MHz, PCIe gen {sample.pcie_generation} x{sample.pcie_width}"
    )


def check_health(bench):
    probes = [probe(Memory()) for probe in PROBES if issubclass(probe, CardProbe)]
    findings = watch_health(bench, probes, "idle")
    with bench.load():
        findings += watch_health(bench, probes, "under load")
    require(
        not findings, "; ".join(dict.fromkeys(f"{f.pci or 'node'}: {f.state}, {f.reason}" for f in findings))
    )
    if not bench.on_gpu:
        return f"{len(probes)} GPU probes say nothing of CPU devices"
    silent = [d.uuid for d in bench.devices if d.uuid not in bench.machine.vitals()]
    require(not silent, f"no vitals of {', '.join(silent)}")
    return f"{len(probes)} probes find nothing, idle or under load"


def watch_health(bench, probes, label):
    """Samples for five seconds, as the agent does, and prints what the probes were given."""
    frames, times_ms, findings = [], [], []
    cpu_before_s = nvml_child_cpu_s()
    for _ in range(5):
        time.sleep(1 if bench.on_gpu else 0.1)
        started_s = time.monotonic()
        frames.append(bench.ask(bench.machine.sample()))
        times_ms.append(1000 * (time.monotonic() - started_s))
        require(frames[-1].error is None, frames[-1].error)
        cards = bench.machine.vitals()
        look = Look(time.monotonic(), time.time(), bench.system_root, bench.inventory, frames[-3:], cards)
        sights = [probe.look(look) for probe in probes]
        findings += [finding for sight in sights for finding in sight.findings]
    cost = f", and {1000 * (nvml_child_cpu_s() - cpu_before_s) / 5:.0f} ms of the NVML child's CPU time"
    print(f"  {label}: a sample takes {min(times_ms):.1f} to {max(times_ms):.1f} ms{cost if cards else ''}")
    for sample in frames[-1].devices:
        require(sample.error is None, sample.error)
        if sample.uuid in cards:
            values = asdict(sample) | asdict(cards[sample.uuid])
            absent = [name for name, value in values.items() if value is None]
            print("    " + ", ".join(f"{name} {values[name]}" for name in values if name not in absent))
            print("      unsupported: " + ", ".join(n for n in absent if n not in ("error", "unreadable")))
    for note in (note for sight in sights for note in sight.notes):
        print(f"    note: {note.text}")
    return findings


def nvml_child_cpu_s():
    return sum(sum(child.cpu_times()[:2]) for child in nvml_children())


CHECKS = {
    "inventory": check_inventory,
    "doctor": check_doctor,
    "busy probe": check_busy_probe,
    "idle signs": check_idle_signs,
    "telemetry": check_telemetry,
    "health probes": check_health,
}
