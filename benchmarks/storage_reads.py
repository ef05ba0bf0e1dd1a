"""Does the read workload get as much from a folder as fio does?

Both read the same files with O_DIRECT and as many readers. A round runs ours, fio, and fio again, in a
rotating order. The second fio is the control: a difference within its scatter is inconclusive.
Exits with 1 when a median ratio is under 0.9 by more than that noise, and with 3 when by less.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from seatrial_analysis.storage.readings import ReadSetting
from seatrial_workloads.storage.folder_store import FolderStore
from seatrial_workloads.storage.reader import Layout, Reader
from seatrial_workloads.storage.readers import Readers
from seatrial_workloads.storage.store import StorageError

TARGET_RATIO = 0.9
BLOCKS_KIB = (128, 1024, 16_384)
RAMP_SECONDS = 0.1
HUGE_PAGE_BYTES = 2 << 20


def ours_gb_s(readers, setting, seconds):
    readers.begin_at(time.monotonic() + RAMP_SECONDS)
    readers.call(Reader.read, setting, 1, seconds)
    return readers.next_window_bytes() / seconds / 1e9


def fio_gb_s(store, layout, setting, seconds):
    options = {
        "output-format": "json",
        "ioengine": "psync",
        # As processes, its jobs start sessions, and each takes a whole session's share of a busy machine.
        "thread": 1,
        "direct": 1,
        "rw": "read" if setting.pattern == "sequential" else "randread",
        "bs": setting.block_bytes,
        "time_based": 1,
        "runtime": f"{seconds * 1000:.0f}ms",
        "ramp_time": f"{RAMP_SECONDS * 1000:.0f}ms",
        "iomem_align": HUGE_PAGE_BYTES,
        "allow_file_create": 0,
    }
    command = ["fio", "--readonly", *(f"--{name}={value}" for name, value in options.items())]
    for number in range(layout.readers):
        (name,) = layout.names(number, layout.readers)
        command += [f"--name=reader{number}", f"--filename={store.path(name).name}"]
    # Our buffers are in huge pages, which can double the rate. This gives them to fio too, from glibc 2.35.
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    folder = store.path("any").parent
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"fio failed: {result.stderr.strip()}")
    jobs = json.loads(result.stdout[result.stdout.index("{") :])["jobs"]
    if not (bytes_per_s := sum(job["read"]["bw_bytes"] for job in jobs)):
        sys.exit(f"fio read nothing in {seconds} s: raise --seconds")
    return bytes_per_s / 1e9


def compare(readers, store, layout, setting, options):
    ours, fio, control = [], [], []
    for number in range(options.rounds):
        turns = [ours, fio, control]
        for readings in turns[number % 3 :] + turns[: number % 3]:
            if readings is ours:
                readings.append(ours_gb_s(readers, setting, options.seconds))
            else:
                readings.append(fio_gb_s(store, layout, setting, options.seconds))
    ratio = statistics.median(a / b for a, b in zip(ours, fio, strict=True))
    controls = [a / b for a, b in zip(control, fio, strict=True)]
    noise = statistics.median(abs(each - 1) for each in controls)
    missed = "inconclusive" if ratio + noise >= TARGET_RATIO else "missed"
    return {
        "block_kib": setting.block_bytes >> 10,
        "ours_gb_s": statistics.median(ours),
        "fio_gb_s": statistics.median(fio),
        "ratio": ratio,
        "control": statistics.median(controls),
        "noise": noise,
        "difference": "inconclusive" if abs(ratio - 1) <= noise else "faster" if ratio > 1 else "slower",
        "target": "met" if ratio >= TARGET_RATIO else missed,
    }


def measure(folder, options):
    store = FolderStore(folder / "data", folder)
    layout = Layout.plan(str(folder / "data"), options.data_mib << 20, options.threads, max(BLOCKS_KIB) << 10)
    layout = replace(
        layout, files=layout.readers, file_bytes=layout.file_bytes * (layout.files // layout.readers)
    )
    store.require_space(layout.data_bytes, layout.files)
    settings = [ReadSetting("direct", options.pattern, kib << 10, options.threads) for kib in BLOCKS_KIB]
    with Readers(store, layout, lambda: None) as readers:
        readers.call(Reader.write)
        refusals = readers.call(Reader.direct_refusal, settings[0]) + readers.call(Reader.evict, "direct")
        if any(refusals):
            sys.exit(f"choose another --folder: {max(refusals)}")
        blocks = [compare(readers, store, layout, setting, options) for setting in settings]
    return {"engine": "python", "file_system": store.file_system, "blocks": blocks}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="on the storage to read; default: the temporary folder")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--pattern", choices=["sequential", "random"], default="sequential")
    parser.add_argument("--data-mib", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each run")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.threads, options.data_mib, options.rounds) < 1 or not options.seconds >= 0.1:
        parser.error("--threads, --data-mib and --rounds must be at least 1, and --seconds at least 0.1")
    if options.folder and not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    if not shutil.which("fio"):
        parser.error("fio is not installed")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        try:
            result = measure(Path(folder).resolve(), options)
        except StorageError as error:
            sys.exit(str(error))
    if options.json:
        print(json.dumps(result))
    else:
        print(
            f"Direct {options.pattern} reads by {options.threads} readers on {result['file_system']}, "
            f"medians of {options.rounds} interleaved rounds, engine {result['engine']}\n"
            f"    block  ours GB/s  fio GB/s  ratio  fio/fio  noise  difference    target {TARGET_RATIO}"
        )
        for block in result["blocks"]:
            print(
                "{block_kib:5} KiB  {ours_gb_s:9.2f}  {fio_gb_s:8.2f}  {ratio:5.2f}  {control:7.2f}  "
                "{noise:5.0%}  {difference:12}  {target}".format(**block)
            )
    targets = {block["target"] for block in result["blocks"]}
    return 1 if "missed" in targets else 3 if "inconclusive" in targets else 0


if __name__ == "__main__":
    sys.exit(main())
