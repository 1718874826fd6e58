"""browser-use agents that learn from their own runs. `ace learn` imports this file, so names load when used."""

# Type checkers read the names from __init__.pyi.
_MODULES = {
    **dict.fromkeys(("BrowserExecuteStep", "BrowserToTrace", "BrowserUse"), "runner"),
    **dict.fromkeys(("attach", "trace_id"), "attaching"),
    "BrowserResult": "result",
    "Judge": "running",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
