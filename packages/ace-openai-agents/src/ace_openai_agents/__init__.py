"""OpenAI Agents SDK agents that learn from their own runs."""
