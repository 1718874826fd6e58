"""Checks a model's name, key and address with one tiny request."""

import asyncio
import time
from dataclasses import dataclass, replace

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from ace.errors import ACEError
from ace.providers.loop import run_async, run_sync
from ace.providers.registry import MissingKeyError
from ace.providers.resolve import key_variable, provider_of, resolve_model
from ace.text import clip
from ace.traces import redact


@dataclass(frozen=True)
class ValidationResult:
    """`variable` is the environment variable that is missing, or whose key was refused."""

    success: bool
    model: str
    provider: str = ""
    latency_ms: int = 0
    error: str | None = None
    variable: str | None = None


def validate_connection(model: str | Model, *, base_url: str | None = None) -> ValidationResult:
    """Ask the model for a few tokens, once. A failure is returned, not raised."""
    result, resolved = _prepare(model, base_url)
    return run_sync(_ping(resolved, result, base_url)) if resolved else result


async def validate_connection_async(model: str | Model, *, base_url: str | None = None) -> ValidationResult:
    result, resolved = await asyncio.to_thread(_prepare, model, base_url)
    return await run_async(_ping(resolved, result, base_url)) if resolved else result


def _prepare(model: str | Model, base_url: str | None) -> tuple[ValidationResult, Model | None]:
    name, provider = (model, provider_of(model)) if isinstance(model, str) else (model.model_name, model.system)
    result = ValidationResult(False, name, "server" if base_url and provider != "local" else provider)
    try:
        resolved = resolve_model(model, base_url=base_url)
    except ACEError as error:
        return replace(
            result, error=str(error), variable=error.variable if isinstance(error, MissingKeyError) else None
        ), None
    return replace(result, variable=key_variable(model, base_url) if isinstance(model, str) else None), resolved


async def _ping(model: Model, result: ValidationResult, base_url: str | None) -> ValidationResult:
    settings = ModelSettings(max_tokens=16)
    if (model.settings or {}).get("timeout"):
        settings["timeout"] = 60
    started = time.perf_counter()
    try:
        await model_request(model, [ModelRequest.user_text_prompt("Reply with OK.")], model_settings=settings)
    except exceptions.OutputTokenLimitExceeded:
        pass  # a reasoning model used its few tokens to think, so the connection works
    except Exception as error:  # noqa: BLE001 - whatever went wrong is the result
        refused = isinstance(error, exceptions.ModelAuthenticationError)
        said = await asyncio.to_thread(redact, str(error))  # some servers quote the key that they refuse
        message = f"{_advice(error, result.variable, base_url)} ({clip(said, 400)})"
        return replace(result, error=message, variable=result.variable if refused else None)
    return replace(result, success=True, latency_ms=round((time.perf_counter() - started) * 1000), variable=None)


def _advice(error: Exception, variable: str | None, base_url: str | None) -> str:
    match error:
        case exceptions.ModelAuthenticationError():
            return f"The key was refused. Check {variable or 'the credentials'}."
        case exceptions.ModelNotFoundError() if base_url:
            return "The server has no such model or path. Check the name, and whether the base URL should end in /v1."
        case exceptions.ModelNotFoundError():
            return "The provider has no such model for this account. `ace models` lists the known names."
        case exceptions.ModelQuotaExceededError():
            return "The account has no credit or quota left. Add some at the provider."
        case exceptions.ModelRateLimitError():
            return "The provider is limiting requests. Try again shortly."
        case exceptions.ModelConnectionError():
            return "The server did not answer. Check its address, and that it is running."
    return "The request failed."
