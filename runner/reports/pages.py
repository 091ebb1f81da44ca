"""Self-contained HTML pages. Every value is escaped, and nothing is fetched or run."""

import functools
from pathlib import Path

import jinja2

from ..runs.files import write_text


def write_page(path: Path, template: str, **values: object) -> None:
    write_text(path, _environment().get_template(template).render(values))


def compile_template(template: str) -> None:
    _environment().get_template(template)


@functools.cache  # it keeps the compiled templates
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
