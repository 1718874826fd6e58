"""browser-use agents that learn from their own runs. `ace learn` imports this file, so names load when used."""

import lazy_loader

# The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
