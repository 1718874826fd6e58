"""One HTML file about a book. Its text travels as JSON and reaches the page only as text nodes."""

import base64
import hashlib
import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template

from ace.errors import InputError
from ace.evaluation.report_content import report_content
from ace.files import write_atomically
from ace.skillbook import Skillbook

_SCRIPTS = ("elements.js", "search.js", "details.js", "report.js")


def write_report(book: Skillbook, path: str | os.PathLike[str] = "ace-report.html", *, note: str = "") -> Path:
    """Only its owner can read the file, as it quotes traces. `note` is shown at the top."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name ends in .html, and {path} does not. Nothing was written.")
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("report.css")
    data = json.dumps(report_content(book) | {"note": note}, separators=(",", ":")).replace("<", "\\u003c")
    policy = f"default-src 'none'; base-uri 'none'; script-src {_hash(script)}; style-src {_hash(style)}"
    page = Template(_asset("report.html")).substitute(policy=policy, style=style, script=script, data=data)
    write_atomically(target, page, private=True)
    return target


def _asset(name: str) -> str:
    return files("ace.evaluation").joinpath("page", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
