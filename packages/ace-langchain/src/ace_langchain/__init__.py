"""LangChain and LangGraph agents that learn from their own runs."""

from typing import TYPE_CHECKING

from ace_langchain.integration import trace_ids
from ace_langchain.result import LangChainResult
from ace_langchain.runner import LangChain, LangChainExecuteStep, LangChainToTrace
from ace_langchain.wrapper import ACERunnable, wrap

if TYPE_CHECKING:
    from ace_langchain.middleware import ACEMiddleware as ACEMiddleware

# Without ACEMiddleware, so that `import *` works where only langchain-core is installed.
__all__ = [
    "ACERunnable",
    "LangChain",
    "LangChainExecuteStep",
    "LangChainResult",
    "LangChainToTrace",
    "trace_ids",
    "wrap",
]


def __getattr__(name: str) -> object:
    if name != "ACEMiddleware":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from ace_langchain.middleware import ACEMiddleware
    except ModuleNotFoundError as error:
        raise ImportError("ACEMiddleware needs the `langchain` package. Install `ace-langchain[agents]`.") from error
    return ACEMiddleware
