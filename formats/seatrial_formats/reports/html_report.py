"""A run as one HTML page that runs no script and fetches nothing."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from seatrial_analysis import tallies
from seatrial_analysis.links import grid as link_grid
from seatrial_analysis.results import RunDetail
from seatrial_analysis.storage import wording as storage_wording
from seatrial_analysis.storage.tables import storage_tables
from seatrial_analysis.wording import count
from seatrial_formats.reports import content, link_charts, link_tables, model_charts, model_tables
from seatrial_formats.reports.storage_charts import plots
from seatrial_formats.reports.storage_clients import client_table
from seatrial_formats.reports.text import clipped, shown, visible
from seatrial_formats.reports.unit_chart import unit_chart

# A fleet that fails everywhere must still give a page that can be mailed. It says what it leaves out.
LIMITS = {"full_findings": 100, "findings": 2000, "notes": 500, "logs": 20, "tasks": 500, "units": 512}
LIMITS |= {"matrices": 24, "links": 200}


def render(detail: RunDetail, release: str) -> str:
    return _page().render(detail=detail, run=detail.run, judgement=detail.judgement, release=release)


def page_environment() -> Environment:
    """What all pages share: every value is escaped, and nothing invisible gets through."""
    environment = Environment(
        loader=PackageLoader("seatrial_formats.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(clipped=clipped, shown=shown, counted=count)
    environment.globals.update(glyphs=content.GLYPHS)
    return environment


@cache
def _page() -> Template:
    environment = page_environment()
    environment.globals.update(
        content=content,
        limits=LIMITS,
        tallies=tallies,
        unit_chart=unit_chart,
        tables=model_tables,
        model_charts=model_charts,
        link_grid=link_grid,
        link_charts=link_charts,
        link_tables=link_tables,
        storage_wording=storage_wording,
        storage_tables=storage_tables,
        storage_plots=plots,
        client_table=client_table,
    )
    return environment.get_template("report.html")


def _visible(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
