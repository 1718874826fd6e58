"""Signs of failure in tool output and in structured results."""

import re

from ace.text import uncoloured
from ace.traces.plain import Json, decoded

# One pattern for each leading literal: `re` finds those many times faster than it tries an alternation.
_SIGNS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"Error(?:: *[^\s#]| \d| [a-z]+ing\b|>)",
        r"Exception(?:: *[^\s#]| in thread)",
        r"""error(?:(?<![\w.]error)(?:\[\w+\]| [A-Z]+\d+)?: +(?!null|None|[Ff]alse|0|str)\S|\\?["']: ?(?:\\?["']\w|\{\\?"|[Tt]rue))""",  # noqa: E501
        r"ERR(?<![\w.]ERR)(?:ORS?\b(?! ?[=,)])|!)",
        r"FA(?<![\w.]FA)(?:IL(?:ED|URE)?|TAL)\b(?! ?[=,)])",
        r"Traceback \(most recent call last\)",
        r"fa(?:tal: |iled(?:(?<=[1-9] failed)|(?<=[1-9]0 failed)| to | with |: *[^\s0]))",
        r"Failed(?: to |: )",
        r"xit(?:ed with)? (?:code|status):? -?[1-9]",
        r"command not found",
        r"ermission denied",
        r"No such file or directory",
        r"timed out\b",
        r"panic(?::|ked at) ",
        r"Segmentation fault",
    )
]
_MAX_SIGNS = 20
_ONE_SENTENCE = 80
_ERROR_KEYS = frozenset({"error", "errors", "is_error", "isError", "exception", "traceback", "error_message"})
_EXIT_KEYS = frozenset({"exit_code", "exitCode", "returncode", "return_code"})


def failure_positions(text: str) -> list[int]:
    """Where `text` reports a failure: the first few places for each kind of sign."""
    positions: list[int] = []
    for sign in _SIGNS:
        found = sign.search(text)
        for _ in range(_MAX_SIGNS):
            if not found:
                break
            positions.append(found.start())
            found = sign.search(text, found.end())
    return sorted(positions)


def reports_failure(text: str) -> bool:
    text = uncoloured(text)
    return any(sign.search(text) for sign in _SIGNS)


def is_an_error(text: str) -> bool:
    """Whether a result that counts as failed is the tool's own error, and not a document that speaks of one."""
    if isinstance(value := decoded(text), dict | list):
        return holds_failure(value) or not reports_failure(text)
    signs = (text[at : at + 5].lower() for at in failure_positions(text))
    is_only_prose = {sign in ("faile", "timed") for sign in signs} == {True}
    return not is_only_prose or text.lower().startswith("failed") or len(text) <= _ONE_SENTENCE


def field_reports_failure(key: str, value: Json) -> bool:
    if key in _ERROR_KEYS or key in _EXIT_KEYS:
        return bool(value) and value != "0"
    if key in ("success", "ok"):
        return value is False
    return key == "status" and isinstance(value, str) and value.lower() in ("error", "failed", "failure", "timeout")


def holds_failure(value: Json) -> bool:
    if isinstance(value, dict):
        return any(field_reports_failure(key, item) or holds_failure(item) for key, item in value.items())
    return isinstance(value, list) and any(map(holds_failure, value))
