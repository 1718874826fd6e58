"""Skills, their changes, their selection and their files. Searching a rendering must not load the store."""

import lazy_loader

# The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
