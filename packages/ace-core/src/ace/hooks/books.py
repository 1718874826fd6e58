"""Opening the hooks' book, and writing the file of skills that they read."""

from typing import Any

from ace.errors import StoreError
from ace.hooks.installation import SESSION_BUDGET, Installation
from ace.skillbook import Skillbook


def open_book(installation: Installation) -> Skillbook:
    if not installation.store.parent.parent.exists():
        raise StoreError(
            f"{installation.store} is gone. If the project has moved, run `{installation.installer}` again."
        )
    return Skillbook.open(installation.store, installation.book)


def render(installation: Installation) -> dict[str, Any]:
    return open_book(installation).rendering.keep(SESSION_BUDGET)
