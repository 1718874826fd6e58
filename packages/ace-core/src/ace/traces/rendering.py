"""A trace as text for the reflector."""

from typing import Any

from ace.text import clip, count_tokens, defuse, printable, uncoloured
from ace.traces.fitting import fit
from ace.traces.outline import outline
from ace.traces.plain import Json
from ace.traces.repeats import fold_repeats

# Begins each label, and is replaced wherever the trace itself has it.
_MARK = "▸"


def render(trace: Json, budget: int | None = None) -> str:
    """Readable text of the whole trace, or of what matters most in `budget` tokens, with each cut marked."""
    pieces = outline(trace)
    for piece in pieces:
        piece.label = defuse(clip(_inert(piece.label[-400:]).replace(":", " "), 120))
        piece.text = _inert(piece.text).strip("\n").rstrip()
    pieces = fold_repeats(pieces)
    for piece in pieces:
        piece.label = f"{_MARK} {piece.label}{' (ERROR)' * piece.error}: "
    text = "\n".join(piece.label + piece.text for piece in pieces)
    return text if budget is None or count_tokens(text) <= budget else fit(pieces, budget)


def steps(trace: Json) -> list[dict[str, Any]]:
    """The pieces of `render`, unshortened and in order. Its `#n` is an index into this list."""
    return [{"label": piece.label, "text": piece.text, "error": piece.error} for piece in outline(trace)]


def _inert(text: str) -> str:
    return defuse(printable(uncoloured(text).replace("\r\n", "\n").replace("\r", " ")).replace(_MARK, ">"))
