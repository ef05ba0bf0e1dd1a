"""`seatrial top`."""

import sys
from typing import TYPE_CHECKING

from seatrial_analysis.errors import InputError
from seatrial_cli.connecting import CollectorOption, connect

if TYPE_CHECKING:
    from seatrial_proto.client import Client
    from seatrial_tui.app import Top


def top(collector: CollectorOption = None) -> None:
    """Follow the fleet and its runs, live. Press ? for the keys.

    With no collector named, it shows this machine and the runs stored here. Quitting never stops a run.

    \b
    Example:
      seatrial top --collector ~/viewer.toml
    """
    from seatrial_cli.local import ensure_agent, local_address

    require_terminal()
    with connect(collector) as client:
        if not (collector or any(node.online for node in client.nodes())):
            ensure_agent(client, [], None)
        # An operator's collector is theirs to start again.
        again = collector or (None if client.info.automatic else local_address())
    dashboard(again, with_agent=again is None).run()


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise InputError(
            "the dashboard needs a terminal for input, output and errors: redirect none, and use ssh -t; "
            "or see `seatrial nodes` and `seatrial show`"
        )


def dashboard(collector: str | None, *, with_agent: bool = False) -> "Top":
    from seatrial_cli.daemon import collect_garbage_less_often
    from seatrial_cli.diagnosis import check_cluster
    from seatrial_cli.local import ensure_agent, is_listening
    from seatrial_cli.plan_files import files_of_plan
    from seatrial_tui.app import Top
    from seatrial_tui.feed import Feed
    from seatrial_tui.screens.new_run import Helpers

    collect_garbage_less_often()

    def reconnect() -> "Client":
        was_gone = with_agent and not is_listening()
        client = connect(collector)
        if was_gone:
            ensure_agent(client, [], None)
        return client

    return Top(
        Feed(reconnect), Helpers(lambda client, name: check_cluster(client, [], name, ""), files_of_plan)
    )
