import gc
import os

import pytest

from ace.testing import IntegrationContract, Stage


@pytest.fixture(scope="session")
def chromium():
    from tests.browser.kit import CHROMIUM, running_chromium

    if not CHROMIUM:
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("Chromium is not on PATH.")
    gc.freeze()  # browser-use collects garbage after every run, which is slow with this much imported
    with running_chromium() as address:
        yield address
    gc.unfreeze()


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path, IntegrationContract().reply)
