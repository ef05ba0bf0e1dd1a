"""The NVML calls that the agent falls back to on an older driver, against the newer ones."""

from gpu_checks.bench import require

MEMORY_SLACK_BYTES = 64 << 20
TEMPERATURE_SLACK_C = 2


def same_temperature(new, old, _):
    return abs(new - old) <= TEMPERATURE_SLACK_C


def same_memory(new, old, reading):
    """The first version may count the driver's reserve as used."""
    return -MEMORY_SLACK_BYTES <= old - new <= reading["reserved_bytes"] + MEMORY_SLACK_BYTES


def same_processes(new, old, _):
    return dict(new).keys() == dict(old).keys()


def same_links(new, old, reading):
    """The older call may take a sleeping link for one that is down."""
    return set(new) - set(reading["asleep"]) <= set(old) <= set(new)


def equal(new, old, _):
    return new == old


# The form, the reading, and what agreement means.
COMPARISONS = (
    ("old", "temperature_c", same_temperature),
    ("old", "clock_events", equal),
    ("old", "memory_used_bytes", same_memory),
    ("old", "process_count", equal),
    *(("old", kind, same_processes) for kind in ("compute", "mps_clients", "graphics")),
    ("old", "nvlinks_up", same_links),
    *((form, name, equal) for form in ("old", "fabric v2") for name in ("fabric_state", "fabric_status")),
)


def check_older_forms(bench):
    bench.require_gpu()
    with bench.load():  # so that there is a process to list
        answer = bench.ask_nvml("forms")
    agreed, silent, differing = [], [], []
    for form, name, agree in COMPARISONS:
        label = name if form == "old" else f"{name} (v2)"
        values = [(each["new"].get(name), each[form].get(name), each["new"]) for each in answer["rounds"]]
        both = [(new, old, reading) for new, old, reading in values if None not in (new, old)]
        if not both:
            silent.append(label)
        elif any(agree(*each) for each in both):  # a reading may change between two calls
            agreed.append(label)
        else:
            differing.append(f"{label} is {both[-1][0]}, but {both[-1][1]} in the older form")
    require(not differing, "; ".join(differing))
    require(agreed, "nothing could be compared")
    remarks = {"agree": agreed, "not in both forms": silent, "this driver lacks": answer["absent"]}
    return "; ".join(f"{words}: {', '.join(names)}" for words, names in remarks.items() if names)


CHECKS = {"older NVML forms": check_older_forms}
