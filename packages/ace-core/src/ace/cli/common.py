"""Options and output that the commands share. Adapters' commands use them too."""

import json
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from ace.errors import ConfigError
from ace.text import printable

if TYPE_CHECKING:
    from ace.skillbook import Skillbook


def _or_from_dotenv(store: str | None) -> str | None:
    """An app that loads `.env` and these commands must mean the same store."""
    from ace.providers import load_env

    if store is None:
        with suppress(ConfigError):  # it may be another program's; a command that needs its keys reports this
            load_env(only="ACE_SKILLBOOK")
    return store or os.getenv("ACE_SKILLBOOK")


JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only count, and estimate the cost.")]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--skillbook",
        envvar="ACE_SKILLBOOK",
        metavar="PATH|URL",
        callback=_or_from_dotenv,
        help="The store: .ace/skillbook.db by default.",
    ),
]
BookOption = Annotated[str, typer.Option("--book", help="The book's name within the store.")]
ModelOption = Annotated[
    str | None,
    typer.Option(envvar="ACE_MODEL", help="The model. Without one: ace.toml, else the embedded local model."),
]
BaseUrlOption = Annotated[
    str | None, typer.Option(envvar="ACE_BASE_URL", help="An OpenAI-compatible server or a LiteLLM proxy.")
]
ConcurrencyOption = Annotated[
    int | None, typer.Option(min=1, max=256, help="Reflections at once: 16 by default, 1 on the local model.")
]
MaxCostOption = Annotated[
    float | None, typer.Option(min=0, metavar="DOLLARS", help="Stop at this spend. The rest keeps waiting.")
]

# Skills and traces are untrusted text, so nothing that is printed is read as markup.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def emit_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2, default=str))


def say(text: str = "", style: str | None = None) -> None:
    """Print a result."""
    out.print(printable(text), style=style)


def note(text: str, style: str | None = None) -> None:
    """Print progress or a problem."""
    err.print(printable(text), style=style)


def print_table(headers: list[str], rows: list[list[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    out.print(table, soft_wrap=False)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def open_book(store: str | None, name: str = "default", *, create: bool = False) -> "Skillbook":
    """Open a book. Only a command that adds to it creates the store; to others, a missing default one is empty."""
    from ace.providers.config import review_enabled
    from ace.skillbook import Skillbook
    from ace.store import DEFAULT_STORE, store_exists

    if store is None and not create and not store_exists(DEFAULT_STORE):
        return Skillbook()
    book = Skillbook.open(store or DEFAULT_STORE, name, create=create)
    if review_enabled():  # before any change, which would otherwise count as approved
        book.review.start()
    return book


def confirm(question: str) -> bool | None:
    """None if there is nobody to ask."""
    return typer.confirm(printable(question), err=True) if sys.stdin.isatty() else None
