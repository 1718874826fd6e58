"""Giving once the long text that a trace repeats."""

from ace.traces.pieces import Piece, Rank

_MIN_REPEAT = 100  # Characters; a reference to less saves little and is harder to read.
_MIN_PASSAGE = 200  # The same for a passage inside a text.


def fold_repeats(pieces: list[Piece]) -> list[Piece]:
    """Replace repeated lines by `[as in #n]`, where n marks the piece that keeps them.

    That is the best ranked piece, which is also the last to be cut.
    """
    lines_of: dict[int, list[str]] = {}
    first_seen: dict[str, tuple[int, int]] = {}
    whole: dict[str, int] = {}
    copies: dict[int, int] = {}
    cited: set[int] = set()
    for index in sorted(range(len(pieces)), key=lambda index: _precedence(pieces[index])):
        piece = pieces[index]
        if len(piece.text) < _MIN_REPEAT:
            continue
        if (source := whole.setdefault(piece.text, index)) != index:
            copies[index] = copies.get(source, source)
            continue
        lines = piece.text.split("\n")
        keys = [line.rstrip() for line in lines]
        kept: list[str] = []
        at = 0
        while at < len(lines):
            source, start = first_seen.get(keys[at], (index, 0))
            count = 1 if source == index else _common_length(keys, at, lines_of[source], start)
            size = 0 if source == index else sum(map(len, keys[at : at + count]))
            if size and count == len(lines):
                copies[index] = source
            elif size >= _MIN_PASSAGE:
                kept.append(f"[{count} line{'s' * (count > 1)} as in #{source}]")
                cited.add(source)
                keys[at : at + count] = ["\n"] * count  # No line equals this, so none is sent to a reference.
            else:
                kept += lines[at : at + count]
                for line in range(at, at + count):
                    if len(keys[line]) > 8:
                        first_seen.setdefault(keys[line], (index, line))
            at += count
        lines_of[index] = keys
        piece.text = "\n".join(kept)
    for index in cited.union(copies.values()):
        pieces[index].label += f" #{index}"
    return _with_copies_merged(pieces, copies)


def _precedence(piece: Piece) -> tuple[int, bool]:
    """A conversation is told in its own order, and before fields that tell it again."""
    if piece.rank >= Rank.SYSTEM:
        return piece.rank, not piece.in_chat
    return (0 if piece.in_chat or piece.rank is Rank.ESSENTIAL else 1) * 2 + _is_minor(piece), False


def _is_minor(piece: Piece) -> bool:
    return piece.rank > Rank.USER


def _common_length(lines: list[str], at: int, source: list[str], start: int) -> int:
    count = 1
    while at + count < len(lines) and start + count < len(source) and lines[at + count] == source[start + count]:
        count += 1
    return count


def _with_copies_merged(pieces: list[Piece], copies: dict[int, int]) -> list[Piece]:
    """Neighbouring fields of one object that are all copies share a line."""
    merged: list[Piece] = []
    previous_parent = None
    for index, piece in enumerate(pieces):
        parent = None
        if index in copies:
            piece.text = f"[as in #{copies[index]}]"
            if not piece.in_chat and pieces[copies[index]].in_chat and "." in piece.label:
                piece.rank = Rank.BULK
                parent, _, name = piece.label.rpartition(".")
                if parent == previous_parent and len(merged[-1].label) < 80:
                    merged[-1].label += f", {name}"
                    merged[-1].text = f"{merged[-1].text[:-1]}, #{copies[index]}]"
                    continue
        previous_parent = parent
        merged.append(piece)
    return merged
