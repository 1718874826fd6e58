"""Finding the traces in JSON and JSON Lines, however they are laid out."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

from ace.errors import TraceError
from ace.traces import plain
from ace.traces.describing import question_of
from ace.traces.json_stream import BrokenJsonError, JsonStream, ReadProblem, decode_line
from ace.traces.messages import Fields, is_conversation, is_message
from ace.traces.plain import Json, is_empty

_WRAPPERS = ("traces", "runs", "trajectories", "conversations", "sessions", "episodes", "rollouts")
# These also name parts of a single trace, so what they hold must look like a trace itself.
_LOOSE_WRAPPERS = ("data", "results", "records", "items", "samples", "rows", "logs")


def traces_in(stream: JsonStream, path: str | Path) -> Iterator["Json | ReadProblem"]:
    """Raises `TraceError` if the content is no JSON at all, or is a skillbook."""
    opener = stream.peek()
    if _is_json_lines(stream.preview()):
        yield from _join_messages(_lines(stream, path))
        return
    if opener and opener not in "[{":
        raise TraceError("It is neither JSON nor JSON Lines. Give a file of traces in one of those formats.")
    yield from _join_messages(_documents(stream, path))


def _is_json_lines(head: str) -> bool:
    lines = [line.strip() for line in head.split("\n", 40)[:40] if line.strip()]
    if len(lines) < 2 or lines[0] in ("[", "{"):
        return False
    return any(_is_record(line) and not after.startswith(("]", "}", ",")) for line, after in pairwise([*lines, ""]))


def _is_record(line: str) -> bool:
    try:
        return isinstance(decode_line(line), dict | list)
    except TraceError:
        return False


def _lines(stream: JsonStream, path: str | Path) -> Iterator["Json | ReadProblem"]:
    while stream.peek():
        number = stream.line
        try:
            if (line := stream.next_line()) is None:
                raise plain.too_large()
            value = decode_line(line.rstrip())
        except TraceError as error:
            yield ReadProblem(path, number, f"{error} The line was skipped.")
        else:
            yield _checked(value, path, number)


def _documents(stream: JsonStream, path: str | Path) -> Iterator["Json | ReadProblem"]:
    while opener := stream.peek():
        first_line = stream.line
        try:
            if opener == "[":
                yield from _join_messages(_items(stream, path))
            elif opener == "{":
                yield from _object(stream, path)
            else:
                stream.expect("[{")
        except BrokenJsonError as error:
            if stream.line > first_line or error.line > first_line:
                yield ReadProblem(path, error.line, f"{error} Nothing was read from there on.")
                return
            yield ReadProblem(path, error.line, f"{error} The rest of the line was skipped.")
            stream.next_line()
            break
        if stream.line == first_line and stream.peek() and stream.line > first_line:
            break  # JSON Lines whose first line is too long to tell in advance.
    yield from _lines(stream, path)


def _items(stream: JsonStream, path: str | Path) -> Iterator["Json | ReadProblem"]:
    for _ in stream.members("[]"):
        stream.peek()
        line = stream.line
        yield _checked(stream.value(), path, line)


def _object(stream: JsonStream, path: str | Path) -> Iterator["Json | ReadProblem"]:
    """One trace, or the traces of a wrapper, which are passed on as they are read."""
    fields: Fields = {}
    line = stream.line
    is_wrapper = False
    for _ in stream.members("{}"):
        key = stream.value()
        if not isinstance(key, str):
            raise BrokenJsonError("Not valid JSON (a key must be a string).", stream.line)
        stream.expect(":")
        if key.lower() not in _WRAPPERS + _LOOSE_WRAPPERS or stream.peek() != "[" or question_of(fields):
            fields[key] = stream.value()
            continue
        items = (stream.value() for _ in stream.members("[]"))
        first = [next(items, None)]
        if _starts_traces(key.lower(), first[0]):
            is_wrapper = True
            yield from (_checked(item, path, stream.line) for item in chain(first, items))
        else:
            rest = list(items)
            is_wrapper |= key.lower() in _WRAPPERS and first == [None] and not rest
            fields[key] = first + rest if rest or first != [None] else []
    if not is_wrapper or question_of(fields):
        yield _checked(fields, path, line)


def _starts_traces(key: str, item: Json) -> bool:
    if is_message(item) or not isinstance(item, dict | list):
        return False
    return key in _WRAPPERS or is_conversation(item) or bool(question_of(item))


def _checked(value: Json, path: str | Path, line: int) -> "Json | ReadProblem":
    if is_empty(value) or not isinstance(value, dict | list | str):
        return ReadProblem(path, line, f"`{plain.as_text(value) or 'null'}` is not a trace, and was skipped.")
    if isinstance(value, dict) and _is_skillbook(value):
        raise TraceError("It is a skillbook, not traces. Use `ace import` to add its skills.")
    return value


def _is_skillbook(fields: Fields) -> bool:
    has_skills = any(isinstance(fields.get(key), dict | list) for key in ("skills", "bullets"))
    is_export = len(fields) == 1 or any(key in fields for key in ("schema_version", "format", "sections", "next_id"))
    return has_skills and is_export and not question_of(fields)


def _join_messages(values: Iterable["Json | ReadProblem"]) -> Iterator["Json | ReadProblem"]:
    """Messages in a row are one conversation, along with the typed events that are logged between them."""
    conversation: list[Json] = []
    for value in values:
        if isinstance(value, ReadProblem):
            yield value
        elif is_message(value) or (conversation and _is_event(value)):
            conversation.append(value)
        else:
            if conversation:
                yield conversation
                conversation = []
            yield value
    if conversation:
        yield conversation


def _is_event(value: Json) -> bool:
    return isinstance(value, dict) and ("role" in value or "type" in value) and not question_of(value)
