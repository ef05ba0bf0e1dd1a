import asyncio
import html
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.findings import Action, Kind, State
from seatrial_collector.outlets.posting import MAX_RETRY_AFTER_S, NotDelivered, Receiver, parse_retry_after
from seatrial_collector.outlets.webhook import Pace, Webhook
from seatrial_collector.outlets.webhook_message import (
    MAX_TEXT_CHARACTERS,
    Change,
    Event,
    compose,
    fields_of,
    inert,
)
from tests.collector.outlets.services import Hook, free_ports
from tests.collector.outlets.stand_ins import Findings, Notebook, alert, figures_of, running, until

QUICK = Pace(look_s=0.005, gather_s=0.02, longest_gather_s=0.05, retry_s=0.01, longest_retry_s=0.05)


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook


def live(hook, findings, scenario, notebook=None):
    async def main():
        async with running(Webhook(Receiver(hook.url), findings, notebook or Notebook(), QUICK)) as webhook:

            async def told(number):
                await until(lambda: len(hook.events()) >= number)
                await until(lambda: not figures_of(webhook)["seatrial_webhook_pending_changes"])

            await scenario(told)
            return figures_of(webhook)

    return asyncio.run(main())


def text_of(*alerts):
    return compose([Change(Event.OPENED, fields_of(each)) for each in alerts])["text"]


def test_it_tells_of_opening_worsening_and_clearing_and_of_nothing_else(hook):
    findings, notebook = Findings(alert(1, "n1", State.WARNING, earlier=2)), Notebook()

    async def scenario(told):
        await told(1)
        findings.change(1, state=State.FAULTY, reason="9 errors")
        await told(2)
        findings.change(1, state=State.WARNING, reason="fewer")
        findings.open(alert(2, "n2"))
        await told(3)
        findings.change(1, state=State.FAULTY)
        await told(4)
        findings.change(1, action=Action.REPLACE)
        await told(5)
        findings.change(1, reason="10 errors", action=Action.RESET)
        findings.clear(2)
        await told(6)
        findings.clear(1)
        await told(7)

    live(hook, findings, scenario, notebook)

    worse = ("worsened", 1)
    assert hook.events() == [
        ("opened", 1),
        worse,
        ("opened", 2),
        worse,
        worse,
        ("cleared", 2),
        ("cleared", 1),
    ]
    assert hook.messages[0]["text"] == (
        "Seatrial: 1 finding opened\n"
        "WARNING n1/gpu0 ecc: 2 uncorrected errors (finding 1; serial S1; seen 2 times before; action: reset)"
    )
    assert notebook.entries == {}


def test_a_restart_repeats_nothing_and_forgets_nothing(hook):
    findings, notebook = Findings(alert(1, "n1"), alert(2, "n2")), Notebook()
    live(hook, findings, lambda told: told(2), notebook)
    findings.clear(1)
    findings.open(alert(3, "n3"))

    live(hook, findings, lambda told: told(4), notebook)

    assert hook.events()[2:] == [("opened", 3), ("cleared", 1)]


def test_a_node_in_maintenance_is_quiet_until_that_ends(hook):
    findings = Findings(alert(1, "n1"))

    async def scenario(told):
        await told(1)
        findings.maintain("n1")
        findings.clear(1)
        findings.open(alert(2, "n1"), alert(3, "n1"), alert(4, "n2"))
        await told(2)
        findings.clear(2)
        findings.maintain()
        await told(4)

    live(hook, findings, scenario)

    assert hook.events() == [("opened", 1), ("opened", 4), ("opened", 3), ("cleared", 1)]


def test_what_came_and_went_during_an_outage_is_told_afterwards(hook, caplog):
    findings, hook.down = Findings(alert(1, "n1")), True

    async def scenario(told):
        await until(lambda: hook.tries)
        findings.clear(1)
        findings.open(alert(2, "n2"))
        await until(lambda: "did not take 2 changes: HTTP status 503" in caplog.text)
        hook.down = False
        await told(2)

    figures = live(hook, findings, scenario)

    assert hook.events() == [("opened_and_cleared", 1), ("opened", 2)]
    assert figures["seatrial_webhook_failures_total"] == len(hook.tries) - 1
    assert "s3cret" not in caplog.text


