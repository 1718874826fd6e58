import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from ace.errors import ConfigError
from ace.providers.meter import DAILY_LIMIT

MAX_SAMPLES = 25
MAX_REQUEST_BYTES = 8 * 2**20
_PREFIX = "ACE_MCP_"


class Settings(BaseModel):
    """Each field is read from `ACE_MCP_` and its name in capitals."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    default_model: str | None = None
    base_url: str | None = None
    store: str | None = Field(None, repr=False)
    book: str | None = None
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], BeforeValidator(str.upper)] = "INFO"
    users: Literal["trusted", "strangers"] | None = None
    cases: bool | None = None
    safe_mode: bool = False
    allow_save_load: bool = True
    skillbook_root: Path = Path()
    max_samples_per_call: int = Field(MAX_SAMPLES, ge=1)
    max_prompt_chars: int = Field(100_000, ge=1)
    max_sessions: int = Field(1_000, ge=1)
    session_ttl_seconds: float = Field(3_600, gt=0)
    learn_timeout_seconds: float = Field(300, gt=0)
    daily_limit: float = Field(DAILY_LIMIT, ge=0)
    token: SecretStr | None = None

    @classmethod
    def from_env(cls, **given: object) -> Self:
        """What is given, and is not None, wins. A value that cannot be read is an error: it may be a safety switch."""
        found = {name: text for name in cls.model_fields if (text := os.getenv(_PREFIX + name.upper(), "").strip())}
        try:
            return cls.model_validate(found | {name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            causes = "; ".join(f"{_PREFIX}{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
            raise ConfigError(f"The server did not start. {causes}.") from None
