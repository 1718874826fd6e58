"""ACE for Claude Code and the Anthropic SDK. The hooks import this file, so it loads nothing until a name is used."""

# Type checkers read the names from __init__.pyi.
_MODULES = {
    **dict.fromkeys(("ClaudeCode", "ClaudeCodeExecuteStep", "ClaudeCodeResult", "ClaudeCodeToTrace"), "claude_code"),
    **dict.fromkeys(
        ("ClaudeSDK", "ClaudeSDKExecuteStep", "ClaudeSDKResult", "ClaudeSDKToTrace", "ToolCall"), "claude_sdk"
    ),
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
