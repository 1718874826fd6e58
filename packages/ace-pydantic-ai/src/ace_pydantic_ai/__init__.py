"""pydantic-ai agents that learn from their own runs."""
