"""Environment variables that switch something on or off. Standard library only."""

import os


def is_off(variable: str) -> bool:
    return os.getenv(variable, "").lower() in ("0", "false", "no", "off")


def is_on(variable: str) -> bool:
    return bool(os.getenv(variable)) and not is_off(variable)
