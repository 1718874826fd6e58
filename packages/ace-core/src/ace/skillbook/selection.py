"""Which skills and cases fit the prompt."""

from collections.abc import Collection, Iterable

from ace.skillbook.prompt import CASES_FRAME_TOKENS, SkillPrompt, block, case_line, frame_tokens, with_cases
from ace.skillbook.skill import CASE
from ace.skillbook.snapshot import Snapshot
from ace.text import count_tokens

# Relevance runs from 0 to 1. Evidence orders skills that are about as relevant, and fills what room is left.
_PROOF_WEIGHT = 0.25
# Kept for skills that have hardly been used, which could otherwise never earn any evidence.
_TRIAL_SHARE = 0.1
_SHORT_SKILL_TOKENS = 15
_MOST_CASES = 5
_CASE_SHARE = 0.2
_SHARE_OF_NEAREST = 0.55  # of its score: beside a much nearer case, another only distracts
_CLOSE_IN_WORDS, _CLOSE_IN_MEANING = 0.35, 0.4


def select_prompt(book: Snapshot, task: str | None, budget: int, exclude: Collection[str] = ()) -> SkillPrompt:
    """The skills, and after them the cases that are close to `task`."""
    if not task or not book.case_count:
        return _skills(book, task, budget, exclude)
    # Their share is set aside whether or not any is close, so that the skills stay the same from task to task.
    skills = _skills(book, task, budget - int(budget * _CASE_SHARE), exclude)
    return with_cases(skills, _cases(book, task, budget - count_tokens(skills) - CASES_FRAME_TOKENS, exclude))


def _cases(book: Snapshot, task: str, room: int, exclude: Collection[str]) -> dict[str, str]:
    """Their lines by their ids, the nearest last."""
    index, depth = book.case_index, 4 * _MOST_CASES
    index.catch_up_later()
    close = index.alike(task, depth, _CLOSE_IN_WORDS) | index.alike_in_meaning(task, depth, _CLOSE_IN_MEANING)
    lines: dict[str, str] = {}
    scores = index.search(task, depth) if close else {}
    least = _SHARE_OF_NEAREST * max((scores[key] for key in scores if key not in exclude), default=0)
    for case_id in (key for key in scores if scores[key] >= least):
        with book.lock:
            if case_id not in close or case_id in exclude or (case := book.skills.get(case_id)) is None:
                continue
            # A context that no other sample had is part of the question, and the answer means nothing without it.
            stands_alone = case.keywords[0] == CASE or book.case_contexts[case.keywords[0]] > 1
        line = case_line(case)
        if stands_alone and (tokens := count_tokens(line + "\n")) <= room:
            lines[case_id] = line
            room -= tokens
            if len(lines) == _MOST_CASES:
                break
    return dict(reversed(lines.items()))


def _skills(book: Snapshot, task: str | None, budget: int, exclude: Collection[str]) -> SkillPrompt:
    """Everything while it fits; past that, pinned skills and then the most relevant and best proven."""
    room = budget - frame_tokens(book.header)
    with book.lock:
        if book.line_tokens <= room:
            return _block(book, (skill_id for skill_id in book.lines if skill_id not in exclude))
    enough = max(room, 0) // _SHORT_SKILL_TOKENS + len(exclude) + 20
    if task:
        book.index.catch_up_later()
    relevance = book.index.search(task, enough) if task else {}
    with book.lock:
        ranked, untried = _ranked(book, relevance, enough)
        chosen: set[str] = set()
        pinned = sorted(book.pinned, key=book.lines.__getitem__)
        for candidates, reserve in ((pinned, 0), (ranked, room * _TRIAL_SHARE), (untried, 0), (ranked, 0)):
            for skill_id in candidates:
                tokens = book.lines[skill_id].tokens
                # The best skill is never passed over for the sake of the reserve.
                fits = tokens <= room - reserve or (tokens <= room and skill_id == ranked[0])
                if fits and skill_id not in chosen and skill_id not in exclude:
                    chosen.add(skill_id)
                    room -= tokens
        return _block(book, chosen)


def _ranked(book: Snapshot, relevance: dict[str, float], enough: int) -> tuple[list[str], list[str]]:
    """The candidates, best first, and those among them that are still on trial."""
    best = max(relevance.values(), default=1.0)
    scores = {
        skill_id: relevance.get(skill_id, 0) / best + _PROOF_WEIGHT * book.proof[skill_id]
        for skill_id in (*relevance, *book.leaders(enough))
        if skill_id in book.lines
    }
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return ranked, [skill_id for skill_id in ranked if skill_id in book.untried]


def _block(book: Snapshot, skill_ids: Iterable[str]) -> SkillPrompt:
    ordered = sorted(skill_ids, key=book.lines.__getitem__)  # a stable order lets providers cache the prompt
    return block(ordered, (book.lines[skill_id].text for skill_id in ordered), book.header)
