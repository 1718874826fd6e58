"""Curating with the local model, which acts on any skill that it is shown and loses lessons when it rewords them."""

import re
from collections.abc import Iterable, Sequence

from ace.lesson import Lesson
from ace.roles.skill_tools import MAX_LEARNED_CHARS, Curation
from ace.roles.small_reflection import ANSWER
from ace.skillbook import Skill, UpdateOperation
from ace.skillbook.words import overlap, terms

# High, since lessons about one project share half their words, and a duplicate costs less than an overwritten skill.
_CLOSE = 0.7
_SEARCHED = 20


def close_to(lessons: Sequence[Lesson], skills: Iterable[Skill]) -> list[Skill]:
    """Those that share most words with a lesson, or with its situation."""
    wholes = [terms(str(lesson)) for lesson in lessons]
    situations = [terms(lesson.when or lesson.do) for lesson in lessons]
    return [
        skill
        for skill in skills
        if any(overlap(terms(skill.text), whole) >= _CLOSE for whole in wholes)
        or any(overlap(terms(skill.issue), situation) >= _CLOSE for situation in situations)
    ]


def curate_by_code(curation: Curation, has_close_skills: bool) -> bool:
    """Make a skill of each lesson of the one reflection, or add its run to the skill that rests on the same words.

    False, with nothing done, if a lesson lacks a part, or if a model must say how it bears on a close skill.
    """
    lessons = list(dict.fromkeys(curation.group[0].reflection.taught()))
    if not lessons or not all(
        e.when.strip() and e.do.strip() and len(e.when + e.do) <= MAX_LEARNED_CHARS for e in lessons
    ):
        return False
    if has_close_skills and not all(lesson.rule for lesson in lessons):
        return False
    for lesson in lessons:
        if (known := _with_same_rule(lesson, curation)) is None:
            keywords = [word for word in re.findall(r"\w+", lesson.when) if terms(word)][:4] or ["general"]
            curation.change([1], UpdateOperation("ADD", "context", lesson.when, keywords, lesson.do))
        elif known.issue != lesson.when and not known.pinned and not curation.book.is_written_by_person(known.id):
            curation.change([1], UpdateOperation("UPDATE", issue=lesson.when, skill_id=known.id))
        else:
            curation.change([1], UpdateOperation("TAG", skill_id=known.id, metadata={"delta": 1}))
    return True


def _with_same_rule(lesson: Lesson, curation: Curation) -> Skill | None:
    """An answer has one skill, whose situation is that of its latest run. Other rules hold in one situation."""
    for skill in curation.book.search(str(lesson), _SEARCHED) if lesson.rule else ():
        is_in_place = lesson.rule.startswith(ANSWER) or terms(skill.issue).keys() == terms(lesson.when).keys()
        if is_in_place and (skill.insight or "").startswith(lesson.rule):
            return skill
    return None
