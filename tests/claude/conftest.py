import os

import platformdirs
import pytest

from ace.testing import ModelServer, learning_responder
from tests.claude.kit import Project, clean_environment


@pytest.fixture(autouse=True)
def cleared_environment(isolated, tmp_path):
    """The Agent SDK and the hooks pass this process's variables on, so none of the machine's may be left."""
    cache = platformdirs.user_cache_dir()  # keeps the secret scanner's compiled rules
    (tmp_path / "home").mkdir()
    os.environ.clear()
    os.environ.update(clean_environment(tmp_path / "home"), XDG_CACHE_HOME=cache)


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path.resolve() / "my project's root"
    root.mkdir()
    monkeypatch.chdir(root)
    project = Project(root)
    yield project
    project.settle()


@pytest.fixture
def server(cleared_environment):
    with ModelServer(learning_responder) as server:
        os.environ.update(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_API_KEY="dummy-loopback-key")
        yield server
