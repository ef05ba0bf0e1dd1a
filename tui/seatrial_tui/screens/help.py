"""The keys, and what the glyphs mean."""

from rich.text import Text

from seatrial_analysis.live import Health
from seatrial_tui.look import badge, cell, line, plain

_KEYS = {
    "Everywhere": {
        "1 2 3 4 n": "Fleet, runs, models, history of findings, new run",
        "Tab, arrows": "The next panel; move (or h j k l)",
        "Enter, Escape": "Open; go back",
        "q": "Quit. Runs go on",
    },
    "Fleet": {
        "a": "Acknowledge the finding, or take that back",
        "m": "Health, utilisation, temperature or power",
        "/": "Filter by name or state, such as: gpu01 faulty",
        "!": "Only what is faulty, warned or offline",
    },
    "Node": {"c p M": "Chart its iterations; past findings; maintenance"},
    "Runs": {
        "s d": "Stop; delete: a run, or inside one the chosen task",
        "S": "Inside a run, stop all of it",
        "Enter": "Expand a finding, or read a task's log",
        "c o": "Chart a finding's iterations; open its node",
        "m t r b": "Its links; storage; results and facts; models",
    },
    "Links": {"← → z": "Another matrix; its suspects, or all of it"},
    "Storage": {"← → z": "Another target or stage; with charts, or without"},
    "New run": {"t e s": "Test the cluster; edit the plan; start"},
}


def help_lines() -> list[Text]:
    lines = []
    for place, keys in _KEYS.items():
        for number, (key, meaning) in enumerate(keys.items()):
            lines.append(
                line(cell("" if number else place, 10), cell(plain(key, "bold"), 13), meaning, gap=" ")
            )
    return [
        *lines,
        line(*map(badge, Health)),
        plain("A tile for many shows the worst: the idlest, the hottest, the hungriest."),
        plain("A card is ok while neither health checks nor its last runs find a fault."),
    ]
