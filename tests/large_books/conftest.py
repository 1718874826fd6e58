import pytest

from ace import Skillbook


@pytest.fixture
def book():
    """At the default place, where the command line finds it too."""
    with Skillbook.open() as book:
        yield book
