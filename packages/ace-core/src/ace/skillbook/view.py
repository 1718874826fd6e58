"""The read-only face of a skillbook, which is what a context carries."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ace.skillbook.book import Skillbook
from ace.skillbook.prompt import DEFAULT_BUDGET, SkillPrompt
from ace.skillbook.skill import Skill


class SkillbookView:
    """Reads go to the live book. There are no methods that write."""

    __slots__ = ("_sb",)

    def __init__(self, skillbook: Skillbook) -> None:
        self._sb = skillbook

    def as_prompt(
        self, task: str | None = None, budget: int = DEFAULT_BUDGET, *, exclude: Collection[str] = ()
    ) -> SkillPrompt:
        return self._sb.as_prompt(task, budget, exclude=exclude)

    def get_skill(self, skill_id: str, *, occurrences: bool = True) -> Skill | None:
        return self._sb.get_skill(skill_id, occurrences=occurrences)

    def skills(self, include_invalid: bool = False, *, occurrences: bool = True) -> list[Skill]:
        return self._sb.skills(include_invalid, occurrences=occurrences)

    def search(
        self, query: str, limit: int = 5, *, section: str | None = None, keywords: Sequence[str] | None = None
    ) -> list[Skill]:
        return self._sb.search(query, limit, section=section, keywords=keywords)

    def closest(self, skill_ids: Sequence[str], text: str, limit: int) -> list[Skill]:
        return self._sb.closest(skill_ids, text, limit)

    def stats(self) -> dict[str, Any]:
        return self._sb.stats()

    def __len__(self) -> int:
        return int(self.stats()["active_skills"])

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Skill]:
        return iter(self.skills())
