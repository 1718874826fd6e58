import agents
import pytest


@pytest.fixture(autouse=True)
def no_export():
    """The SDK's own processor would send each trace to OpenAI."""
    agents.set_trace_processors([])
    agents.set_tracing_disabled(False)  # as by default, though nothing receives them
