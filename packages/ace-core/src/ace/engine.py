"""The pipeline engine's names, for `ace` to export."""

from ace_pipeline import *  # noqa: F403
