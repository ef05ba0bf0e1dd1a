"""Reports on a run. Each `*_report` module has `render(detail, release) -> str`."""
