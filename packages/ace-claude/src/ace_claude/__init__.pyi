from .claude_code import (
    ClaudeCode as ClaudeCode,
    ClaudeCodeExecuteStep as ClaudeCodeExecuteStep,
    ClaudeCodeResult as ClaudeCodeResult,
    ClaudeCodeToTrace as ClaudeCodeToTrace,
)
from .claude_sdk import (
    ClaudeSDK as ClaudeSDK,
    ClaudeSDKExecuteStep as ClaudeSDKExecuteStep,
    ClaudeSDKResult as ClaudeSDKResult,
    ClaudeSDKToTrace as ClaudeSDKToTrace,
    ToolCall as ToolCall,
)
