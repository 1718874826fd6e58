"""The rows of a table of runs or messages, as JSON."""

import csv
from collections.abc import Iterator

from ace.errors import InputError, TraceError
from ace.traces import plain
from ace.traces.files.json_stream import JsonStream, check_encoding
from ace.traces.files.tables import NoHeaderError, table_rows
from ace.traces.formats.messages import Fields
from ace.traces.formats.names import column_name, is_log_column
from ace.traces.plain import Json, unpacked


def csv_rows(stream: JsonStream, *, is_named_csv: bool) -> Iterator[tuple[int, Json]]:
    """Columns get their names in snake case, and empty cells are left out."""
    try:
        for line, row in table_rows(_lines(stream), is_log_column):
            if len(row) < 2 and not is_named_csv:
                raise NoHeaderError("a word on a line of prose is no header")
            fields: Fields = {
                column_name(name): _cell(text) for name, text in row.items() if name.strip() and text.strip()
            }
            if fields:
                yield line, fields
    except (NoHeaderError, csv.Error):
        raise TraceError(
            "It is neither JSON, JSON Lines nor a table of runs. A table's header needs a column such as "
            "`question`, `task` or `messages` for a run a row, or `role` and `content` for a message a row."
        ) from None
    except InputError as error:
        raise error if isinstance(error, TraceError) else TraceError(f"In the table, {error}.") from None


def _lines(stream: JsonStream) -> Iterator[str]:
    while (line := stream.next_line()) != "":
        if line is None:
            raise plain.too_large()
        check_encoding(line)
        yield line


def _cell(text: str) -> Json:
    text = text.strip()
    return unpacked(text) if text.startswith(("{", "[")) else text
