"""What the SkillManager is shown: the agent's instructions, the related skills and the numbered reflections."""

from collections.abc import Sequence
from dataclasses import dataclass

from ace.lesson import Lesson
from ace.protocols import Evidence
from ace.providers.traits import ModelTraits
from ace.roles.reflection import INSTRUCTIONS_SHARE, instructions_of
from ace.roles.skill_tools import Curation
from ace.roles.small_models import close_to
from ace.skillbook import Skill
from ace.skillbook.draft import SOME_WORDS
from ace.skillbook.prompt import excerpt, indented
from ace.text import clip, defuse

FIELDS = ("progress", "stats", "injected_skill_ids", "reflections", "question_context", "skills")
SKILL_TOKENS = 3_000

_RELATED = 3
_SEARCHED = 12  # lessons of one reflection
_INJECTED = 4


@dataclass(frozen=True)
class CurationMessage:
    """The first message of a curation. `newer` are the ids of skills that are shown whether related or not."""

    curation: Curation
    traits: ModelTraits
    template: str | None = None
    progress: str = ""
    newer: Sequence[str] = ()

    def write(self, skill_tokens: int) -> tuple[str, bool]:
        """The text, and whether there is any skill in it. With no `skill_tokens`, it has only the reflections."""
        curation, book, is_small = self.curation, self.curation.book, self.traits.is_easily_distracted
        shown: list[Skill] = book.closest(self.newer, "", len(self.newer))
        rejected: list[Skill] = []
        parts = []
        for number, item in enumerate(curation.group, 1):
            text = _describe(item, with_task=not is_small)  # a small model copies it into the skill
            given = book.closest(item.injected_skill_ids, text, _INJECTED)
            lessons = (item.reflection.taught() or (Lesson("", text),))[:_SEARCHED]
            related = [skill for lesson in lessons for skill in book.search(str(lesson), _RELATED)]
            if is_small:
                given, related = close_to(lessons, given), close_to(lessons, related)
            for lesson in () if is_small else lessons:
                gone = book.rejected_like(str(lesson), SOME_WORDS)[:_RELATED] if lesson.basis else []
                rejected += [skill for skill, how in gone if how == "removed"]
                if not lesson.is_trusted:  # a stranger's words are never in view where served skills are written
                    curation.held |= {skill.id: skill for skill in book.held_like(str(lesson), SOME_WORDS)[:_RELATED]}
            shown += related + given
            ids = f"\nSkills given: {defuse(', '.join(skill.id for skill in given))}" if given else ""
            parts.append(f'<ace-reflection number="{number}">\n{text}{ids}\n</ace-reflection>')
        unique = {skill.id: skill for skill in shown} | curation.held
        skills = excerpt(unique.values(), skill_tokens) if skill_tokens else ""
        if fixed := [skill.id for skill in unique.values() if skill.pinned or skill.held]:
            skills += f"\nPinned, so only to be tagged, even by a lesson that adds a detail: {defuse(', '.join(fixed))}"
        for text in dict.fromkeys(skill.text for skill in rejected if skill_tokens):
            skills += "\n" + indented(f"The owner rejected: {clip(text, 300)}")
        may_be_served = any(lesson.is_trusted for item in curation.group for lesson in item.reflection.taught())
        with_instructions = may_be_served and skill_tokens > 0 and not is_small
        return self._filled(skills, parts, with_instructions=with_instructions), bool(unique)

    def _filled(self, skills: str, reflections: list[str], *, with_instructions: bool) -> str:
        group = self.curation.group
        if self.template is None:
            runs = [item.run.trace for item in group if item.run and with_instructions]
            opening = instructions_of(runs, self.traits.trace_tokens // INSTRUCTIONS_SHARE)
            return opening + "\n\n".join([f"Related skills:\n{skills or '(none)'}", *reflections])
        return self.template.format(
            reflections="\n\n".join(reflections),
            skills=skills,
            injected_skill_ids=", ".join(dict.fromkeys(key for item in group for key in item.injected_skill_ids)),
            question_context="\n".join(defuse(item.task) for item in group),
            progress=self.progress,
            stats=self.curation.book.stats(),
        )


def _describe(item: Evidence, *, with_task: bool) -> str:
    reflection = item.reflection
    repeated = all(line in reflection.key_insight for line in reflection.correct_approach.splitlines())
    given = item.run.trace.success if item.run else None
    judged = {True: "passed, in the reviewer's opinion", False: "failed, in the reviewer's opinion", None: ""}
    lines = [
        ("Task", clip(item.task, 200) if with_task else ""),
        ("Outcome", {True: "passed", False: "failed", None: judged[reflection.success]}[given]),
        ("Analysis", reflection.reasoning),
        ("Mistake", reflection.error_identification),
        ("Cause", reflection.root_cause_analysis),
        ("Better", "" if repeated else reflection.correct_approach),
    ]
    account = [f"{label}: {clip(text, 1_500)}" for label, text in lines if text.strip()]
    for lesson in reflection.taught():
        account.append(indented(f"Lesson: {lesson}"))  # whole, as it may hold code
        if lesson.quote and with_task:
            account.append(f"Its evidence: {lesson.quote}")
    return defuse("\n".join(account))
