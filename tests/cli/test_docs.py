import re
import sys
from pathlib import Path
from types import ModuleType

from seatrial_collector.plans import parse_plan
from seatrial_workloads.catalogue import WORKLOADS
from tests.workloads import test_catalogue

ROOT = Path(__file__).parents[2]
GPT2 = '{"model_type": "gpt2", "vocab_size": 99, "n_embd": 64, "n_layer": 2, "n_head": 2, "n_positions": 64}'
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {
        (page, target) for page in PAGES for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    }

    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
    assert {ROOT / target for page, target in links if page == PAGES[0]} >= set(PAGES[1:])


def test_the_example_plan_is_valid():
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/plans.md").read_text(), re.DOTALL)

    plan = parse_plan(example, "example", lambda _: GPT2)
    assert len(plan.stages[1].models) == 3


def test_the_guides_workload_and_probe_pass_its_own_tests(tmp_path, monkeypatch):
    guide = (ROOT / "docs/extending.md").read_text()
    files = re.findall(r"`([\w/]+)\.py`:\n\n```python\n(.*?)```", guide, re.DOTALL)
    modules = {}
    for path, code in files:
        module = modules[Path(path).name] = ModuleType(".".join(Path(path).parts[1:]))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(code, vars(module))
    monkeypatch.setitem(WORKLOADS, "attention", modules["attention"].WORKLOAD)

    modules["test_attention"].test_attention_gives_an_output_for_every_token()
    modules["test_numa_balancing"].test_numa_balancing_is_a_warning_while_it_is_on(tmp_path)
    test_catalogue.test_defaults_resolve_for_every_device_and_survive_the_journey_to_a_worker(
        WORKLOADS["attention"]
    )
    assert parse_plan('[[stages]]\nworkload = "attention"', "guide").stages[0].name == "attention"
