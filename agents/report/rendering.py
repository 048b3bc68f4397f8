"""Renders a Jinja template as one self-contained HTML file. Markup and control characters in values are escaped."""

import re
from functools import cache
from pathlib import Path

import jinja2

from driftwire.agents.files.writing import open_atomically
from driftwire.agents.formatting import format_count, format_datetime, format_number, format_value
from driftwire.agents.terminal import escape_controls


def write_page(template: str, path: Path, **context: object) -> None:
    with open_atomically(path) as file:
        file.write(_get_environment().get_template(template).render(context).encode())


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,  # otherwise each card's import of a view's template checks the file's mtime
        finalize=_escape_output,
        undefined=jinja2.ChainableUndefined,  # an incident's explanation omits unknown fields
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_count=format_count,
        format_datetime=format_datetime,
        format_number=format_number,
        format_value=format_value,
    )
    environment.tests.update(http_url=_is_http_url)
    return environment


def _escape_output(value: object) -> object:
    # Not isinstance: a macro returns `Markup`, a subclass of str, whose values are already escaped.
    return escape_controls(value) if type(value) is str else value


def _is_http_url(value: object) -> bool:
    return isinstance(value, str) and re.match(r"(?i)https?://", value) is not None
