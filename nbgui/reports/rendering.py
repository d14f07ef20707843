"""Render a report from a template. Autoescaping keeps users' text from becoming markup."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

lazy import jinja2

from nbgui import __version__
from nbgui.formatting import format_count, format_number, format_percent
from nbgui.paths import write_atomically

FOOTER_PATTERN = re.compile(rb"<footer>Written by nbgui [^<]+</footer>\s*</body>")
FOOTER_BYTES = 256


def render_report(path: Path, template_name: str, context: Mapping[str, object], inputs: Iterable[Path] = ()) -> None:
    """Render `template_name` with `context`, and write it atomically to `path`, which must not be among `inputs`."""
    page = _create_environment().get_template(template_name).render(context, version=__version__)
    with write_atomically(path, inputs=inputs) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def is_report_file(path: Path) -> bool:
    """Return whether `path` ends with the footer that the reports of every release have."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - FOOTER_BYTES, 0))
        return FOOTER_PATTERN.search(file.read()) is not None


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nbgui.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _format_cell, "count_of": format_count, "percent": format_percent}
    return environment


def _format_cell(value: object, decimals: int | None = None) -> str:
    """Format a table cell. A float gets `decimals` decimals, or else four significant digits."""
    if isinstance(value, float):
        return format_number(value) if decimals is None else f"{value:.{decimals}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
