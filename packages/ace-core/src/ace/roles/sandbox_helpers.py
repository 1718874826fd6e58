"""Runs inside the sandbox, before the model's code, so it keeps to the Python that Monty has."""

import re
from typing import Any

steps: list[dict[str, Any]] = []  # filled by the sandbox


def _heading(number: int) -> str:
    step = steps[number]
    return f"#{number} {step['label'][-80:]}{' (ERROR)' if step['error'] else ''}"


def _around(text: str, position: int) -> str:
    return " ".join(text[max(position - 80, 0) : position + 200].split())


def search(pattern: str, limit: int = 20, start: int = 0) -> list[int]:
    wanted = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    numbers: list[int] = []
    for number, step in enumerate(steps[start:], start):
        match = wanted.search(step["text"])
        if match or wanted.search(step["label"]):
            numbers.append(number)
            position = match.start() if match else 0
            if len(numbers) <= limit:
                print(f"{_heading(number)} at {position}: {_around(step['text'], position)}")
    more = f" Go on with start={numbers[limit]}." if len(numbers) > limit else ""
    print(f"Matching steps: {len(numbers)}.{more}")
    return numbers[:limit]


def list_errors(limit: int = 20) -> list[int]:
    kinds: dict[str, list[int]] = {}
    for number, step in enumerate(steps):
        if step["error"]:
            kinds.setdefault(re.sub(r"\d+", "", _around(step["text"], step["error_at"])), []).append(number)
    rarest = sorted(sorted(kinds.values(), key=len)[:limit])
    for numbers in rarest:
        step = steps[numbers[0]]
        again = f" ({len(numbers)} times, last #{numbers[-1]})" if len(numbers) > 1 else ""
        print(f"{_heading(numbers[0])}{again}: {_around(step['text'], step['error_at'])}")
    print(f"Kinds of error: {len(kinds)}." + (f" These are the {limit} rarest." if len(kinds) > limit else ""))
    return [numbers[0] for numbers in rarest]


def show(where: int | str, before: int = 0, after: int = 0, chars: int = 1500, at: int | None = None) -> None:
    if isinstance(where, str):
        quoted = where
        holders = [number for number, step in enumerate(steps) if quoted in step["text"]]
        if not holders:
            print("No step has that exact text. Try a shorter piece, or search().")
            return
        if len(holders) > 1:
            print(f"{len(holders)} steps have that text: {holders[:20]}. The first:")
        where = holders[0]
        at = steps[where]["text"].find(quoted) if at is None else at
    where = range(len(steps))[where]
    for number in range(max(where - before, 0), min(where + after + 1, len(steps))):
        text = steps[number]["text"]
        focus = at if number == where and at is not None else steps[number]["error_at"]
        first = max(min(focus - chars // 3, len(text) - chars), 0)
        part = f" [characters {first} to {first + chars} of {len(text)}]" if len(text) > chars else ""
        print(f"{_heading(number)}{part}: {text[first : first + chars]}")
