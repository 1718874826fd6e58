"""The `ace` command, and what an adapter's commands build on. Each name is imported at its first use."""

import lazy_loader

# The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
