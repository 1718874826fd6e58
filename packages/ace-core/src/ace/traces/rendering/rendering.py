"""A trace as text for the reflector."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ace.text import clip, count_tokens, defuse, printable, uncoloured
from ace.traces.model import Rank, Trace
from ace.traces.parsing import parse
from ace.traces.plain import Json
from ace.traces.rendering.fitting import fit
from ace.traces.rendering.pieces import Piece, is_instructions, pieces_of
from ace.traces.rendering.repeats import fold_repeats

# Begins each label, and is replaced wherever the trace itself has it.
_MARK = "▸"


def render(trace: "Json | Trace", budget: int | None = None, *, instructions: bool = True) -> str:
    """Readable text of the whole trace, or of what matters most in `budget` tokens, with each cut marked.

    Without `instructions`, the agent's own are left out, for a caller that shows them apart.
    """
    pieces = _labelled(fold_repeats(_inert_pieces(parse(trace), instructions)))
    text = _joined(pieces)
    return text if budget is None or count_tokens(text) <= budget else fit(pieces, budget)


def render_together(runs: Sequence[Trace]) -> list[str]:
    """Each run in full, with the text that they share in only one of them. The first's instructions are left out."""
    start = Piece("", "", Rank.ESSENTIAL)
    parted: list[list[Piece]] = []
    each = (_inert_pieces(run, run.instructions != runs[0].instructions) for run in runs)
    for piece in fold_repeats([piece for pieces in each for piece in (start, *pieces)]):
        if piece is start:
            parted.append([])
        else:
            parted[-1].append(piece)
    return [_joined(_labelled(pieces)) for pieces in parted]


def _inert_pieces(run: Trace, with_instructions: bool) -> list[Piece]:
    pieces = [piece for piece in pieces_of(run) if with_instructions or not is_instructions(piece, run)]
    for piece in pieces:
        piece.label = _label(piece.label[-400:])
        piece.text = _inert(piece.text).strip("\n").rstrip()
    return pieces


def _labelled(pieces: list[Piece]) -> list[Piece]:
    for piece in pieces:
        piece.label = f"{_MARK} {piece.label}{' (ERROR)' if piece.error else ''}: "
    return pieces


def _joined(pieces: list[Piece]) -> str:
    return "\n".join(piece.label + piece.text for piece in pieces)


def steps(trace: "Json | Trace") -> list[dict[str, Any]]:
    """The pieces of `render`, unshortened and in order. Its `#n` is an index into this list."""
    return [{"label": piece.label, "text": piece.text, "error": piece.error} for piece in pieces_of(parse(trace))]


@lru_cache(maxsize=1024)
def _label(name: str) -> str:
    return defuse(clip(_inert(name).replace(":", " "), 120))


def _inert(text: str) -> str:
    if not text.replace("\n", "").isprintable():  # much quicker than the patterns
        text = printable(uncoloured(text).replace("\r\n", "\n").replace("\r", " "))
    text = text.replace(_MARK, ">")
    return defuse(text) if "<" in text or "[" in text else text
