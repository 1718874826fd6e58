"""pydantic-ai agents that learn from their own runs."""

from ace_pydantic_ai.capability import ACECapability
from ace_pydantic_ai.result import PydanticAIResult
from ace_pydantic_ai.runner import PydanticAI, PydanticAIExecuteStep, PydanticAIToTrace

__all__ = ["ACECapability", "PydanticAI", "PydanticAIExecuteStep", "PydanticAIResult", "PydanticAIToTrace"]
