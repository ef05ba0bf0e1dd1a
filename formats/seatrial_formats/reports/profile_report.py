"""A profile as one HTML page that runs no script and fetches nothing."""

from seatrial_analysis.profile import amounts
from seatrial_analysis.profile.report import Profile
from seatrial_formats.reports import profile_charts
from seatrial_formats.reports.html_report import page_environment

_MOST_ROWS = 200


def render(profile: Profile, release: str) -> str:
    page = page_environment().get_template("profile.html")
    return page.render(
        profile=profile, release=release, amounts=amounts, layout=profile_charts, limit=_MOST_ROWS
    )
