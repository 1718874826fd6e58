"""Curating with the local model, which acts on any skill that it is shown and loses lessons when it rewords them."""

import re
from collections.abc import Iterable, Sequence

from ace.roles.skill_tools import MAX_LEARNED_CHARS, Curation
from ace.skillbook import Skill, UpdateOperation
from ace.skillbook.words import overlap, terms

_ARROW = " → "
# High, since lessons about one project share half their words, and a duplicate costs less than an overwritten skill.
_CLOSE = 0.7


def close_to(lessons: Sequence[str], skills: Iterable[Skill]) -> list[Skill]:
    """Those that share most words with a lesson, or with its situation."""
    wholes = [terms(lesson) for lesson in lessons]
    situations = [terms(lesson.partition(_ARROW)[0]) for lesson in lessons]
    return [
        skill
        for skill in skills
        if any(overlap(terms(skill.text), whole) >= _CLOSE for whole in wholes)
        or any(overlap(terms(skill.issue), situation) >= _CLOSE for situation in situations)
    ]


def add_as_written(curation: Curation) -> bool:
    """Make a skill of each lesson of the one reflection. False, with nothing done, unless each is `when → do`."""
    lessons = [line.partition(_ARROW) for line in dict.fromkeys(curation.group[0].reflection.key_insight.splitlines())]
    usable = all(when.strip() and do.strip() and len(when + do) <= MAX_LEARNED_CHARS for when, _, do in lessons)
    if not lessons or not usable:
        return False
    for when, _, do in lessons:
        keywords = [word for word in re.findall(r"\w+", when) if terms(word)][:4] or ["general"]
        curation.change([1], UpdateOperation("ADD", "context", when, keywords, do))
    return True
