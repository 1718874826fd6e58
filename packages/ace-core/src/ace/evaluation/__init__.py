"""Whether the skills help: evaluation, gated training, evidence from production, and the report."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
