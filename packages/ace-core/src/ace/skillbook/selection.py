"""Which skills fit the prompt."""

import heapq
from collections.abc import Collection, Iterator

from ace.skillbook.prompt import FRAME_TOKENS, SkillPrompt, block
from ace.skillbook.snapshot import Snapshot

# Relevance runs from 0 to 1. Evidence orders skills that are about as relevant, and fills what room is left.
_PROOF_WEIGHT = 0.25
_SHORT_SKILL_TOKENS = 15


def select_prompt(book: Snapshot, task: str | None, budget: int, exclude: Collection[str] = ()) -> SkillPrompt:
    """Everything while it fits; past that, pinned skills and then the most relevant and best proven."""
    room = budget - FRAME_TOKENS
    with book.lock:
        everything_fits = book.line_tokens <= room
        chosen = []
        for skill_id in book.lines if everything_fits else _by_priority(book, task, room, len(exclude)):
            if skill_id not in exclude and book.lines[skill_id].tokens <= room:
                chosen.append(skill_id)
                room -= book.lines[skill_id].tokens
        chosen.sort(key=book.lines.__getitem__)  # a stable order lets providers cache the prompt
        return block(chosen, (book.lines[skill_id].text for skill_id in chosen))


def _by_priority(book: Snapshot, task: str | None, room: int, excluded: int) -> Iterator[str]:
    yield from sorted(book.pinned, key=book.lines.__getitem__)
    enough = max(room, 0) // _SHORT_SKILL_TOKENS + excluded + 20
    relevance = book.search(task, enough) if task else {}
    best = max(relevance.values(), default=1.0)
    proven = heapq.nlargest(enough, reversed(book.proof), key=book.proof.__getitem__)  # newest first among equals
    scores = {
        skill_id: relevance.get(skill_id, 0) / best + _PROOF_WEIGHT * book.proof[skill_id]
        for skill_id in (*relevance, *proven)
        if skill_id in book.lines and skill_id not in book.pinned
    }
    yield from sorted(scores, key=scores.__getitem__, reverse=True)
