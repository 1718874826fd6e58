"""OpenAI Agents SDK agents that learn from their own runs."""

from ace_openai_agents.learning_runner import LearningRunner, trace_id
from ace_openai_agents.result import OpenAIAgentsResult
from ace_openai_agents.runner import OpenAIAgents, OpenAIAgentsExecuteStep, OpenAIAgentsToTrace

__all__ = [
    "LearningRunner",
    "OpenAIAgents",
    "OpenAIAgentsExecuteStep",
    "OpenAIAgentsResult",
    "OpenAIAgentsToTrace",
    "trace_id",
]
