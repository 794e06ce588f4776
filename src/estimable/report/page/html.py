"""Blocks as HTML: a page that needs no script and no other file, or a fragment for a notebook."""

import base64
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from estimable.report.blocks import PageBlock, Picture
from estimable.report.page.mathml import typeset
from estimable.report.words import plain


def _visible(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("estimable.report.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
    templates.filters["typeset"] = typeset
    return templates


def fragment(title: str, blocks: Sequence[PageBlock]) -> str:
    """Its styles reach nothing outside it."""
    return _templates().get_template("fragment.html").render(title=title, blocks=blocks)


def write_page(title: str, blocks: Sequence[PageBlock], directory: Path) -> None:
    """Write report.html, and each of its pictures as a file too."""
    html = _templates().get_template("page.html").render(title=title, blocks=blocks)
    (directory / "report.html").write_text(html, encoding="utf-8")
    for block in blocks:
        if isinstance(block, Picture):
            (directory / block.file).write_bytes(block.png)
