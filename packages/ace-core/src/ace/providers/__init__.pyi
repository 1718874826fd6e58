from .config import (
    ACEModelConfig as ACEModelConfig,
    ModelConfig as ModelConfig,
    load_config as load_config,
    save_config as save_config,
    settings_from_config as settings_from_config,
)
from .metered_model import MeteredModel as MeteredModel
from .registry import search_models as search_models
from .resolve import resolve_model as resolve_model
from .validation import (
    ValidationResult as ValidationResult,
    validate_connection as validate_connection,
    validate_connection_async as validate_connection_async,
)
