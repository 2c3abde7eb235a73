"""The report as one file: its style, its typeface and its pictures are all inside it."""

from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from hashlib import sha256

from app.render.pages import ASSETS, render


def render_report(report: object, pictures: Mapping[str, bytes]) -> str:
    return render(
        "report.html",
        report=report,
        pictures={name: _data_url("image/svg+xml", svg) for name, svg in pictures.items()},
        style=_style(),
        policy=content_policy(),
    )


def content_policy() -> str:
    """It stands in the file too, and so holds when the file is opened from a disk."""
    style = b64encode(sha256(_style().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; img-src data:; font-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


@cache
def _style() -> str:
    sheets = "".join((ASSETS / name).read_text("utf-8") for name in ("base.css", "report.css"))
    font = _data_url("font/woff2", (ASSETS / "inter.woff2").read_bytes())
    return sheets.replace("inter.woff2", font)


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
