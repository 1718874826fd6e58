"""Agentic Context Engine: AI agents that learn from their own runs. Each name is imported at its first use."""


def __getattr__(name: str) -> object:
    """Read the names from __init__.pyi. A hook uses none of them, and this would take a third of its time."""
    import lazy_loader

    found = lazy_loader.attach_stub(__name__, __file__)
    globals().update(zip(("__getattr__", "__dir__", "__all__"), found, strict=True))
    return found[2] if name == "__all__" else found[0](name)


def __dir__() -> object:
    return __getattr__("__all__")
