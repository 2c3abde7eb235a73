"""The console's pages and the report: Jinja templates, and the files that they load.

`templates/parts` holds what both show. htmx and the typeface Inter come with their licences.
"""

from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from app.render.pages import wording

if TYPE_CHECKING:
    from jinja2 import Environment

ASSETS = Path(__file__).with_name("assets")
ASSETS_PATH = "/console/assets"


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _asset_address(name: str) -> str:
    """It changes with the file, so that no browser keeps the last release's."""
    return f"{ASSETS_PATH}/{name}?{sha256((ASSETS / name).read_bytes()).hexdigest()[:8]}"


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(wording.FILTERS)
    environment.globals.update(asset=_asset_address)
    return environment
