"""The JSON objects in a transcript, however the file was saved."""

import gzip
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ace.traces import ReadProblem

Record = dict[str, Any]
Opener = Callable[[Path, str], Any]

_FIRST_LINES = 20
_SPACE = re.compile(r"[\s\ufeff]*")
_DOCUMENT_START = re.compile(r"[\s\ufeff]*(?:\[\s*\{|\{\s*$)")


def fields_of(value: object) -> Record:
    """`value` if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def items_of(value: object) -> list[Record]:
    """The objects in `value`, if it is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def parse_record(text: str | bytes) -> Record | None:
    with suppress(ValueError, TypeError, RecursionError):
        value = json.loads(text)
        return value if isinstance(value, dict) else None
    return None


def first_records(head: bytes) -> list[Record]:
    """The records that a file begins with, to tell its format. The first may be cut short."""
    from pydantic_core import from_json

    text = head.decode(json.detect_encoding(head), errors="replace").lstrip("\ufeff \t\r\n")
    lines = re.split(r"[\r\n]+", text, maxsplit=_FIRST_LINES)[:_FIRST_LINES]
    found = (
        [] if _DOCUMENT_START.match(lines[0]) or lines[0].strip() == "[" else [*filter(None, map(parse_record, lines))]
    )
    if not found:
        with suppress(ValueError):  # this parser refuses half of a surrogate pair
            value = from_json(re.sub(r"(?<=\\u)[dD]", "0", text), allow_partial=True)
            found = items_of(value if isinstance(value, list) else [value])
    return found[:_FIRST_LINES]


def records(path: Path, offset: int = 0, opener: Opener = open) -> Iterator[tuple[int, Record] | ReadProblem]:
    """Each line's record with its offset, from byte `offset` on. A half-written last line is left for the next reading.

    A file of indented JSON gives its `documents`, all at offset 0.
    """
    is_first = not offset
    with _open(path, offset, opener) as file:
        for text in file:
            line = text.lstrip("\ufeff").strip()
            if is_first and (line == "[" or _DOCUMENT_START.match(line)):
                yield from (each if isinstance(each, ReadProblem) else (0, each) for each in documents(path, opener))
                return
            if (record := parse_record(line)) is not None:
                yield offset, record
            elif line and text.endswith(("\n", "\r")):
                yield ReadProblem(path, None, f"The line at byte {offset:,} is not a JSON object, and was skipped.")
            is_first &= not line
            offset += len(text.encode(errors="surrogateescape"))


def documents(path: Path, opener: Opener = open) -> Iterator[Record | ReadProblem]:
    """The objects of a file that was written whole: one, a list of them, or one after another."""
    with _open(path, 0, opener) as file:
        text = file.read()
    position, decoder = 0, json.JSONDecoder()
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            yield ReadProblem(path, error.lineno, f"It is cut off or damaged ({error.msg}). Export it again.")
            return
        yield from items_of(value if isinstance(value, list) else [value])


@contextmanager
def _open(path: Path, offset: int, opener: Opener) -> Iterator[io.TextIOWrapper]:
    with opener(path, "rb") as opened:
        file = io.BufferedReader(opened)
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = io.BufferedReader(gzip.GzipFile(fileobj=file))
        encoding = json.detect_encoding(file.peek(4)).removesuffix("-sig")
        if offset:
            file.seek(offset)
        yield io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
