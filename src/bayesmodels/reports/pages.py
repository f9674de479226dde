"""Filling the HTML templates. Everything is escaped, so users' text stays text."""

from functools import cache
from typing import TYPE_CHECKING

from bayesmodels.reports.audiences import for_reader

if TYPE_CHECKING:
    import jinja2


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesmodels.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["for_reader"] = for_reader
    return environment


def render(template: str, **values: object) -> str:
    """Fill one of the files in `templates/` with these values."""
    return _environment().get_template(template).render(**values)
