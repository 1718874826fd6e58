import os

import pytest


@pytest.fixture(autouse=True)
def home(isolated, tmp_path):
    for name in [name for name in os.environ if name.startswith("OPENCLAW_")]:
        del os.environ[name]
    os.environ["OPENCLAW_STATE_DIR"] = str(tmp_path / ".openclaw")
    (tmp_path / ".openclaw" / "workspace").mkdir(parents=True)
    return tmp_path / ".openclaw"
