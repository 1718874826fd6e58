"""ACE for Codex, Gemini CLI, OpenCode, Copilot CLI and Cursor, and a reader of Harbor's trajectories."""
