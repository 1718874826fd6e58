"""CSV and its kin, as spreadsheets save them. `ace train` and `ace learn` both read tables with this."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from ace.errors import InputError
from ace.traces.formats.names import column_name

_TITLE_ROWS = 20
_LONGEST_CELL = 2**31 - 1


class NoHeaderError(InputError):
    """No early row names a column that the caller knows."""


def table_rows(lines: Iterable[str], is_known: Callable[[str], bool]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line. The header is the first row with a known column, split in the way that gives most.

    Raises:
        InputError: With the line and the cause, as a clause.
    """
    csv.field_size_limit(_LONGEST_CELL)
    lines = iter(lines)
    start = list(islice(lines, 10 * _TITLE_ROWS))
    headers = [
        (-len(row), index, separator)
        for separator in ",;\t|"
        for index, row in islice(enumerate(csv.reader(start, delimiter=separator)), _TITLE_ROWS)
        if any(is_known(column_name(cell)) for cell in row if len(cell) < 200)
    ]
    if not headers:
        raise NoHeaderError("it has no header")
    _, index, separator = min(headers)
    reader = csv.reader(chain(start, lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(islice(reader, index, None))
        names = [column_name(cell) for cell in header if cell.strip()]
        if len(set(names)) < len(names):
            raise InputError(f"line {reader.line_num} names a column twice")
        for row in reader:
            line = reader.line_num
            if any(cell.strip() for cell in row[len(header) :]):
                raise InputError(f"line {line} has more cells than the header. Quote text that has {separator!r}")
            if len(row) == 1 < len(names) and row[0].strip():
                raise InputError(f"line {line} is not a row of the table. Remove it, or add a {separator!r}")
            if any(cell.strip() for cell in row) and row != header:
                yield line, dict(zip(header, row, strict=False))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not valid CSV ({error})") from error
