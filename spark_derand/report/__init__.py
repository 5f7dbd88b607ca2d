"""Results as text and as HTML. Nothing here needs Spark, and only pages need matplotlib and Jinja2."""

from collections.abc import Callable
from importlib.util import find_spec

from spark_derand.errors import SettingsError


def can_draw() -> bool:
    return bool(find_spec("matplotlib") and find_spec("jinja2"))


def require_drawing() -> None:
    if not can_draw():
        raise SettingsError("Pages need matplotlib and Jinja2. Install spark_derand with its `report` extra.")


def in_notebook(to_html: Callable[[], str]) -> str | None:
    """Given None, a notebook shows the text form."""
    return to_html() if can_draw() else None
