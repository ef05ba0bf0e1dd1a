"""A run as JUnit XML: a suite a stage, a case a unit, target or point. Untested is an error, not a skip."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from seatrial_analysis.findings import STORAGE, Finding, State, Verdict, node_of, worst_first
from seatrial_analysis.links.grid import matrix_summary, matrix_title
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import FollowUp, Resolution, RunDetail, RunSummary, StageResult
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.storage.tables import storage_tables
from seatrial_analysis.storage.wording import (
    accelerator_noun,
    answers,
    method_marks,
    target_title,
)
from seatrial_analysis.tallies import cause_tally, open_first
from seatrial_analysis.wording import count
from seatrial_formats.reports import content
from seatrial_formats.reports.link_tables import worth_showing
from seatrial_formats.reports.model_tables import model_title, point_figures
from seatrial_formats.reports.text import shown, visible

_RUN_SUITE = "run"
_UNSETTLED: dict[Resolution, str] = {Resolution.REMAINS: State.WARNING, Resolution.UNTESTED: State.UNTESTED}


@dataclass(frozen=True, slots=True)
class _Case:
    name: str
    state: str = content.OK
    message: str = ""
    findings: Sequence[Finding] = ()
    output: str = ""

    @property
    def tag(self) -> str | None:
        return {content.OK: None, State.UNTESTED: "error"}.get(self.state, "failure")


def render(detail: RunDetail, release: str) -> str:
    judgement = detail.judgement
    by_stage: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in judgement.findings:
        by_stage[finding.stage].append(finding)
    suites = [(s.name, _stage_cases(s, by_stage.pop(s.name, []), detail.run)) for s in judgement.stages]
    for name in content.unjudged_stages(detail):
        suites.append((name, [_Case("stage", State.UNTESTED, "the stage has not begun")]))

    outside = [_accused(f.subject, [f]) for findings in by_stage.values() for f in findings]
    if not detail.run.state.ended:
        outside.append(_Case("run", State.UNTESTED, "the run has not ended"))
    cases = [*outside, *(case for _, cases in suites for case in cases)]
    outside += _unexplained("verdict", judgement.verdict, cases, judgement.summary)
    if judgement.follow_ups:
        settled = [_followed_up(each) for each in open_first(judgement.follow_ups)]
        suites.insert(0, (f"retest of run {judgement.retest_of}", settled))
    if outside:
        suites.insert(0, (_RUN_SUITE, outside))

    root = Element("testsuites", name=content.title(detail.run))
    root.extend(_suite(name, cases, detail, release) for name, cases in suites)
    for total in ("tests", "failures", "errors"):
        root.set(total, str(sum(int(suite.attrib[total]) for suite in root)))
    for element in root.iter():
        element.text = element.text and visible(element.text)
        element.attrib = {name: visible(value) for name, value in element.attrib.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _stage_cases(stage: StageResult, findings: Sequence[Finding], run: RunSummary) -> list[_Case]:
    about: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        # Where the unit is the node, a finding on one of its cards is its own.
        by_node = stage.scope is not Scope.DEVICE and stage.groups and not finding.subject.startswith(STORAGE)
        about[node_of(finding.subject) if by_node else finding.subject].append(finding)
    cases = [_target_case(each, about.pop(STORAGE + each.target, []), run) for each in stage.storage]
    for group in stage.groups:
        where = f"{group.title} on {group.hardware}: {content.group_summary(group, stage.unit)}"
        for unit in group.units:
            state = content.unit_state(unit)
            figures = (f"{name}: {shown(value)}" for name, value in unit.figures.items())
            output = "\n".join((f"{shown(unit.median)} {stage.unit}", where, *figures))
            # A node is a unit once for each storage target, and may be at fault with only one of them.
            if (unit.state or not stage.storage) and (own := about.pop(unit.subject, None)):
                cases.append(_accused(unit.subject, own, output))
            else:
                cases.append(_Case(unit.subject, state, f"{unit.subject} is {state}", output=output))
    stragglers = set()
    for model in stage.models:
        for point in model.points:
            name = f"{model_title(model)} on {count(point.gpus, content.device_noun(run))}"
            facts = {**point_figures(point, model.currency), "Hardware": model.hardware, **point.settings}
            output = "\n".join(f"{key}: {value}" for key, value in facts.items())
            if point.straggler in about:
                stragglers.add(point.straggler)
                cases.append(_accused(name, about[point.straggler], output))
            else:
                cases.append(_Case(name, output=output))
    cases += [_accused(subject, own) for subject, own in about.items() if subject not in stragglers]
    return cases + _unexplained("stage", stage.verdict, cases, f"the stage is {stage.verdict}")


def _target_case(result: StorageResult, findings: Sequence[Finding], run: RunSummary) -> _Case:
    name, noun = STORAGE + result.target, accelerator_noun(result, run)
    tables = list(storage_tables(result, noun, brief=False))
    lines = [target_title(result), *method_marks(result, run), *answers(result), *result.facts]
    for table in tables:
        lines += ["", table.title, *map(" | ".join, (table.headings, *table.rows))]
    if findings:
        return _accused(name, findings, "\n".join(lines))
    state = content.OK if tables or result.knee else State.UNTESTED
    return _Case(name, state, f"{name} has no results", output="\n".join(lines))


def _accused(name: str, findings: Sequence[Finding], output: str = "") -> _Case:
    ordered = worst_first(findings)
    return _Case(name, ordered[0].state, f"{ordered[0].subject}: {ordered[0].reason}", ordered, output)


def _followed_up(follow_up: FollowUp) -> _Case:
    earlier, resolution = follow_up.earlier, follow_up.resolution
    message = f"{resolution}: {follow_up.text}"
    output = f"{message}\nEarlier: {earlier.reason}"
    return _Case(earlier.subject, _UNSETTLED.get(resolution, content.OK), message, output=output)


def _unexplained(name: str, verdict: Verdict, cases: Sequence[_Case], message: str) -> list[_Case]:
    """A CI server reads only cases, so a verdict that none of them shows needs its own."""
    if verdict is Verdict.PASS or any(case.tag for case in cases):
        return []
    return [_Case(name, State.WARNING if verdict is Verdict.ABNORMAL else State.UNTESTED, message)]


def _suite(stage: str, cases: Sequence[_Case], detail: RunDetail, release: str) -> Element:
    name = stage + content.marks(detail.run)  # few CI servers show properties
    tags = Counter(case.tag for case in cases)
    totals = {"tests": len(cases), "failures": tags["failure"], "errors": tags["error"], "skipped": 0}
    suite = Element("testsuite", {"name": name} | {key: str(number) for key, number in totals.items()})
    properties = SubElement(suite, "properties")
    facts = {"Verdict": detail.judgement.verdict, **content.run_facts(detail, release)}
    if causes := cause_tally(detail.judgement.findings):
        facts["Causes"] = causes
    for key, value in (facts | content.cautions(detail.run)).items():
        SubElement(properties, "property", name=key, value=value)

    seen: Counter[str] = Counter()
    for case in cases:
        # Servers merge cases of one name, and could keep the one that passed.
        seen[case.name] += 1
        suffix = f" #{seen[case.name]}" if seen[case.name] > 1 else ""
        element = SubElement(suite, "testcase", classname=name, name=case.name + suffix)
        if case.tag:
            problem = SubElement(element, case.tag, type=case.state, message=case.message)
            problem.text = "\n\n".join(map(_describe, case.findings))
        if case.output:
            SubElement(element, "system-out").text = case.output

    lines = [f"{n.subject}: {n.text}" for n in detail.judgement.notes if (n.stage or _RUN_SUITE) == stage]
    for group in (group for each in detail.judgement.stages if each.name == stage for group in each.groups):
        lines += group.facts
        for matrix in worth_showing(group.links):
            lines.append(f"{matrix_title(matrix)}: {matrix_summary(matrix)}")
    for task in content.failed_tasks(detail):
        if task.stage == stage:
            lines.append(f"{content.task_heading(task)} failed: {task.message}\n{content.log_excerpt(task)}")
    if lines:
        SubElement(suite, "system-out").text = "\n".join(lines)
    return suite


def _describe(finding: Finding) -> str:
    facts = (f"{name}: {value}" for name, value in content.finding_facts(finding).items())
    return "\n".join((f"{finding.subject} ({finding.state}): {finding.reason}", *finding.evidence, *facts))
