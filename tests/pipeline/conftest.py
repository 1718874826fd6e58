import pytest


@pytest.fixture(params=["run", "run_async", "stream", "astream"])
def mode(request):
    return request.param
