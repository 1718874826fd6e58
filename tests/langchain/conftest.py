import pytest

from ace.testing import IntegrationContract, Stage
from tests.langchain.kit import Model


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path, IntegrationContract().reply)


@pytest.fixture
def model(stage):
    return Model(respond=stage.respond)
