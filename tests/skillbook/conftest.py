from contextlib import ExitStack

import pytest

from ace import Skillbook


@pytest.fixture(params=["sqlite", "postgres"])
def open_book(request, tmp_path):
    """Each call opens the same durable store afresh."""
    store = request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / "store.db"
    with ExitStack() as opened:
        yield lambda name="default": opened.enter_context(Skillbook.open(store, name))


@pytest.fixture
def book(open_book):
    return open_book()
