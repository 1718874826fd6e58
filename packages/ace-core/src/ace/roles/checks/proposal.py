"""`Proposal`: a new or changed skill on its way through the checks."""

from dataclasses import dataclass, field, replace

from ace.identity import InsightSource, TraceReference
from ace.lesson import TRUSTED, Basis, Lesson
from ace.protocols import Evidence
from ace.related import Run
from ace.skillbook import Skill, UpdateOperation
from ace.skillbook.review import REPLACES
from ace.skillbook.words import overlap, specific_terms, terms

_STRONGEST_FIRST: tuple[Basis, ...] = (*TRUSTED, "user", "content", "none")


@dataclass
class Proposal:
    """A skill as a curation wrote it. `before` is the served skill that it changes, or the held one that it repeats.

    A check can give it other words, a reason to be `held`, or a reason to be `dropped`.
    """

    skill: Skill
    evidence: list[Evidence]
    before: Skill | None = None
    held: str | None = None
    dropped: str | None = None
    # Set where end users alone support it, and enough of them.
    needs_only_form: bool = False
    # Held skills that say the same, and are settled once this one is served.
    twins: list[Skill] = field(default_factory=list)
    lessons: list[Lesson] = field(init=False)

    def __post_init__(self) -> None:
        closest = (closest_lesson(item, self.skill) for item in self.evidence)
        self.lessons = sorted(filter(None, closest), key=lambda lesson: _STRONGEST_FIRST.index(lesson.basis or "owner"))

    @property
    def needs_checks(self) -> bool:
        """False for what a reflector of the user's own has taught."""
        if self.lessons:
            return all(lesson.basis for lesson in self.lessons)
        return any(item.reflection.needs_checks for item in self.evidence)

    @property
    def basis(self) -> Basis:
        return (self.lessons[0].basis or "owner") if self.lessons else "none"

    @property
    def runs(self) -> list[Run]:
        return [item.run for item in self.evidence if item.run]

    @property
    def is_served(self) -> bool:
        return not (self.held or self.dropped)

    def operations(self) -> list[UpdateOperation]:
        skill, before = self.skill, self.before
        sources = sources_of(self.evidence, skill)
        if self.dropped:
            return []
        if before and before.held and self.held:
            return [UpdateOperation("UPDATE", skill_id=before.id, insight_source=sources)]
        written = UpdateOperation(
            "ADD", skill.section, skill.issue, skill.keywords, skill.insight, insight_source=sources
        )
        if self.held:
            written.metadata = {
                "state": {"active": False, "held": self.held},
                **({REPLACES: before.id} if before else {}),
            }
        elif before and before.section == skill.section:
            written.type, written.skill_id = "UPDATE", before.id
            written.metadata = {"state": {"active": True}} if before.held else {}
        twins = [each for each in self.twins if not self.held and each.id != written.skill_id]
        return [written, *(UpdateOperation("REMOVE", skill_id=each.id, reason="It is served now.") for each in twins)]


def closest_lesson(item: Evidence, skill: Skill) -> Lesson | None:
    """None if no lesson is about the skill: one on another matter lends it no basis."""
    wanted = terms(skill.text)
    related = [each for each in item.reflection.taught() if each.basis is None or _is_about(each, skill)]
    return max(related, key=lambda lesson: overlap(wanted, terms(str(lesson))), default=None)


def _is_about(lesson: Lesson, skill: Skill) -> bool:
    return lesson.do == skill.insight or not specific_terms(str(lesson)).isdisjoint(terms(skill.text))


def sources_of(evidence: list[Evidence], skill: Skill) -> list[InsightSource]:
    """Each run once, with the words and the basis of its lesson about `skill`."""
    sources = {}
    for item in evidence:
        if (source := item.source) is None:
            continue
        if (lesson := closest_lesson(item, skill)) and lesson.basis:
            place = TraceReference(text_excerpt=lesson.quote or None, excerpt_location=lesson.place or None)
            source = replace(source, basis=lesson.basis, trace_refs=(place,))
        sources[source.trace_uid] = source
    return list(sources.values())