def test_it_waits_as_long_as_the_receiver_asks(hook, caplog):
    hook.answers.append((429, {"Retry-After": "1"}))

    live(hook, Findings(alert(1, "n1")), lambda told: told(1))

    assert "HTTP status 429; next try in 1 s" in caplog.text and len(hook.tries) == 2


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(hook, status):
    hook.answers.append((status, {"Location": f"{hook.url}/elsewhere"}))

    with pytest.raises(NotDelivered, match="redirects are not followed"):
        Receiver(hook.url).post({})

    assert hook.tries == ["/services/s3cret"]


def test_a_failure_names_its_cause_and_not_the_url(hook):
    with pytest.raises(NotDelivered, match=r"^Connection refused$"):
        Receiver(f"http://127.0.0.1:{free_ports(1)[0]}/s3cret").post({})
    with pytest.raises(NotDelivered, match=r"^TLS failed: \w+$"):
        Receiver(hook.url.replace("http", "https")).post({})


def test_a_storm_is_one_bounded_message_with_the_worst_first(hook):
    storm = [alert(n, f"gpu{n:04}", State.WARNING, kind=Kind.THERMAL) for n in range(2000)]

    live(hook, Findings(*storm, alert(5000, "gpu0007")), lambda told: told(1))

    (message,) = hook.messages
    heading, first, second = message["text"].splitlines()
    assert heading == "Seatrial: 2,001 findings opened" and first.startswith("FAULTY gpu0007/gpu0")
    assert second.startswith("WARNING 2,000 thermal findings on 2,000 nodes, gpu[0000-1999].")
    assert message["seatrial"]["omitted_events"] + len(hook.events()) == 2001


def test_no_mixture_of_long_findings_outgrows_a_message():
    alerts = [alert(n, f"n{n}", reason="<&" * 5000, kind=Kind(f"kind{n % 300}")) for n in range(900)]
    odd = replace(alerts[0], finding=replace(alerts[0].finding, measured=float("nan"), evidence=("e",) * 999))

    message = compose([Change(Event.OPENED, fields_of(each)) for each in (odd, *alerts[1:])])

    lines = message["text"].splitlines()
    assert len(message["text"]) <= MAX_TEXT_CHARACTERS and lines[-1].startswith(f"{902 - len(lines)} more")
    assert len(json.dumps(message, allow_nan=False)) < 50_000


def test_a_nodes_text_neither_pings_nor_links():
    reason = "<!channel> <@U1> @here <https://a.example|b> [c](d) www.e.example\nFAULTY f \x1b[2J 1.5 GB"

    _, line = text_of(alert(1, "n1", reason=reason)).splitlines()

    assert not re.search(r"[<>\x1b]|@\w|://|\]\(|\.example", line)
    assert "1.5 GB" in line


@given(st.text(st.characters(categories=["L", "N", "P", "S"])))
def test_escaped_text_reads_as_it_did(text):
    assert html.unescape(inert(text).replace("\u200b", "")) == text


def test_simulated_findings_are_marked():
    pretend = alert(1, "sim0001", simulated=True)

    assert text_of(pretend).startswith("Seatrial (simulated): 1 finding opened\n[SIMULATED] FAULTY")
    assert re.search(r"\nFAULTY n2.*\n\[SIMULATED\] FAULTY sim0001", text_of(pretend, alert(2, "n2")))


def test_retry_after_is_seconds_or_a_date():
    assert parse_retry_after(" 30", 0) == 30
    assert parse_retry_after("Thu, 01 Jan 1970 00:02:00 GMT", 100) == 20


@given(st.text() | st.from_regex(r"-?[0-9]{1,400}|Thu, [0-9]{1,3} Jan [0-9]{1,30} 00:02:00 [+-][0-9]{4}"))
def test_any_retry_after_is_a_bounded_wait(text):
    assert 0 <= parse_retry_after(text, 0) <= MAX_RETRY_AFTER_S
