"""Taking known `sensitive_data` values out of text."""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Mask = Callable[[str], str]

_SHORTEST_STUB = 4


def secrets_in(sensitive_data: Mapping[str, object] | None) -> Iterator[tuple[str, str]]:
    """Each name and value, also of those that are given for one domain."""
    for name, value in (sensitive_data or {}).items():
        if isinstance(value, Mapping):
            yield from secrets_in(value)
        elif value and str(value).strip():
            yield name, str(value).strip()


def mask_of(secrets: Iterable[tuple[str, str]]) -> Mask:
    """Replaces each value by its placeholder: in any letter case, escaped, regrouped or cut off by an ellipsis."""
    ordered = sorted(set(secrets), key=lambda secret: (-len(secret[1]), secret))
    if not ordered:
        return str
    placeholders = [f"<secret>{name}</secret>" for name, _ in ordered]
    values = "|".join(f"({_spellings(value)})" for _, value in ordered)
    pattern = re.compile(f"{'|'.join(map(re.escape, placeholders))}|{values}", re.IGNORECASE)
    return lambda text: pattern.sub(lambda found: placeholders[n - 1] if (n := found.lastindex) else found[0], text)


def masked(value: Any, mask: Mask) -> Any:
    """A copy of plain data with `mask` applied to its strings. Keys are names of fields, and stay."""
    if isinstance(value, dict):
        return {key: masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _spellings(value: str) -> str:
    digits = re.sub("[ -]", "", value)
    is_number = digits.isdecimal() and len(digits) > 6  # pages regroup card and phone numbers
    parts = [rf"[ +-]?{digit}" for digit in digits] if is_number else [_character(each) for each in value]
    head = digits[0] if is_number else parts[0]
    stub, rest = parts[1:_SHORTEST_STUB], parts[_SHORTEST_STUB:]
    return head + "".join(stub) + "".join(rf"(?:{part}|(?=\.\.\.|…))" for part in rest)


def _character(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    forms = {character, html.escape(character), json.dumps(character)[1:-1], f"&#{ord(character)};", f"\\{character}"}
    forms |= {"+", "%2B"} if character == " " else set()
    in_url = "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace"))
    return f"(?:{'|'.join([in_url, *map(re.escape, sorted(forms, key=len, reverse=True))])})"
