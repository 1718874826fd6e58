"""ACE for OpenClaw. `ace --help` imports this file, so it loads nothing until a name is used."""

import lazy_loader

# The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
